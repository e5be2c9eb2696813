"""What the engine thread can be asked to train or replay."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainreel.engine.runs.branch_request import BranchRequest
from trainreel.engine.settings.recipe import Recipe
from trainreel.gui.worker.thread import Task, Train

if TYPE_CHECKING:
    from trainreel.engine.runs.launch import Launcher
    from trainreel.engine.runs.live import LiveRun


def start(path: Path, recipe: Recipe, repeat: str | None) -> Task:
    return _one_run(lambda launcher: launcher.start(recipe, path, repeat))


def resume(path: Path, number: int, changes: Mapping[str, Any]) -> Task:
    return _one_run(lambda launcher: launcher.resume(path, number, changes))


def branch(path: Path, number: int, fork: BranchRequest) -> Task:
    return _one_run(lambda launcher: launcher.branch(path, number, fork))


def try_edit(path: Path, number: int, fork: BranchRequest) -> Task:
    def task(launcher: "Launcher", train: Train) -> object:
        from trainreel.engine.runs import trials

        return trials.try_edit(launcher, path, number, fork, train)

    return task


def verify(path: Path, number: int) -> Task:
    def task(launcher: "Launcher", train: Train) -> object:
        from trainreel.engine.runs import verifying

        return verifying.verify(launcher.builder, path, number, {})

    return task


def _one_run(launch: Callable[["Launcher"], AbstractContextManager["LiveRun"]]) -> Task:
    def task(launcher: "Launcher", train: Train) -> object:
        with launch(launcher) as live:
            return train(live)

    return task
