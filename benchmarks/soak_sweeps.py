"""Kills a sweep, or one of its workers, at random moments, and checks that it still ends with the same weights.

python benchmarks/soak_sweeps.py [KILLS] [SEED]

After each kill the same command is given again, until the sweep has finished or the kills are used up.
"""

import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from processes import TRAINREEL

from trainreel import read_runs, read_sweep
from trainreel.engine.experiment.reel import Reel

OPTIONS = [
    *("--vary", "optimizer.learning_rate=0.3|1", "--folds", "2", "--jobs", "2", "--set", "model.dropout=0.2"),
    *("--set", "stop.max_steps=150", "--set", "training.snapshot_period=3"),
]
LONGEST_LIFE_SECONDS = 2.0


def start(path: Path, *arguments: str) -> subprocess.Popen[bytes]:
    arguments = arguments or ("example:digits", "--out", str(path), *OPTIONS)
    return subprocess.Popen([*TRAINREEL, "sweep", *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def weights(path: Path) -> list[tuple[str, str | None]]:
    """Return each run's name and the hash of its weights, but for any final model that a later one has replaced."""
    final = read_sweep(path)["final"]
    runs = [run for run in read_runs(path) if run["name"] != "final model" or run["run"] == final]
    return sorted((run["name"], run["weights_sha256"]) for run in runs)


def live_until_killed(path: Path, chance: random.Random, seen: Counter[str]) -> None:
    """Start the sweep, and kill it or a worker a moment after a run has begun."""
    with start(path) as process:
        while process.poll() is None and not (path.exists() and Reel(path).live_runs()):
            time.sleep(0.05)
        time.sleep(chance.uniform(0, LONGEST_LIFE_SECONDS))
        with suppress(psutil.NoSuchProcess):
            sweep = psutil.Process(process.pid)
            workers = sweep.children()
            victim = chance.choice([sweep, chance.choice(workers or [sweep])])
            victim.kill()
            seen["kills of the sweep" if victim is sweep else "kills of a worker"] += 1


def main(kills: str = "20", seed: str = "0") -> None:
    chance, seen, sweeps = random.Random(int(seed)), Counter[str](), 0
    with TemporaryDirectory() as folder:
        unbroken = Path(folder, "unbroken.reel")
        if start(unbroken).wait():
            sys.exit("The unbroken sweep failed.")
        while seen.total() < int(kills):
            sweeps += 1
            path = Path(folder, f"{sweeps}.reel")
            while seen.total() < int(kills) and not (path.exists() and read_sweep(path)["finished"]):
                live_until_killed(path, chance, seen)
            # This also gives another try to the runs whose workers were killed.
            if start(path, str(path)).wait() or weights(path) != weights(unbroken):
                sys.exit(f"Sweep {sweeps} did not end as the unbroken one: {weights(path)}")
    counts = ", ".join(f"{count} {what}" for what, count in seen.items())
    print(f"Every sweep ended as the unbroken one: {sweeps} sweeps, {counts}")


if __name__ == "__main__":
    main(*sys.argv[1:])
