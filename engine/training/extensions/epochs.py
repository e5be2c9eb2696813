"""Each epoch's mean training metrics, for `post_epoch` and the stopping conditions on the loss."""

from typing import Any

import numpy as np

from trainreel.engine.experiment.events import EpochEnd, EventListener
from trainreel.engine.experiment.metrics import MetricBlock, mean_of
from trainreel.engine.training.extension import Extension, Moment


class EpochMeans(Extension):
    period = "1 epoch"

    def __init__(self, report: EventListener) -> None:
        self.losses: list[float] = []
        """Of the last two whole epochs, the later last."""
        self._sums: dict[str, list[Any]] = {}
        self._report = report

    def add(self, steps: MetricBlock) -> None:
        for name, series in steps.metrics.items():
            total, weight, _ = self._sums.get(name, (0.0, 0.0, None))
            # One at a time, so that the sum does not depend on where blocks begin.
            with np.errstate(all="ignore"):
                sums = np.cumsum([np.append(total, series.terms()), np.append(weight, series.weights)], axis=1)
            self._sums[name] = [*sums[:, -1].tolist(), series.mean]

    def run(self, moment: Moment) -> None:
        means = {name: float(mean_of(*sums)) for name, sums in self._sums.items()}
        self.losses, self._sums = [*self.losses[-1:], means["loss"]], {}
        self._report(EpochEnd(moment.step, int(moment.epoch), means))

    def state(self) -> Any:
        return [self.losses, self._sums]

    def restore(self, state: Any) -> None:
        self.losses, self._sums = state
