"""Kills a training process at random moments, and checks that nothing is ever lost.

python benchmarks/soak_training.py [KILLS] [SEED]

The victim takes a snapshot every few steps and keeps saving itself under a second name, so that many kills land in
the middle of a write. After each kill, a copy of every file that it left is resumed, and must end with the weights
and the metrics of a run that was never broken. The next victim then goes on from the original.
"""

import logging
import multiprocessing
import random
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable
from multiprocessing.synchronize import Event
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from trainreel.engine import read_metrics, read_summary, resume, train
from trainreel.engine.experiment.events import Started
from trainreel.engine.runs.building import Builder
from trainreel.engine.runs.launch import Launcher
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.settings.recipe_files import recipe_for
from trainreel.engine.training.commands import CommandQueue

SETTINGS = {
    "model.hidden": [96],
    "model.dropout": 0.2,
    "model.batch_norm": True,
    "optimizer.kind": "adam",
    "schedules": [{"kind": "plateau", "patience": 1, "gamma": 0.7}],
    "training.batch_size": 16,
    "stop.max_steps": 600,
}
EDITS = [(step, "optimizer.momentum", 0.5 + step / 2000) for step in range(40, 600, 45)]
SAVE_AS_SECONDS = 0.15
LONGEST_LIFE_SECONDS = 0.7


def victim(data: Path, path: Path, killable: Event) -> None:
    def save_elsewhere() -> None:
        nonlocal due
        if time.monotonic() > due:
            live.save(path.with_stem("b" if live.recorder.path.stem == "a" else "a"))
            due = time.monotonic() + SAVE_AS_SECONDS

    due = time.monotonic() + SAVE_AS_SECONDS
    launcher = Launcher(
        Builder(CommandQueue(save_elsewhere), lambda event: killable.set() if isinstance(event, Started) else None)
    )
    recipe = recipe_for(data, SETTINGS | {"training.snapshot_period": 3, "training.snapshot_budget_mb": 1})
    if path.exists():
        killable.set()  # a resume must survive a kill while it starts, too
    launching = launcher.resume(path, None, {}) if path.exists() else None
    with launching or launcher.start(recipe.scripted(Edit.read(*edit) for edit in EDITS), path) as live:
        live.train()


def run_and_kill(target: Callable[..., None], paths: list[Path], seconds: float) -> bool:
    """Run `target(*paths, killable)` in a process, and kill it this long after it has set that event.

    Return whether it was still running by then.
    """
    context = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    # An optimizer imports torch._dynamo, which would take each victim seconds.
    context.set_forkserver_preload(["trainreel.engine.runs.launch", "torch._dynamo"])
    killable = context.Event()
    process = context.Process(target=target, args=(*paths, killable))
    process.start()
    has_started = killable.wait(120)
    time.sleep(seconds)
    process.kill()
    process.join()
    if process.exitcode == 1 or not has_started:
        sys.exit("The victim failed by itself, or did not start.")
    return process.exitcode != 0


def outcome(path: Path) -> tuple[str, dict[str, np.ndarray]]:
    metrics = {name: values for name, values in read_metrics(path).items() if name != "seconds"}
    return read_summary(path)["weights_sha256"], metrics


def check(folder: Path, expected: tuple[str, dict[str, np.ndarray]], seen: Counter[str]) -> None:
    with TemporaryDirectory(dir=folder.parent) as copies:
        shutil.copytree(folder, copies, dirs_exist_ok=True)
        seen["left a commit half done"] += any(Path(copies).glob("*-journal"))
        seen["left a Save As half done"] += any(Path(copies).glob(".trainreel-*"))
        for path in Path(copies).glob("*.reel"):
            if read_summary(path)["stop_reason"] != "max_steps":
                resume(path, {"training.snapshot_period": "off"})
            np.testing.assert_equal(outcome(path), expected)
            seen["files checked"] += 1


def main(kills: str = "100", seed: str = "0") -> None:
    logging.getLogger("trainreel").setLevel(logging.ERROR)  # each resume would warn that the run is still improving
    chance, seen = random.Random(int(seed)), Counter[str]()
    with TemporaryDirectory() as root:
        data, folder = Path(root, "data.npz"), Path(root, "runs")
        inputs = np.random.default_rng(0).normal(size=(500, 20)).astype(np.float32)
        np.savez(data, x=inputs, y=inputs[:, :4].argmax(1))
        train(data, Path(root, "unbroken.reel"), SETTINGS, edits=EDITS)
        expected = outcome(Path(root, "unbroken.reel"))
        while seen["kills"] < int(kills):
            folder.mkdir(exist_ok=True)
            newest = max(folder.glob("*.reel"), key=lambda path: path.stat().st_mtime, default=folder / "a.reel")
            seen["kills"] += run_and_kill(victim, [data, newest], chance.uniform(0, LONGEST_LIFE_SECONDS))
            check(folder, expected, seen)
            for litter in folder.glob(".trainreel-*"):
                litter.unlink()
            if any(summary_says_done(path) for path in folder.glob("*.reel")):
                shutil.rmtree(folder)
    print("Every file resumed to the unbroken run:", ", ".join(f"{count} {what}" for what, count in seen.items()))


def summary_says_done(path: Path) -> bool:
    """Return whether the run has ended. A file with a journal is not opened, so that the next victim recovers it."""
    has_journal = path.with_name(f"{path.name}-journal").exists()
    return not has_journal and read_summary(path)["stop_reason"] == "max_steps"


if __name__ == "__main__":
    main(*sys.argv[1:])
