"""Small folders of recordings that tests make."""

from pathlib import Path

import numpy as np

PERIODS = {"run": 4, "walk": 12}


def save(name, header, *columns, separator=","):
    """Save columns as text. NaN is an empty cell, and an empty header is left out."""
    rows = (separator.join(str(cell).replace("nan", "") for cell in row) for row in zip(*columns, strict=True))
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("\n".join([*filter(None, [header]), *rows]) + "\n")
    return Path(name)


def wave(period, rows, seed):
    """Return the columns time, x and y, of which only x tells the period."""
    random = np.random.RandomState(seed)
    x = np.sin(2 * np.pi * np.arange(rows) / period + random.uniform(0, 7)) + 0.1 * random.randn(rows)
    return np.arange(rows) / 50, x.round(4), (100 + random.randn(rows)).round(4)


def recordings(folder="moves", each=4, seed=0):
    """Make `each` recordings of each class, of 24, 26, 28, … rows. They are named like s0_2.csv, by two subjects."""
    for label, period in PERIODS.items():
        for number in range(each):
            columns = wave(period, 24 + 2 * number, seed + 100 * period + number)
            save(f"{folder}/{label}/s{number % 2}_{number}.csv", "time,x,y", *columns)
    return Path(folder).resolve()
