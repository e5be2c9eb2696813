"""A run's metrics as columns, with one row for each step."""

from collections.abc import Sequence

import numpy as np

from trainreel.engine.experiment.metrics import MetricBlock, Series
from trainreel.engine.experiment.records import Measurement


def metric_columns(steps: MetricBlock, measurements: Sequence[Measurement]) -> dict[str, Series]:
    """Return the columns by name. A measurement is in the row of the step before it; an empty cell weighs 0."""
    filled = np.ones(len(steps), np.float32)

    def empty() -> Series:
        return Series(np.full(len(steps), np.nan), np.zeros_like(filled))

    table = {"step": Series(np.arange(steps.first, steps.last + 1), filled), "epoch": Series(steps.epoch, filled)}
    table |= {name: steps.metrics.get(name) or empty() for name in ("loss", *steps.metrics, "learning_rate")}
    for measurement in measurements:
        for name, value in measurement.values.items():
            key = f"{measurement.source}_{name}"
            series = table.get(key) or table.setdefault(key, empty())
            if steps.first <= measurement.step <= steps.last:
                series.values[measurement.step - steps.first] = value
                series.weights[measurement.step - steps.first] = 1
    return table | {"seconds": Series(steps.seconds.round(6), filled)}
