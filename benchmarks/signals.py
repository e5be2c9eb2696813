"""The tuned preset's test accuracy on files of signals, seed by seed, and the seconds that each command takes.

python benchmarks/signals.py FILE... [--seeds N] [--classic] [--threads N]

Each file is an .npz with x_train, y_train, x_test and y_test, whose samples are (channels, length), such as a set of
the UCR archive. Every run is a `trainreel train` of its own, so its time includes starting up and the final scores.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple


class Result(NamedTuple):
    """How one run did."""

    accuracy: float
    seconds: float
    processor_seconds: float


def child_seconds() -> float:
    """Return the processor time of the commands that have ended. Windows does not count it."""
    times = os.times()
    return times.children_user + times.children_system


def train(file: Path, preset: str, seed: int, threads: str) -> Result:
    settings = (f"training.seed={seed}", f"training.threads={threads}", "training.device=cpu")
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "trainreel", "train", str(file), "--out", str(Path(folder, "run.reel"))]
        command += ["--preset", preset, "--json", *(f"--set={setting}" for setting in settings)]
        began, used = perf_counter(), child_seconds()
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        seconds = perf_counter() - began
    if done.returncode:
        sys.exit(f"{file} did not train: {done.stderr or done.stdout}")
    if "accuracy" not in (scores := json.loads(done.stdout).get("test") or {}):
        sys.exit(f"{file} has no test rows with classes.")
    return Result(scores["accuracy"], seconds, child_seconds() - used)


def measure(file: Path, preset: str, seeds: int, threads: str) -> None:
    print(f"\n{f'{file.stem}, {preset}':28}{'accuracy':>10}{'seconds':>10}{'processor':>11}")
    results = []
    for seed in range(seeds):
        results.append(result := train(file, preset, seed, threads))
        figures = f"{result.accuracy:10.1%}{result.seconds:10.1f}{result.processor_seconds:11.1f}"
        print(f"{f'seed {seed}':28}{figures}", flush=True)
    accuracies, longest = [result.accuracy for result in results], max(result.seconds for result in results)
    print(f"Accuracy: {mean(accuracies):.1%} on average, and at worst {min(accuracies):.1%}. At most {longest:.0f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE")
    parser.add_argument("--seeds", type=int, default=5, help="train with so many seeds, from 0")
    parser.add_argument("--classic", action="store_true", help="measure the classic preset too")
    parser.add_argument("--threads", default="auto")
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    for file in options.files:
        for preset in ("tuned", "classic") if options.classic else ("tuned",):
            measure(file, preset, options.seeds, options.threads)


if __name__ == "__main__":
    main()
