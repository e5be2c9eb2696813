"""When things happen: periods as users write them, and the triggers that they stand for."""

import math
import re
from bisect import bisect_right
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any, Literal

from trainreel.engine.errors import listing

Unit = Literal["step", "epoch", "second", "best"]

_UNITS: dict[str, tuple[Unit, int]] = {
    **dict.fromkeys(["", "step"], ("step", 1)),
    "epoch": ("epoch", 1),
    **dict.fromkeys(["s", "sec", "second"], ("second", 1)),
    **dict.fromkeys(["min", "minute"], ("second", 60)),
}
_AMOUNT = re.compile(r"((?:\d{1,15}\.?\d{0,20}|\.\d{1,20})(?:e[+-]?\d{1,2})?)\s*(?:([a-z]+?)s?)?")


@dataclass(frozen=True)
class RunProgress:
    """How far a run has come, in each unit that a trigger can count."""

    step: int = 0
    epoch: Fraction = Fraction(0)
    seconds: float = 0.0
    bests: int = 0

    def measured_in(self, unit: Unit) -> Fraction | float:
        if unit == "epoch":
            return self.epoch
        return {"step": self.step, "second": self.seconds, "best": self.bests}[unit]


@dataclass(frozen=True)
class Trigger:
    """A rule for when something is due. It has no state, so resuming cannot upset it.

    It fires at `first`, `first + every`, …, or else at the listed `points`. With neither it is off.
    """

    unit: Unit = "step"
    every: Fraction | None = None
    first: Fraction = Fraction(0)
    points: tuple[Fraction, ...] = ()

    @property
    def off(self) -> bool:
        return self.every is None and not self.points

    def firings_by(self, amount: Fraction | float) -> int:
        """Return how many times it has fired once progress, in its unit, has reached `amount`."""
        if self.every is None:
            return bisect_right(self.points, amount)
        return max(0, math.floor((amount - self.first) / self.every) + 1)

    def next_firing(self, now: RunProgress) -> Fraction | None:
        """Return the amount, in its unit, at which it fires next, or None if it never does."""
        passed = self.firings_by(now.measured_in(self.unit))
        if self.every is None:
            return self.points[passed] if passed < len(self.points) else None
        return self.first + passed * self.every

    def fires(self, before: RunProgress, now: RunProgress) -> bool:
        due = self.next_firing(before)
        return due is not None and now.measured_in(self.unit) >= due


def trigger(period: Any) -> Trigger:
    """Return the trigger for `100`, `"0.5 epoch"`, `"30 s"`, `{every, after}`, a list, `"best"` or `"off"`."""
    match period:
        case "off":
            return Trigger()
        case "best":
            return Trigger("best", Fraction(1), Fraction(1))
        case {"every": every, **rest} if set(rest) <= {"after"}:
            after = [rest["after"]] if rest.get("after") else []
            unit, amounts = _amounts([every, *after])
            return Trigger(unit, amounts[0], amounts[-1])
        case [_, *_]:
            unit, amounts = _amounts(period)
            return Trigger(unit, points=tuple(sorted(set(amounts))))
    return trigger({"every": period})


def checked_period(period: Any, units: tuple[Unit, ...]) -> Any:
    """Return the period as it was written, or raise `ValueError` if it does not count in one of `units`."""
    if trigger(period).unit not in units:
        allowed = listing([f"{unit}s" for unit in units], "or")
        raise ValueError(f"this period counts only in {allowed}")
    return period


def _amounts(written: list[Any]) -> tuple[Unit, list[Fraction]]:
    parsed = [_amount(str(item)) for item in written]
    if len({unit for unit, _ in parsed}) > 1:
        raise ValueError("all parts of a period need the same unit")
    return parsed[0][0], [amount for _, amount in parsed]


@lru_cache(maxsize=256)  # periods are read again for every block
def _amount(written: str) -> tuple[Unit, Fraction]:
    found = _AMOUNT.fullmatch(written.strip().lower())
    if found is None or (found[2] or "") not in _UNITS:
        raise ValueError("")
    unit, factor = _UNITS[found[2] or ""]
    amount = Fraction(found[1]) * factor
    if amount <= 0 or (unit == "step" and amount.denominator != 1):
        raise ValueError("a period is above 0, and steps are whole")
    return unit, amount
