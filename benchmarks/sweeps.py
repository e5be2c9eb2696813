"""Times a sweep of 24 small runs with one worker and with two, and checks that both give the same weights.

python benchmarks/sweeps.py [EPOCHS] [SEEDS]

Each time is that of the whole command, with the workers' start. Two workers should be at least 1.7 times as fast.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from processes import TRAINREEL, measure

from trainreel import read_runs

TARGET = 1.7


def main(epochs: str = "100", seeds: str = "6") -> None:
    grid = ["--vary", "optimizer.learning_rate=0.1|0.3|1|3", "--seeds", seeds, "--set", f"stop.max_epochs={epochs}"]
    seconds, hashes = {}, {}
    with TemporaryDirectory() as folder:
        for jobs in (1, 2):
            out = Path(folder, f"{jobs}.reel")
            usage = measure(
                [*TRAINREEL, "sweep", "example:digits", "--out", str(out), *grid, "--jobs", str(jobs)], out.parent
            )
            if usage.status:
                sys.exit(usage.output)
            seconds[jobs] = usage.seconds
            hashes[jobs] = {run["name"]: run["weights_sha256"] for run in read_runs(out)}
            print(f"--jobs {jobs}: {len(hashes[jobs])} runs of {epochs} epochs in {usage.seconds:.1f} s", flush=True)
    if hashes[1] != hashes[2]:
        sys.exit("The weights differ.")
    print(f"The weights are the same. Two workers are {seconds[1] / seconds[2]:.2f} times as fast (target {TARGET}).")


if __name__ == "__main__":
    main(*sys.argv[1:])
