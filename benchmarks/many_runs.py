"""How long a short run takes in a file of 200 runs, as a multiple of its time in a file of 20.

xvfb-run -s "-screen 0 1280x720x24" python benchmarks/many_runs.py [ROUNDS] [MANY] [FOLDER]

In the window, all the runs are ticked, and the time is from New run until the ended run has been painted.
The two files take turns. A FOLDER keeps them, so that a second call need not train them again.
"""

import logging
import shutil
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

from PySide6.QtCore import QEventLoop
from watching import Watcher

from trainreel.engine import train
from trainreel.gui.worker.job import ExperimentFile

SOURCE = "example:spirals"
SHORT = {"stop.max_epochs": 5, "training.compile": False}
FEW = 20
RUNS_IN_A_TURN = 3


def filled(folder: Path, counts: tuple[int, int]) -> list[Path]:
    """Return a file with each number of runs, of which each has a learning rate of its own."""
    paths = [folder / f"{count}.reel" for count in counts]
    if not all(path.exists() for path in paths):
        growing = folder / "growing.reel"
        for number in range(1, max(counts) + 1):
            train(SOURCE, growing, SHORT | {"optimizer.learning_rate": 0.5 + (number * 0.618) % 1})
            if number in counts:
                shutil.copy(growing, paths[counts.index(number)])
        growing.unlink()
    return paths


def timed(run: Callable[[], object]) -> list[tuple[float, float]]:
    """Return the seconds on the clock and on the processor of some runs, after one that warms up."""
    run()
    times = []
    for _ in range(RUNS_IN_A_TURN):
        clock, processor = perf_counter(), process_time()
        run()
        times.append((perf_counter() - clock, process_time() - processor))
    return times


def in_python(path: Path) -> list[tuple[float, float]]:
    return timed(partial(train, SOURCE, path, SHORT))


def in_window(watcher: Watcher, path: Path) -> list[tuple[float, float]]:
    def run() -> None:
        watcher.window.commands.start.trigger()
        ending.exec()
        watcher.application.processEvents()

    ending = QEventLoop()
    watcher.session.controller.ended.connect(ending.quit)
    watcher.session.open(ExperimentFile(path))
    watcher.until(lambda: not (watcher.session.engine.busy or watcher.window.curves.baselines.is_fitting))
    return timed(run)


def main(rounds: str = "7", many: str = "200", kept: str = "") -> None:
    logging.disable()  # each run would warn that so short a training has learnt nothing
    with TemporaryDirectory() as scratch:
        counts = FEW, int(many)
        paths = filled(Path(kept or scratch), counts)
        ways = {"Python": in_python, "Window": partial(in_window, Watcher(Path(scratch)))}
        for way, measure in ways.items():
            times = defaultdict(list)
            for turn in range(int(rounds)):
                for count, path in zip(counts, paths, strict=True):
                    times[count] += measure(shutil.copy(path, Path(scratch, f"{way}-{turn}-{count}.reel")))
            for column, kind in enumerate(("clock", "processor")):
                few, lots = (statistics.median(each[column] for each in times[count]) for count in counts)
                print(
                    f"{way}, {kind}: {1000 * few:.0f} ms among {FEW} runs, {1000 * lots:.0f} ms among {many}, "
                    f"{lots / few:.2f} times as long",
                    flush=True,
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
