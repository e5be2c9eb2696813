"""Validation, and the best weights that it selects."""

import math
from collections.abc import Callable
from typing import Any

from trainreel.engine.errors import InputError, suggestion
from trainreel.engine.experiment.events import EventListener, NewBest
from trainreel.engine.experiment.records import Measurement
from trainreel.engine.settings.sections import StopSettings
from trainreel.engine.training.clock import Clock
from trainreel.engine.training.evaluation import Evaluator
from trainreel.engine.training.extension import Extension, Moment
from trainreel.engine.training.live_settings import LiveSettings
from trainreel.engine.training.state import Weights, weights_of

_MARGIN = 1e-7


def monitor_sign(settings: StopSettings, known: list[str]) -> int:
    """1 if lower is better, and −1 if higher is."""
    name = settings.monitor
    if name not in known:
        raise InputError(f"stop.monitor is {name}, which validation does not measure. {suggestion(name, known)}")
    if settings.direction != "auto":
        return 1 if settings.direction == "min" else -1
    if name.endswith("accuracy"):
        return -1
    if name.endswith(("loss", "error", "rmse", "perplexity")):
        return 1
    raise InputError(f"Is the best {name} the lowest or the highest? Set stop.direction to min or max.")


class Best:
    """A copy of the weights at the best value so far. A value that is not finite is never best."""

    def __init__(self, metric: str, sign: int) -> None:
        self.metric = metric
        self.step: int | None = None
        self.weights: Weights | None = None
        self.count = 0
        self.misses = 0
        """Validations in a row that did not beat it."""
        self._sign = sign
        self._lowest = math.inf

    def offer(self, measurement: Measurement, weights: Callable[[], Weights]) -> NewBest | None:
        value = measurement.values.get(self.metric, math.nan)
        if not math.isfinite(value) or self._sign * value >= self._lowest - _MARGIN:
            self.misses += 1
            return None
        self.step, self.weights, self._lowest = measurement.step, weights(), self._sign * value
        self.count, self.misses = self.count + 1, 0
        return NewBest(measurement.step, self.metric, value)

    def state(self) -> dict[str, Any]:
        return {"step": self.step, "weights": self.weights, "counts": [self.count, self.misses], "lowest": self._lowest}

    def restore(self, state: dict[str, Any]) -> None:
        self.step, self.weights, self._lowest = state["step"], state["weights"], state["lowest"]
        self.count, self.misses = state["counts"]


class Validation(Extension):
    stage = "measure"

    def __init__(
        self,
        evaluator: Evaluator,
        best: Best,
        steering: LiveSettings,
        clock: Clock,
        report: EventListener,
        on_progress: Callable[[str, float], None],
    ) -> None:
        self.best = best
        self.latest: Measurement | None = None
        self.active = evaluator.loader.rows("validation") > 0
        self._evaluator = evaluator
        self._steering = steering
        self._clock = clock
        self._report = report
        self._on_progress = on_progress

    @property
    def period(self) -> Any:
        return self._steering.now.recipe.training.validation_period

    def run(self, moment: Moment) -> None:
        if (measurement := self.measure(moment.step, moment.epoch)) is not None:
            self.latest = measurement
            self._report(measurement)
            self.select(measurement)

    def measure(self, step: int, epoch: float) -> Measurement | None:
        """Without validation rows there is still a language model's sample to show."""
        seconds = self._clock.seconds()
        with self._clock.validating():
            values = (
                self._evaluator.measure("validation", "validate", self._on_progress, "Validating")
                if self.active
                else {}
            )
            text = self._evaluator.sample_text(self._steering.now.recipe.training.seed)
        if not values and not text:
            return None
        return Measurement(step=step, epoch=epoch, seconds=seconds, source="validation", values=values, text=text)

    def select(self, measurement: Measurement) -> None:
        if found := self.best.offer(measurement, lambda: weights_of(self._evaluator.model)):
            self._report(found)

    def state(self) -> Any:
        return self.latest and self.latest.model_dump()

    def restore(self, state: Any) -> None:
        self.latest = state and Measurement(**state)
