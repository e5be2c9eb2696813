"""Measures how many later values a forecast's 90% prediction intervals cover.

python benchmarks/forecast_intervals.py [SEEDS]

Each seed draws a series of 6,000 rows. A run with the classic defaults forecasts 12 rows from 24. It takes 300 steps
on the first 2,400 rows, is calibrated on the next 600, and is scored on the last 3,000.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.signal import lfilter

from trainreel import calibrate, evaluate, train

ROWS = 6000
SETTINGS = {"data.task": "forecast", "data.history": 24, "data.horizon": 12, "stop.max_steps": 300}
SHARES = {"data.validation_fraction": 0.1, "data.test_fraction": 0.5}
WAVE = 3 * np.sin(2 * np.pi * np.arange(ROWS) / 24)
SERIES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "A wave with noise": lambda noise: WAVE + noise,
    "A wave with noise that lingers": lambda noise: WAVE + lfilter([1], [1, -0.9], noise),
    "A wave with noise that doubles over the series": lambda noise: WAVE + np.linspace(1, 2, ROWS) * noise,
}


def later_coverage(values: np.ndarray, seed: int) -> float:
    with TemporaryDirectory() as folder:
        data, reel = Path(folder, "series.csv"), Path(folder, "run.reel")
        np.savetxt(data, values, "%.5f", header="value", comments="")
        train(data, reel, {**SETTINGS, **SHARES, "training.seed": seed})
        calibrate(reel, coverage=0.9)
        return float(evaluate(reel)["coverage"])


def main(seeds: str = "10") -> None:
    for title, series in SERIES.items():
        noises = (np.random.default_rng(seed).normal(size=ROWS) for seed in range(int(seeds)))
        shares = [later_coverage(series(noise), seed) for seed, noise in enumerate(noises)]
        print(f"{title}: coverage {np.mean(shares):.1%} ({min(shares):.1%} to {max(shares):.1%})", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
