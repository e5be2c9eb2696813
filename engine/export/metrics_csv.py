"""A run's metrics as a table with one row for each step."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from trainreel.engine.experiment.records import Measurement
from trainreel.engine.experiment.steps import Series, Steps
from trainreel.engine.files import replacing

_ROWS_AT_ONCE = 10_000


def as_text(cell: str) -> str:
    """Keeps a spreadsheet from taking a user's name for a formula."""
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[-+]\d+(\.\d+)?", cell)
    return f"'{cell}" if is_formula else cell


def columns(steps: Steps, measurements: Sequence[Measurement]) -> dict[str, Series]:
    """A measurement lies in the row of the step after which it was taken. An empty cell has weight 0."""
    filled = np.ones(len(steps), np.float32)

    def empty() -> Series:
        return Series(np.full(len(steps), np.nan), np.zeros_like(filled))

    table = {"step": Series(np.arange(steps.first, steps.last + 1), filled), "epoch": Series(steps.epoch, filled)}
    table |= {name: steps.metrics.get(name) or empty() for name in ("loss", *steps.metrics, "learning_rate")}
    for one in measurements:
        for name, value in one.values.items():
            series = table.get(key := f"{one.source}_{name}") or table.setdefault(key, empty())
            if steps.first <= one.step <= steps.last:
                series.values[one.step - steps.first], series.weights[one.step - steps.first] = value, 1
    return table | {"seconds": Series(steps.seconds.round(6), filled)}


def write_metrics(steps: Steps, measurements: Sequence[Measurement], file: TextIO) -> None:
    table = columns(steps, measurements)
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(as_text, table))
    for start in range(0, len(steps), _ROWS_AT_ONCE):
        pieces = [series[start : start + _ROWS_AT_ONCE] for series in table.values()]
        writer.writerows(
            zip(*(np.where(own.weights > 0, own.values.astype(object), "") for own in pieces), strict=True)
        )


def save_metrics(steps: Steps, measurements: Sequence[Measurement], path: Path) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        write_metrics(steps, measurements, file)
