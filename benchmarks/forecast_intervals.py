"""Measures how many later values a forecast's 90% prediction intervals cover.

python benchmarks/forecast_intervals.py [SEEDS]

Each seed draws a series of 6,000 rows. A run with the classic defaults forecasts 12 rows from 24. It takes 300 steps
on the first 2,400 rows, is calibrated on the next 600, and is scored on the last 3,000.

The shops are four series of 1,000 rows with a weekly wave, Poisson noise and a level that wanders. The tuned preset
forecasts 7 rows from 28 with the same shares and steps.
"""

import csv
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.signal import lfilter

from trainreel import calibrate, evaluate, predict, train

ROWS = 6000
SETTINGS = {"data.task": "forecast", "data.history": 24, "data.horizon": 12, "stop.max_steps": 300}
SHARES = {"data.validation_fraction": 0.1, "data.test_fraction": 0.5}
WAVE = 3 * np.sin(2 * np.pi * np.arange(ROWS) / 24)
SERIES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "A wave with noise": lambda noise: WAVE + noise,
    "A wave with noise that lingers": lambda noise: WAVE + lfilter([1], [1, -0.9], noise),
    "A wave with noise that doubles over the series": lambda noise: WAVE + np.linspace(1, 2, ROWS) * noise,
}
SHOPS = {"10,000 a day": 10_000, "1,000 a day": 1000, "30 a day": 30, "2 a day": 2}
OF_SHOPS = {"data.history": 28, "data.horizon": 7, "data.group": "shop", "training.preset": "tuned"}


def later_coverage(values: np.ndarray, seed: int) -> float:
    with TemporaryDirectory() as folder:
        data, reel = Path(folder, "series.csv"), Path(folder, "run.reel")
        np.savetxt(data, values, "%.5f", header="value", comments="")
        train(data, reel, {**SETTINGS, **SHARES, "training.seed": seed})
        calibrate(reel, coverage=0.9)
        return float(evaluate(reel)["coverage"])


def coverage_by_shop(seed: int) -> list[float]:
    random, days = np.random.default_rng(seed), np.arange(1000)
    lines = ["day,shop,sales"]
    for number, size in enumerate(SHOPS.values()):
        level = np.exp(lfilter([1], [1, -0.8], random.normal(0, 0.05, len(days))))
        sales = random.poisson(size * level * (1 + 0.3 * np.sin(2 * np.pi * days / 7)))
        lines += [f"{np.datetime64('2020-01-01') + day},shop {number},{sales[day]}" for day in days]
    with TemporaryDirectory() as folder:
        data, reel, out = (Path(folder, name) for name in ("shops.csv", "run.reel", "test.csv"))
        data.write_text("\n".join(lines))
        train(data, reel, {**SETTINGS, **SHARES, **OF_SHOPS, "training.seed": seed})
        calibrate(reel, coverage=0.9)
        predict(reel, None, out, split="test")
        rows = list(csv.DictReader(out.read_text().splitlines()))
    shops = np.array([row["shop"] for row in rows])
    is_covered = np.array([float(row["lower"]) <= float(row["actual"]) <= float(row["upper"]) for row in rows])
    return [float(is_covered[shops == f"shop {number}"].mean()) for number in range(len(SHOPS))]


def report(title: str, shares: Sequence[float]) -> None:
    print(f"{title}: coverage {np.mean(shares):.1%} ({min(shares):.1%} to {max(shares):.1%})", flush=True)


def main(seeds: str = "10") -> None:
    for title, series in SERIES.items():
        noises = (np.random.default_rng(seed).normal(size=ROWS) for seed in range(int(seeds)))
        shares = [later_coverage(series(noise), seed) for seed, noise in enumerate(noises)]
        report(title, shares)
    by_shop = zip(*map(coverage_by_shop, range(int(seeds))), strict=True)
    for title, of_shop in zip(SHOPS, by_shop, strict=True):
        report(f"A shop that sells {title}", of_shop)


if __name__ == "__main__":
    main(*sys.argv[1:])
