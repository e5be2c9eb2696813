"""The period of a series, and the history to suggest for it."""

import math

from trainreel.engine.arrays import Values
from trainreel.engine.data.prepare.series.periods import periods_of
from trainreel.engine.data.timing import Timing

_USUAL_HISTORY, _HORIZONS, _LONG_HISTORY = 32, 3, 400
"""A forecast looks back the usual history or this many horizons, but further than a long history only if it must."""
_LONGEST_PERIOD = 1500
"""That holds a day of minutes."""
_LABELLED_SECONDS, _LONGEST_LABELLED = 2, 256
"""A labelled window is short, since the label has to hold for most of it."""
_ROOM_PER_HISTORY = 3
"""The history takes at most one part in this many of the room, so that most rows are left to end a window."""


def suggest_history(values: Values, timing: Timing, horizon: int, room: int) -> int:
    """Return a history for a series whose longest stretch of training rows is `values`, shaped (rows, columns).

    They are the target of a forecast, or the inputs of a labelled log, whose `horizon` is 0. They may be NaN.
    `room` is the longest history with which every split still has windows.
    """
    most = max(room // _ROOM_PER_HISTORY, 1)
    if horizon:
        wanted = max(_USUAL_HISTORY, min(_HORIZONS * horizon, _LONG_HISTORY), horizon)
        periods = periods_of(values, timing, min(most, _LONGEST_PERIOD))
    else:
        most = min(most, _LONGEST_LABELLED)
        wanted = max(_USUAL_HISTORY, round(_LABELLED_SECONDS / timing.step) if timing.kind == "dates" else 0)
        periods = periods_of(values, Timing(), most // 2)  # a label seldom follows from the calendar
    if not periods:
        return min(wanted, most)
    period = max(periods)
    least_cycles = 2 if 2 * period <= _LONG_HISTORY else 1
    return period * min(max(math.ceil(wanted / period), least_cycles), most // period)


def find_period(values: Values, timing: Timing, history: int) -> int | None:
    """Return the rows after which such values tend to repeat, if they do within `history` rows."""
    return next(iter(periods_of(values, timing, history)), None)
