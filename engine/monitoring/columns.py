"""A run's metrics as columns, with one row for each step."""

from collections.abc import Sequence

import numpy as np

from trainreel.engine.experiment.metrics import MetricBlock, Series
from trainreel.engine.experiment.records import Measurement


def metric_columns(
    steps: MetricBlock, measurements: Sequence[Measurement], *, machine: bool = False
) -> dict[str, Series]:
    """Return the columns by name. A measurement is in the row of the step before it; an empty cell weighs 0.

    Only with `machine` do the readings of the machine's load have columns, which come after all the others.
    """
    filled = np.ones(len(steps), np.float32)

    def empty() -> Series:
        return Series(np.full(len(steps), np.nan), np.zeros_like(filled))

    table = {"step": Series(np.arange(steps.first, steps.last + 1), filled), "epoch": Series(steps.epoch, filled)}
    table |= {name: steps.metrics.get(name) or empty() for name in ("loss", *steps.metrics, "learning_rate")}
    own = table["step"]
    if (np.abs(own.values) < 2.0**63).all() and not (own.values % 1).any():  # a run's own numbers are stored as floats
        table["step"] = Series(own.values.astype(np.int64), own.weights)
    load: dict[str, Series] = {}
    for measurement in measurements:
        columns = load if measurement.source == "machine" else table
        for name, value in measurement.values.items() if machine or columns is table else ():
            key = f"{measurement.source}_{name}"
            series = columns.get(key) or columns.setdefault(key, empty())
            if steps.first <= measurement.step <= steps.last:
                series.values[measurement.step - steps.first] = value
                series.weights[measurement.step - steps.first] = 1
    table["seconds"] = Series(steps.seconds.round(6), filled)
    for key, series in load.items():
        while key in table:  # a user's metric keeps its name
            key += "_"
        table[key] = series
    return table
