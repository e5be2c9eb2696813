"""Noticing a run that is ruined though its loss is finite: the loss has jumped, and has stayed far worse."""

from dataclasses import dataclass

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.monitoring.recovery import MEDIAN_STEPS, loss_levels
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.monitoring.wording import metric_text
from trainreel.engine.settings.fixes import FIX_KEYS
from trainreel.engine.settings.knobs import is_knob

_LEAST_STEPS = 3 * MEDIAN_STEPS
"""The loss must stay high for this long. It is also how many steps the levels before and after are taken from."""
_MOST_STEPS = 300
"""It must also stay high for an epoch, since rows in a fixed order may be harder in places, but at most this long."""
_WORSE = 2
_PEAK = 10
_LEAST_BATCH = 8
"""A smaller first batch says too little about where the loss began."""


@dataclass(frozen=True)
class Ruin:
    """The last step before the loss jumped, and the loss's usual level before that."""

    calm_step: int
    before: float

    def text(self, timeline: Timeline) -> str:
        step, before = timeline.step_text(self.calm_step), metric_text("loss", self.before)
        return f"The loss jumped after step {step}, from about {before}, and has not come back down."


def find_ruin(timeline: Timeline) -> Ruin | None:
    """Return where the run was ruined, or None if it was not, has recovered, or has a loss that is not finite.

    A ruined run has lost at least half of all that it had gained, and its usual loss is above nearly all of those
    just before the jump. So neither noise nor a rise from a loss that was next to nothing counts.
    """
    loss = timeline.steps.metrics.get("loss")
    if loss is None or len(loss.values) < _LEAST_STEPS or not np.isfinite(loss.values).all():
        return None
    losses = loss.values
    now = float(np.median(losses[-_LEAST_STEPS:]))
    calm = _step_before_jump(losses, now)
    if calm is None or not _has_lasted(timeline, calm) or _has_another_cause(timeline, calm):
        return None
    before = losses[max(calm - _LEAST_STEPS, 0) : calm]
    usual, high = np.quantile(before, [0.5, 0.9]).tolist()
    if len(before) < MEDIAN_STEPS:  # so few losses say little, and only a great jump counts
        is_ruined = loss.weights[0] >= _LEAST_BATCH and now > _times(high, _PEAK)
    else:
        peak = losses[calm : calm + _LEAST_STEPS].max()
        is_ruined = now > high and (now > _times(usual, _WORSE) or peak > _times(before.max(), _PEAK))
    return Ruin(calm, usual) if is_ruined else None


def _times(level: float, factor: float) -> float:
    """Return a loss that is `factor` times as bad, also for one below zero."""
    return level + (factor - 1) * abs(level)


def _step_before_jump(losses: Values, now: float) -> int | None:
    """Return the step after which the loss left its earlier level for good, if it has lost half of its gains."""
    levels = loss_levels(losses)
    start, best = float(levels[0]), float(levels.min())
    if now <= (start + best) / 2:
        return None
    middle = (best + min(now, _times(max(start, best), 3))) / 2
    end = max(int(np.flatnonzero(levels <= middle)[-1]) * MEDIAN_STEPS, 1)
    first = max(end - MEDIAN_STEPS // 2, 1)  # half of the last calm stretch may already be bad
    around = losses[first : end + MEDIAN_STEPS]
    for bar in (max(middle, losses[max(first - _LEAST_STEPS, 0) : first].max()), middle):
        if (around > bar).any():
            return first + int((around > bar).argmax())
    return None


def _has_lasted(timeline: Timeline, calm: int) -> bool:
    steps = timeline.steps
    since = len(steps) - calm
    return since >= _MOST_STEPS or (since >= _LEAST_STEPS and steps.epoch[-1] - steps.epoch[calm - 1] >= 1)


def _has_another_cause(timeline: Timeline, calm: int) -> bool:
    """Say whether the loss may have come to measure something else, by a knob or by fixes to the data."""
    near = [edit.setting for edit in timeline.edits if abs(edit.step - calm) <= _LEAST_STEPS]
    scheduled = [schedule.setting for schedule in timeline.settings.schedules]
    return any(is_knob(key) or key in FIX_KEYS for key in near + scheduled)
