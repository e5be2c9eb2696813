"""A run's metrics as a table with one row for each step."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.records import Measurement
from trainreel.engine.files import replacing
from trainreel.engine.monitoring.columns import metric_columns

_ROWS_AT_ONCE = 10_000


def as_text(cell: str) -> str:
    """Keep a spreadsheet from taking a user's name for a formula."""
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[-+]\d+(\.\d+)?", cell)
    return f"'{cell}" if is_formula else cell


def write_metrics(
    steps: MetricBlock, measurements: Sequence[Measurement], file: TextIO, *, machine: bool = False
) -> None:
    table = metric_columns(steps, measurements, machine=machine)
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(as_text, table))
    for start in range(0, len(steps), _ROWS_AT_ONCE):
        pieces = [series[start : start + _ROWS_AT_ONCE] for series in table.values()]
        columns = [np.where(series.weights > 0, series.values.astype(object), "") for series in pieces]
        writer.writerows(zip(*columns, strict=True))


def save_metrics(steps: MetricBlock, measurements: Sequence[Measurement], path: Path) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        write_metrics(steps, measurements, file)
