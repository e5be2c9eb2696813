"""Each epoch's mean training metrics, for `post_epoch` and the stopping conditions on the loss."""

from typing import Any

import numpy as np

from trainreel.engine.experiment.events import EpochEnd
from trainreel.engine.experiment.metrics import MetricBlock, mean_of
from trainreel.engine.training.extension import Moment
from trainreel.engine.training.extensions.base import TrainerExtension
from trainreel.engine.training.listener import TrainerListener


class EpochMeans(TrainerExtension):
    """Adds up the steps' metrics, and reports their means when an epoch ends."""

    name = "epoch_means"
    period = "1 epoch"

    def __init__(self) -> None:
        self.losses: list[float] = []
        """The mean losses of the last two whole epochs, the earlier first."""
        self._sums: dict[str, list[Any]] = {}

    def add(self, block: MetricBlock) -> None:
        for name, series in block.metrics.items():
            total, weight, _ = self._sums.get(name, (0.0, 0.0, None))
            # One at a time, so that the sum does not depend on where blocks begin.
            with np.errstate(all="ignore"):
                sums = np.cumsum([np.append(total, series.terms()), np.append(weight, series.weights)], axis=1)
            self._sums[name] = [*sums[:, -1].tolist(), series.mean]

    def run(self, moment: Moment, listener: TrainerListener) -> None:
        means = {name: float(mean_of(*sums)) for name, sums in self._sums.items()}
        self.losses = [*self.losses[-1:], means["loss"]]
        self._sums = {}
        listener.on_event(EpochEnd(moment.step, int(moment.epoch), means))

    def state_dict(self) -> Any:
        return {"losses": self.losses, "sums": self._sums}

    def load_state_dict(self, state: Any) -> None:
        self.losses, self._sums = state["losses"], state["sums"]
