"""Reading dates just well enough to put rows in order, for the checks. `times/` reads those of a series exactly."""

from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainreel.engine.arrays import Values

# Texts are matched once their punctuation has become spaces. A short year goes first, since %Y would take it too.
_DAYS = ("%d %m %y", "%m %d %y", "%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %y", "%d %b %Y", "%b %d %Y", "%Y %m")
_CLOCKS = ("", " %H %M", " %H %M %S", " %I %M %p", " %I %M %S %p")
_TRIED_FIRST = 20


def times_of(texts: Values) -> Values | None:
    """Return dates as float64 seconds, with NaN for "". If no one spelling fits them all, return None.

    Where day and month could be either way round, take the way in which the dates jump about less.
    """
    dates = pa.array(texts, pa.string(), mask=texts == "")
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return _as_floats(dates.cast(pa.timestamp("ns", zone))) / 1e9
    plain = pc.replace_substring_regex(dates, r"[-/.,: ]+", " ")
    readings = []
    for day, clock in product(_DAYS, _CLOCKS):
        with suppress(pa.ArrowInvalid):
            pc.strptime(plain[:_TRIED_FIRST], day + clock, "s")
            readings.append(_as_floats(pc.strptime(plain, day + clock, "s")))
    return min(readings, key=lambda times: float(np.nansum(np.abs(np.diff(times)))), default=None)


def _as_floats(stamps: Any) -> Values:
    return np.asarray(stamps.cast(pa.int64()).to_numpy(zero_copy_only=False), np.float64)
