"""Measures how many new rows 90% prediction intervals cover, and how many positives a 90% sensitivity finds.

python benchmarks/intervals.py [SEEDS]

Each seed draws a table of 1,000 rows and 5,000 new ones. A run with the classic defaults trains on 800 of the rows,
and the other 200 both choose its weights and calibrate it.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from trainreel import calibrate, evaluate, train

ROWS, NEW_ROWS = 1000, 5000
Noise = Callable[[np.random.Generator, np.ndarray], np.ndarray]
NOISES: dict[str, Noise] = {
    "Normal noise": lambda random, x: random.normal(size=len(x)),
    "Heavy tails": lambda random, x: random.standard_t(2, len(x)),
    "Skewed noise": lambda random, x: random.exponential(size=len(x)),
    "Noise that grows with an input": lambda random, x: random.normal(size=len(x)) * np.exp(x[:, 0] / 2),
}


def score_on_new_rows(noise: Noise, seed: int, name: str) -> float:
    """Return the coverage of a regression or, if `name` is sensitivity, that of a classifier of its top fifth."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(ROWS + NEW_ROWS, 5))
    y = 2 * x[:, 0] + 2 * np.sin(2 * x[:, 1]) + noise(random, x)
    y = (y > np.quantile(y, 0.8)).astype(int) if name == "sensitivity" else y
    with TemporaryDirectory() as folder:
        data, reel = Path(folder, "data.npz"), Path(folder, "run.reel")
        np.savez(data, x_train=x[:ROWS], y_train=y[:ROWS], x_test=x[ROWS:], y_test=y[ROWS:])
        train(data, reel, {"data.validation_fraction": 0.2, "training.seed": seed})
        calibrate(reel, **{name: 0.9})
        return evaluate(reel)[name]


def main(seeds: str = "20") -> None:
    cases = [(title, noise, "coverage") for title, noise in NOISES.items()]
    for title, noise, name in [*cases, ("Two classes", NOISES["Normal noise"], "sensitivity")]:
        shares = [score_on_new_rows(noise, seed, name) for seed in range(int(seeds))]
        print(f"{title}: {name} {np.mean(shares):.1%} ({min(shares):.1%} to {max(shares):.1%})", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
