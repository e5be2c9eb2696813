"""The period of a series, and the history to suggest for it."""

from trainreel.engine.arrays import Values
from trainreel.engine.data.timing import Timing


def suggest_history(values: Values, timing: Timing, horizon: int, room: int) -> int:
    """Return a history for a series whose longest stretch of training rows is `values`, shaped (rows, columns).

    They are the target of a forecast, or the inputs of a labelled log, whose `horizon` is 0. They may be NaN.
    `room` is the longest history with which every split still has windows.
    """
    return max(min(max(4 * horizon, 32), room // 4), 1)


def find_period(values: Values, timing: Timing, history: int) -> int | None:
    """Return the rows after which such values tend to repeat, if they do within `history` rows."""
    return None
