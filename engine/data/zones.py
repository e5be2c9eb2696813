"""Time zones, for arrays of times. They go through `zoneinfo`, since pyarrow has no database of zones on Windows."""

import re
from bisect import bisect_left
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from trainreel.engine.arrays import Values

HOUR, DAY, WEEK = 3600, 86_400, 604_800
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST, _LAST = -62_000_000_000, 253_000_000_000  # the seconds within which `datetime` works, with a margin
_OFFSET = re.compile(r"(?:utc|gmt)? ?([-+−])(\d\d?)(?::?([0-5]\d))?", re.IGNORECASE)


class Shifts(NamedTuple):
    """The moments at which a zone's clocks are put forward or back."""

    moments: Values
    """In seconds since 1970, UTC."""
    offsets: Values
    """The seconds by which its clocks are ahead of UTC: before the first moment, and then after each."""

    def offsets_at(self, times: Values) -> Values:
        found: Values = self.offsets[self.moments.searchsorted(times, "right")]
        return found


def shifts_around(zone: str, times: Values) -> Shifts:
    """Return a zone's shifts within a week of any of these times. `zone` is an IANA name, or such as +01:00."""
    fixed = read_offset(zone)
    clock: tzinfo = ZoneInfo(zone) if fixed is None else timezone(timedelta(seconds=fixed))

    def offset(time: int) -> int:
        ahead = (_EPOCH + timedelta(seconds=time)).astimezone(clock).utcoffset()
        return int(ahead.total_seconds()) if ahead else 0

    weeks = np.unique((np.clip(times[~np.isnan(times)], _FIRST, _LAST) // WEEK).astype(np.int32))
    probes = (np.unique(weeks[:, None] + np.arange(-1, 3)) * WEEK).tolist() or [0]
    moments, offsets = [], [offset(probes[0])]
    for before, after in pairwise(probes):
        if (new := offset(after)) != offsets[-1]:
            moments.append(before + bisect_left(range(before, after), True, key=lambda time: offset(time) == new))
            offsets.append(new)
    return Shifts(np.array(moments, np.float64), np.array(offsets, np.int32))


def is_zone(name: str) -> bool:
    """Say whether this is an offset, or the name of a zone that this computer knows."""
    try:
        shifts_around(name, np.zeros(0))
    except (KeyError, ValueError, OSError):
        return False
    return True


def read_offset(text: str) -> int | None:
    """Return the seconds of an offset such as +01:00, -0530 or UTC+1, or None if the text is no such thing."""
    if text.lower() in ("z", "utc", "gmt"):
        return 0
    if not (found := _OFFSET.fullmatch(text)) or int(found[2]) > 14:
        return None
    return (1 if found[1] == "+" else -1) * (int(found[2]) * HOUR + int(found[3] or 0) * 60)


def offset_text(seconds: int) -> str:
    return f"{'-' if seconds < 0 else '+'}{abs(seconds) // HOUR:02}:{abs(seconds) % HOUR // 60:02}"
