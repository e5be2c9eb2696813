"""A run's metrics as columns, with one row for each step."""

from collections.abc import Sequence

import numpy as np

from trainreel.engine.experiment.metrics import MetricBlock, Series
from trainreel.engine.experiment.records import Measurement


def metric_columns(steps: MetricBlock, measurements: Sequence[Measurement]) -> dict[str, Series]:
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
