"""Times a sweep of 24 small runs with one worker and with two, and checks that both give the same weights.

python benchmarks/sweeps.py [ROUNDS] [EPOCHS]

Each time is that of the whole command, with the workers' start. Two workers should be at least 1.7 times as fast.
Two cores may share one processor's units, so each round also times what the machine allows: two commands side by side,
each with half of the runs and a file of its own.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from processes import TRAINREEL, measure

from trainreel import read_runs

TARGET = 1.7
RATES = ("0.1|0.3", "1|3")


def timed(out: Path, rates: str, *, jobs: int, epochs: str) -> float:
    grid = ["--vary", f"optimizer.learning_rate={rates}", "--seeds", "6", "--set", f"stop.max_epochs={epochs}"]
    usage = measure([*TRAINREEL, "sweep", "example:digits", "--out", str(out), *grid, "--jobs", str(jobs)], out.parent)
    if usage.status:
        sys.exit(usage.output)
    return usage.seconds


def one_round(folder: Path, epochs: str) -> tuple[float, float]:
    """Return how many times as fast as one worker two workers are, and two separate commands."""
    files = [folder / f"{name}.reel" for name in ("one", "two", "left", "right")]
    one, two = (timed(files[jobs - 1], "|".join(RATES), jobs=jobs, epochs=epochs) for jobs in (1, 2))
    with ThreadPoolExecutor(2) as threads:
        apart = max(threads.map(partial(timed, jobs=1, epochs=epochs), files[2:], RATES))
    hashes = [{run["name"]: run["weights_sha256"] for run in read_runs(file)} for file in files[:2]]
    if hashes[0] != hashes[1]:
        sys.exit("The weights differ.")
    print(f"One worker {one:.1f} s, two workers {two:.1f} s, two commands {apart:.1f} s", flush=True)
    return one / two, one / apart


def main(rounds: str = "3", epochs: str = "100") -> None:
    results = []
    for _ in range(int(rounds)):
        with TemporaryDirectory() as folder:
            results.append(one_round(Path(folder), epochs))
    print(f"The weights are the same. Speed ÷ one worker's, where the target is {TARGET}:")
    for title, ratios in zip(("Two workers", "Two commands"), zip(*results, strict=True), strict=True):
        print(f"{title}: {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main(*sys.argv[1:])
