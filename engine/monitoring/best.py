"""The best step of a run that is still training, worked out from its validations.

The file records the best step only with each snapshot, so a viewer in another process would lag behind.
"""

import math
from collections.abc import Iterable

from trainreel.engine.experiment.records import Measurement
from trainreel.engine.settings.monitor import improves_on, monitor_sign
from trainreel.engine.settings.sections import StopSettings


class BestSoFar:
    """Chooses among validations as the trainer does."""

    def __init__(self, stop: StopSettings) -> None:
        self.step: int | None = None
        self._stop = stop
        self._lowest = math.inf

    def offer(self, measurement: Measurement, restarts: Iterable[int]) -> None:
        """Take the next measurement. `restarts` are the steps after which the choice begins again."""
        if measurement.source != "validation":
            return
        if self.step is not None and any(self.step <= step < measurement.step for step in restarts):
            self.step, self._lowest = None, math.inf
        value = measurement.values.get(self._stop.monitor, math.nan)
        if improves_on(self._lowest, signed := monitor_sign(self._stop) * value):
            self.step, self._lowest = measurement.step, signed
