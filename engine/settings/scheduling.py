"""The state of schedules during a run: the value that they give a setting now, and the values still to come."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

from trainreel.engine.errors import InputError
from trainreel.engine.settings.catalog import find_setting
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.schedules import Schedule
from trainreel.engine.settings.triggers import RunProgress, trigger

FOREVER = 10**12  # the steps left to a run with no limit
_POINTS = 200
_UNLIMITED_EPOCHS = 50
_LOW_SHARE, _STEEP_RISE, _LONGEST_RISE = 0.05, 1.5, 10**6


@dataclass(frozen=True)
class ScheduleState:
    """One setting under its schedules: value = base × ∏(schedule ÷ initial). An edit changes only `base`.

    A knob may start at 0, and then 1 takes the place of `initial` in that, and of the first base.
    """

    setting: str
    schedules: tuple[Schedule, ...]
    initial: float
    base: float
    firings: tuple[int, ...]

    @property
    def factor(self) -> float:
        pairs = zip(self.schedules, self.firings, strict=True)
        return math.prod(schedule.value(self.initial, t) / (self.initial or 1) for schedule, t in pairs)

    @property
    def value(self) -> float:
        return self.base * self.factor

    def edited(self, value: float | str) -> Self:
        """Return the state in which the setting is `value` now, and the schedules go on from there."""
        if isinstance(value, str):
            raise InputError(f"{self.setting} has a schedule, so it cannot be {value}. Give a number.")
        if self.factor == 0 or not math.isfinite(value / self.factor):
            raise InputError(
                f"The schedule holds {self.setting} at 0 here, so an edit has nothing to scale. "
                "Start a new run with another schedule."
            )
        return replace(self, base=value / self.factor)

    def ahead(self, now: RunProgress, steps: int, epochs_per_step: Fraction) -> Self:
        """Return the state `steps` from now, supposing that a plateau never ends."""
        later = RunProgress(now.step + steps, now.epoch + steps * epochs_per_step)
        firings = []
        for schedule, t in zip(self.schedules, self.firings, strict=True):
            when = trigger(schedule.every)
            before, after = (when.firings_by(point.measured_in(when.unit)) for point in (now, later))
            firings.append(t + min(after - before, steps))
        return replace(self, firings=tuple(firings))

    def check(self, now: RunProgress, steps: int, epochs_per_step: Fraction) -> None:
        """Raise `InputError` if the value would leave the setting's range within the next `steps` steps."""
        last = max(steps - 1, 0)
        evenly = {last * i // _POINTS for i in range(_POINTS + 1)}
        early = {min(round(last ** (i / _POINTS)), last) for i in range(_POINTS)}
        for distance in sorted(evenly | early):
            self.ahead(now, distance, epochs_per_step).checked_value(now.step + distance)

    def checked_value(self, step: int) -> float:
        setting = find_setting(self.setting)
        try:
            return float(setting.read(self.value))
        except InputError:
            raise InputError(
                f"The schedule would take {self.setting} to {self.value:.4g} by step {step:,}, but it must be "
                f"{setting.allowed}. Use a milder schedule or value, give it a target, or stop sooner."
            ) from None


def idle_warning(rate: ScheduleState, recipe: Recipe, now: RunProgress, epochs_per_step: Fraction) -> str:
    """Return a warning if a run has steps left that its schedule gives a learning rate of 0, or else ""."""
    steps = steps_left(recipe, now, epochs_per_step)

    def spent(distance: int) -> list[int]:
        """Return which schedules have come to their end at 0. Others only get there by underflow."""
        firings = rate.ahead(now, distance, epochs_per_step).firings
        return [
            index
            for index, schedule in enumerate(rate.schedules)
            if firings[index] >= getattr(schedule, "end", math.inf) and not schedule.value(rate.initial, firings[index])
        ]

    if recipe.training.preset == "tuned" and steps and (text := _outlasting_warning(rate, now, steps, epochs_per_step)):
        return text
    has_underflowed = rate.value == 0 == rate.ahead(now, FOREVER, epochs_per_step).value
    if not steps or not (has_underflowed or spent(steps - 1)):
        return ""
    first = 0 if rate.value == 0 else bisect_left(range(steps), True, key=lambda distance: bool(spent(distance)))
    way_out = "a schedule that stays above 0"
    if (ended := spent(steps - 1)) and steps < FOREVER:
        end = rate.ahead(now, steps - 1, epochs_per_step).firings[ended[0]] + 1
        way_out = f"end = {end} in its {rate.schedules[ended[0]].kind} schedule"
    where = f"step {now.step + first + 1:,}" if first else "here"
    return (
        f"The schedule holds the learning rate at 0 from {where} on, so those steps will learn nothing. "
        f"To train for that long, start a new run with {way_out}."
    )


def _outlasting_warning(rate: ScheduleState, now: RunProgress, steps: int, epochs_per_step: Fraction) -> str:
    """Return a warning if a run goes on past the end of a cycle, where the rate is just above 0, or else ""."""
    last = rate.ahead(now, steps - 1, epochs_per_step)
    has_ended = all(t >= getattr(each, "end", math.inf) for each, t in zip(last.schedules, last.firings, strict=True))
    if not has_ended or not 0 < last.value <= _LOW_SHARE * rate.initial:
        return ""
    return (
        f"The run now outlasts its schedule, which ends at a learning rate of {last.value:.2g}, so the added steps "
        "will learn little. Raise the learning rate once it has ended, or start a new run, whose schedule will fit."
    )


def rise_warning(rate: ScheduleState, recipe: Recipe, now: RunProgress, epochs_per_step: Fraction) -> str:
    """Return a warning if the tuned preset's warm-up will multiply a rate that was just edited, or else ""."""
    steps = min(steps_left(recipe, now, epochs_per_step), _LONGEST_RISE)
    distances = {round(steps ** (i / _POINTS)) for i in range(_POINTS + 1)}
    peak = max(rate.ahead(now, distance, epochs_per_step).value for distance in distances)
    if recipe.training.preset != "tuned" or peak <= _STEEP_RISE * rate.value:
        return ""
    return f"The schedule is still warming up, and will take the learning rate from {rate.value:.2g} to {peak:.2g}."


def preview_schedule(state: ScheduleState, recipe: Recipe, epochs_per_step: Fraction) -> tuple[Fraction, list[float]]:
    """Return the epochs that a new run would take, or some if it has no limit, and the values over them."""
    steps = steps_left(recipe, RunProgress(), epochs_per_step)
    if steps == FOREVER:
        steps = math.ceil(_UNLIMITED_EPOCHS / epochs_per_step)
    distances = [(steps - 1) * i // _POINTS for i in range(_POINTS + 1)]
    values = [state.ahead(RunProgress(), distance, epochs_per_step).value for distance in distances]
    return steps * epochs_per_step, values


def schedule_states(recipe: Recipe) -> dict[str, ScheduleState]:
    """Return the state at step 0 of each scheduled setting of a completed recipe, by key."""
    found = {}
    for key in dict.fromkeys(schedule.setting for schedule in recipe.schedules):
        schedules = tuple(schedule for schedule in recipe.schedules if schedule.setting == key)
        found[str(key)] = ScheduleState(key, schedules, recipe[key], recipe[key] or 1.0, (0,) * len(schedules))
    return found


def steps_left(recipe: Recipe, now: RunProgress, epochs_per_step: Fraction) -> int:
    """Return the steps until the step or epoch limit, or `FOREVER` if there is neither."""
    limits = [FOREVER]
    if isinstance(recipe.stop.max_steps, int):
        limits.append(recipe.stop.max_steps - now.step)
    if isinstance(recipe.stop.max_epochs, float):
        limits.append(math.ceil((Fraction(str(recipe.stop.max_epochs)) - now.epoch) / epochs_per_step))
    return max(min(limits), 0)
