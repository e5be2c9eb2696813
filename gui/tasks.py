"""What the engine thread can be asked to train or replay. The last argument says where data has moved to."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainreel.engine.runs.fork import Fork
from trainreel.engine.settings.recipe import Recipe
from trainreel.gui.worker import Task, Train

if TYPE_CHECKING:
    from trainreel.engine.runs.launch import Launcher
    from trainreel.engine.training.live import LiveRun

Changes = Mapping[str, Any]


def start(path: Path, recipe: Recipe, repeat: str | None, moved: Changes) -> Task:
    return _one_run(lambda launcher: launcher.start(recipe, path, repeat))


def resume(path: Path, number: int, changes: Changes, moved: Changes) -> Task:
    return _one_run(lambda launcher: launcher.resume(path, number, {**changes, **moved}))


def branch(path: Path, number: int, fork: Fork, moved: Changes) -> Task:
    return _one_run(lambda launcher: launcher.branch(path, number, replace(fork, changes={**fork.changes, **moved})))


def try_edit(path: Path, number: int, fork: Fork, moved: Changes) -> Task:
    def task(launcher: "Launcher", train: Train) -> object:
        from trainreel.engine.runs import trials

        return trials.try_edit(launcher, path, number, replace(fork, changes={**fork.changes, **moved}), train)

    return task


def verify(path: Path, number: int, moved: Changes) -> Task:
    def task(launcher: "Launcher", train: Train) -> object:
        from trainreel.engine.runs import verifying

        return verifying.verify(launcher, path, number, moved)

    return task


def _one_run(launch: Callable[["Launcher"], AbstractContextManager["LiveRun"]]) -> Task:
    def task(launcher: "Launcher", train: Train) -> object:
        with launch(launcher) as live:
            return train(live)

    return task
