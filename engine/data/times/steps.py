"""Finding the step from one row of a series to the next."""

import math

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.times.stamps import are_most
from trainreel.engine.data.timing import MONTH, Timing, days_of
from trainreel.engine.data.zones import DAY, HOUR
from trainreel.engine.errors import InputError

_MOST_STUDIED = 50_000
_FEWEST_WEEKENDS = 2
_FEWEST_TO_JUDGE = 3


def neighbours(times: Values, series: Values | None) -> tuple[Values, Values]:
    """Return the earlier and the later time of rows that follow each other in a series, or a sample of such pairs."""
    size = min(len(times) - 1, _MOST_STUDIED)
    first = np.arange(size)
    if size < len(times) - 1:  # in runs, since a pattern such as weekends may recur at any fixed distance
        first = (np.linspace(0, len(times) - 501, size // 500).astype(np.int64)[:, None] + np.arange(500)).ravel()
    if series is not None:
        first = first[series[first] == series[first + 1]]
    return times[first], times[first + 1]


def find_step(timing: Timing, earlier: Values, later: Values) -> Timing:
    """Return the timing with the step of these `neighbours`. With none, it stays as it is."""
    differ = later > earlier
    if not differ.any():
        return timing
    earlier, later = earlier[differ], later[differ]
    noise = 2 * float(np.spacing(np.abs(np.median(later))))
    step, is_exact = _usual_step(later - earlier, noise, in_seconds=timing.kind == "dates")
    timing = timing.model_copy(update={"step": step, "is_exact": is_exact, "calendar": "fixed"})
    if timing.kind == "dates" and not timing.zone:
        if step >= 27 * DAY:
            return _in_months(timing, earlier, later)
        if abs(step - DAY) < HOUR and _skips_weekends(days_of(earlier), days_of(later)):
            return timing.model_copy(update={"step": float(DAY), "calendar": "working days"})
    return timing


def refuse_other_step(known: Timing, earlier: Values, later: Values, origin: str) -> None:
    """Raise an InputError if these `neighbours` are not a known step apart. Between a few rows there may be gaps."""
    differ = later > earlier
    if not differ.any():
        return
    earlier, later = earlier[differ], later[differ]
    found = find_step(known, earlier, later)
    steps = known.steps_between(earlier, later)
    ratio = found.step / known.step
    if known.calendar != "fixed":
        ratio = _usual_step(steps[steps > 0], 0, in_seconds=False)[0] if np.mean(steps == 0) <= 0.05 else 0
    tolerance = 1.1 if known.is_exact and found.is_exact else 1.25 if len(steps) > 30 else 1.5
    may_be_gaps = ratio > 1.5 and (len(steps) < _FEWEST_TO_JUDGE or (np.abs(steps - 1) < 0.1).mean() > 0.1)
    if not (1 / tolerance <= ratio <= tolerance or may_be_gaps):
        raise InputError(
            f"{origin} has a row every {step_in_words(found)}, but the training data had one every "
            f"{step_in_words(known)}. Give data with that step, or train on data with this one."
        )


def step_in_words(timing: Timing) -> str:
    return timing.steps_in_words() if timing.kind == "dates" else f"{timing.step:.10g}"


def _usual_step(steps: Values, noise: float, *, in_seconds: bool) -> tuple[float, bool]:
    """Return the usual one of these steps, and whether most are exactly that. `noise` is their rounding error."""
    low, usual = np.quantile(steps, [0.15, 0.5], method="lower")
    if low < 0.6 * usual and np.mean(np.abs(steps / low - np.rint(steps / low)) < 0.1) > 0.9:
        usual = low  # over half of the steps are gaps
    near = steps[np.abs(steps / usual - 1) < 0.5]
    is_usual = np.abs(near - usual) <= noise + 1e-9 * usual
    if is_usual.mean() >= 0.9:
        is_exact = len(near) >= np.count_nonzero(steps < 1.5 * usual) * 0.9
        return _roundest(float(near[is_usual].mean()), noise + 1e-9 * usual, in_seconds=in_seconds), bool(is_exact)
    doubt = min(3 * float(near.std()) / math.sqrt(len(near)), 0.02 * usual)
    return _roundest(float(near.mean()), doubt, in_seconds=in_seconds), False


def _roundest(step: float, doubt: float, *, in_seconds: bool) -> float:
    """Return the roundest number that is within `doubt` of a step."""
    whole_units = [round(step / unit) * unit for unit in (DAY, HOUR, 60)] if in_seconds else []
    candidates = (*whole_units, *(float(f"{step:.{digits}g}") for digits in range(1, 18)))
    return float(next(each for each in candidates if each > 0 and abs(each - step) <= doubt))


def _in_months(timing: Timing, earlier: Values, later: Values) -> Timing:
    """Return the timing in calendar months, unless a fixed step such as 28 days fits better."""
    days = days_of(np.stack([earlier, later]))
    months = days.astype("datetime64[M]")
    apart = (months[1] - months[0]).astype(np.int64)
    if np.mean(apart == 0) > 0.05:
        return timing
    count, _ = _usual_step(apart[apart > 0].astype(np.float64), 0, in_seconds=False)
    day, to_end = (days - months).astype(np.int64), ((months + 1) - days).astype(np.int64)
    on_same_day = np.mean((day[0] == day[1]) | (to_end == 1).all(axis=0))
    on_fixed_step = np.mean((later - earlier) % timing.step == 0)
    is_roughly = on_fixed_step < 0.9 and abs(timing.step / (count * MONTH) - 1) < 0.1
    if on_same_day < max(on_fixed_step, 0.5) and not is_roughly:
        return timing
    are_last_working_days = are_most(to_end <= 4) and (day == 30).any()
    calendar = "month ends" if are_most(to_end == 1) or are_last_working_days else "months"
    update = {"step": float(round(count) * MONTH), "calendar": calendar, "is_exact": bool(on_same_day >= 0.9)}
    return timing.model_copy(update=update)


def _skips_weekends(earlier: Values, later: Values) -> bool:
    """Say whether daily rows are all on working days, and pass over several weekends."""
    if not (np.is_busday(earlier).all() and np.is_busday(later).all() and (later > earlier).all()):
        return False
    return bool(
        np.count_nonzero((later - earlier).astype(np.int64) > np.busday_count(earlier, later)) >= _FEWEST_WEEKENDS
    )
