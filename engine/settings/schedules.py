"""The kinds of schedule: each one's arguments, and its value after t firings."""

import math
from abc import abstractmethod
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from trainreel.engine.settings.declare import Count, ExactPeriod, NotNegative, Positive, Section, Share, Whole
from trainreel.engine.settings.knobs import KnobKey

_OptimizerKey = Literal[
    "optimizer.learning_rate",
    "optimizer.rho",
    "optimizer.epsilon",
    "optimizer.momentum",
    "optimizer.weight_decay",
    "optimizer.clip_norm",
]
Scheduled = _OptimizerKey | KnobKey


class Schedule(Section):
    """A rule that changes one setting each time that its period `every` fires. A subclass's docstring is its help."""

    kind: str
    setting: Scheduled = "optimizer.learning_rate"
    every: ExactPeriod = "1 epoch"

    def model_post_init(self, context: object) -> None:
        self.model_fields_set.add("kind")  # a recipe that is written with only what was set still needs it

    @abstractmethod
    def value(self, initial: float, t: int) -> float:
        """Return the setting's value after `t` firings, if it began at `initial`."""


def _power(base: float, exponent: float) -> float:
    try:
        return math.pow(base, exponent)
    except OverflowError:
        return math.inf


class Exponential(Schedule):
    """Multiplies by `rate` each time, and holds at `target`."""

    kind: Literal["exponential"] = "exponential"
    rate: Positive = Field(examples=[0.9])
    target: NotNegative | None = None

    def value(self, initial: float, t: int) -> float:
        value = initial * _power(self.rate, t)
        if self.target is None:
            return value
        low, high = sorted((initial, self.target))
        return min(max(value, low), high)


class Linear(Schedule):
    """Holds until `start`, then goes in a straight line to `to` at `end`."""

    kind: Literal["linear"] = "linear"
    to: NotNegative = Field(examples=[0.0])
    start: Whole = 0
    end: Count = Field(examples=[20])

    @model_validator(mode="after")
    def _ends_after_start(self) -> Self:
        if self.end <= self.start:
            raise ValueError("end must be above start")
        return self

    def value(self, initial: float, t: int) -> float:
        share = min(max((t - self.start) / (self.end - self.start), 0), 1)
        return initial * (1 - share) + self.to * share


class Step(Schedule):
    """Multiplies by `gamma` after each `step` firings."""

    kind: Literal["step"] = "step"
    gamma: Positive = Field(examples=[0.5])
    step: Count = Field(examples=[5])

    def value(self, initial: float, t: int) -> float:
        return initial * _power(self.gamma, t // self.step)


class Multistep(Schedule):
    """Multiplies by `gamma` at each of the `points`."""

    kind: Literal["multistep"] = "multistep"
    gamma: Positive = Field(examples=[0.1])
    points: tuple[Count, ...] = Field(min_length=1, max_length=1000, examples=[[10, 15]])

    def value(self, initial: float, t: int) -> float:
        return initial * _power(self.gamma, sum(t >= point for point in self.points))


class Inverse(Schedule):
    """Divides by (1 + `gamma`·t) to the `power`."""

    kind: Literal["inverse"] = "inverse"
    gamma: NotNegative = Field(examples=[0.1])
    power: NotNegative = Field(examples=[0.75])

    def value(self, initial: float, t: int) -> float:
        return initial * _power(1 + self.gamma * t, -self.power)


class Polynomial(Schedule):
    """Multiplies by (1 − t/`end`) to the `power`, which is 0 from `end` on."""

    kind: Literal["polynomial"] = "polynomial"
    power: Positive = Field(examples=[2.0])
    end: Count = Field(examples=[20])

    def value(self, initial: float, t: int) -> float:
        return initial * _power(max(1 - t / self.end, 0), self.power)


class Warmup(Schedule):
    """Goes in a straight line from `start_value` to the setting's own value at `end`."""

    kind: Literal["warmup"] = "warmup"
    start_value: NotNegative = Field(examples=[0.0001])
    end: Count = Field(examples=[3])

    def value(self, initial: float, t: int) -> float:
        share = min(t / self.end, 1)
        return self.start_value * (1 - share) + initial * share


class Cosine(Schedule):
    """Follows half a cosine wave to `to` at `end`, and holds there."""

    kind: Literal["cosine"] = "cosine"
    to: NotNegative = 0.0
    end: Count = Field(examples=[20])

    def value(self, initial: float, t: int) -> float:
        return self.to + (initial - self.to) * (1 + math.cos(math.pi * min(t / self.end, 1))) / 2


class Plateau(Schedule):
    """Multiplies by `gamma`, down to `target`, after more than `patience` firings with no new best."""

    kind: Literal["plateau"] = "plateau"
    gamma: Annotated[Share, Field(gt=0)] = 0.1
    patience: Whole = Field(10, examples=[2])
    target: NotNegative = 0.0

    def value(self, initial: float, t: int) -> float:
        """Return the value after `t` firings without a new best, counting those that led to a cut or still may."""
        return max(initial * self.gamma ** (t // (self.patience + 1)), min(self.target, initial))


AnySchedule = Exponential | Linear | Step | Multistep | Inverse | Polynomial | Warmup | Cosine | Plateau
SCHEDULES: dict[str, type[Schedule]] = {kind.model_fields["kind"].default: kind for kind in get_args(AnySchedule)}
