"""Where a schedule, or the user's own scheduler, has moved a setting."""

import math

import numpy as np

from trainreel.engine.monitoring.recovery import RATE
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.settings.knobs import recorded_name


def has_moved_by_itself(timeline: Timeline, key: str) -> bool:
    """Say whether a setting has ever changed from one step to the next without an edit."""
    if (series := timeline.steps.metrics.get(recorded_name(key))) is None:
        return False
    changes = np.count_nonzero(np.diff(series.values[series.weights > 0]))
    return bool(changes > sum(edit.setting == key for edit in timeline.edits))


def scheduled_value(timeline: Timeline, key: str) -> float | None:
    """Return the value that a schedule, or the user's scheduler, gave this setting at the last step, if any did."""
    series, settings = timeline.steps.metrics.get(recorded_name(key)), timeline.settings
    if not series or not series.weights[-1] or settings[key] is None:
        return None
    value = float(series.values[-1])
    if any(schedule.setting == key for schedule in settings.schedules):
        return value
    is_just_edited = any(edit.setting == key and edit.step == len(timeline.steps) for edit in timeline.edits)
    may_be_moved = key == RATE and settings.method.is_users and not is_just_edited
    return value if may_be_moved and not math.isclose(value, settings[key], rel_tol=1e-6) else None
