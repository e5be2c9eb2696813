"""Validation, and the best weights that it selects."""

import math
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from typing import Any, TypedDict

from trainreel.engine.errors import InputError, suggestion
from trainreel.engine.experiment.events import NewBest
from trainreel.engine.experiment.records import Measurement
from trainreel.engine.optim.trained import TrainedParts
from trainreel.engine.settings.monitor import improves_on
from trainreel.engine.training.clock import Clock
from trainreel.engine.training.evaluation import Evaluator
from trainreel.engine.training.extension import Moment
from trainreel.engine.training.extensions.base import TrainerExtension
from trainreel.engine.training.listener import TrainerListener
from trainreel.engine.training.live_settings import LiveSettings
from trainreel.engine.training.serialization import Weights, cpu_copy


def check_monitor(name: str, known: Collection[str]) -> None:
    if name not in known:
        raise InputError(f"stop.monitor is {name}, which validation does not measure. {suggestion(name, known)}")


class BestState(TypedDict):
    """A snapshot's best weights so far."""

    step: int | None
    weights: Weights | None
    lowest: float
    count: int
    misses: int


class BestWeights:
    """A copy of the weights at the best value so far. A value that is not finite is never best."""

    def __init__(self, metric: str, sign: int) -> None:
        self.metric = metric
        self.step: int | None = None
        self.weights: Weights | None = None
        self.count = 0
        """How many times there has been a new best."""
        self.misses = 0
        """The number of validations since the best one."""
        self.sign = sign
        self._lowest = math.inf

    def offer(self, measurement: Measurement, parts: TrainedParts) -> NewBest | None:
        """Copy the model's weights if the measurement beats the best so far."""
        value = measurement.values.get(self.metric, math.nan)
        if not improves_on(self._lowest, self.sign * value):
            self.misses += 1
            return None
        self.step = measurement.step
        self.weights = {name: cpu_copy(tensor) for name, tensor in parts.weights().items()}
        self._lowest = self.sign * value
        self.count += 1
        self.misses = 0
        return NewBest(measurement.step, self.metric, value)

    def restart(self) -> None:
        """Forget the best so far, since later values cannot be compared with it."""
        self.step = self.weights = None
        self._lowest = math.inf
        self.misses = 0

    def state_dict(self) -> BestState:
        return BestState(
            step=self.step, weights=self.weights, lowest=self._lowest, count=self.count, misses=self.misses
        )

    def load_state_dict(self, state: BestState) -> None:
        self.step, self.weights, self._lowest = state["step"], state["weights"], state["lowest"]
        self.count, self.misses = state["count"], state["misses"]


class Validation(TrainerExtension):
    """Scores the validation rows at `training.validation_period`, and offers the result as a new best."""

    name = "validation"
    stage = "measure"

    def __init__(
        self,
        evaluator: Evaluator,
        best: BestWeights,
        settings: LiveSettings,
        clock: Clock,
        averaged: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._averaged = averaged
        self.best = best
        self.latest: Measurement | None = None
        self._evaluator = evaluator
        self._settings = settings
        self._clock = clock

    @property
    def period(self) -> Any:
        return self._settings.now.recipe.training.validation_period

    def run(self, moment: Moment, listener: TrainerListener) -> None:
        with self._averaged():
            if (measurement := self.measure(moment, listener)) is None:
                return
            if measurement.values and not moment.step:  # a first batch cannot show those that need a whole split
                check_monitor(self.best.metric, measurement.values)
            self.latest = measurement
            listener.on_event(measurement)
            self.select(measurement, listener)

    def measure(self, moment: Moment, listener: TrainerListener) -> Measurement | None:
        """Validate, and change nothing. Without validation rows there may still be generated text to show."""
        evaluator, seconds, values = self._evaluator, self._clock.seconds(), {}
        with self._clock.validating():
            if evaluator.loader.rows("validation"):
                values = evaluator.evaluate("validation", listener.on_progress, purpose="validate").metrics
            text = evaluator.generate(self._settings.now.recipe.training.seed)
        if not values and not text:
            return None
        return Measurement(
            step=moment.step, epoch=moment.epoch, seconds=seconds, source="validation", values=values, text=text
        )

    def select(self, measurement: Measurement, listener: TrainerListener) -> None:
        if new_best := self.best.offer(measurement, self._evaluator.parts):
            listener.on_event(new_best)

    def forget_scores(self) -> None:
        self.best.restart()

    def state_dict(self) -> Any:
        return self.latest and self.latest.model_dump()

    def load_state_dict(self, state: Any) -> None:
        self.latest = state and Measurement(**state)
