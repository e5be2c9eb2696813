"""Reading times of day, with their zones."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainreel.engine.arrays import Values
from trainreel.engine.data.zones import DAY, HOUR, read_offset

_CLOCK = (
    r"^(?P<hour>\d{1,4})[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d))?(?:[.,:](?P<fraction>\d{1,12}))?"
    r"\s*(?:(?P<half>[ap])\.? ?m\.?|uhr|h)?\s*(?P<zone>[a-z]{1,5}|(?:utc|gmt)? ?[-+−][\d:]{1,5}(?: [a-z]{3,5})?)?$"
)
_STOPWATCH = r"^(\d\d?:\d\d[.,]\d+)$"  # minutes and seconds
_ZONE_HOURS = {
    **{"wet": 0, "west": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2, "eet": 2, "eest": 3, "jst": 9, "kst": 9},
    **{"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "akst": -9, "akdt": -8, "hst": -10},
    **{"awst": 8, "acst": 9.5, "acdt": 10.5, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
}
"""Such as CST, IST and BST are left out, since each is the name of several zones."""
UNKNOWN_ZONE = np.inf


class Clocks(NamedTuple):
    """Times of day, one for each of some texts."""

    seconds: Values
    """Since midnight, and NaN for a text that is no time. A stopwatch may give more than a day."""
    offsets: Values
    """Float32 seconds ahead of UTC. NaN if a text names no zone, and `UNKNOWN_ZONE` if it is unclear which."""


def read_clocks(texts: Any) -> Clocks:
    """Read a pyarrow array of texts in lower case, such as 14:30, 2:30:15.5 pm or 14:30+01:00."""
    encoded = texts.dictionary_encode()
    distinct = encoded.dictionary
    if pc.any(pc.match_substring_regex(distinct, _STOPWATCH)).as_py():
        distinct = pc.replace_substring_regex(distinct, _STOPWATCH, r"0:\1")
    found = pc.extract_regex(distinct, _CLOCK)
    parts = {name: pc.struct_field(found, name).fill_null("") for name in (field.name for field in found.type)}
    hour, minute, second, fraction = (_numbers(parts[name]) for name in ("hour", "minute", "second", "fraction"))
    has_half, is_afternoon = np.asarray(pc.not_equal(parts["half"], "")), np.asarray(pc.equal(parts["half"], "p"))
    is_real = np.asarray(found.is_valid()) & (minute < 60) & (second <= 60) & ~(has_half & (hour > 12))
    seconds = np.where(has_half, hour % 12 + 12 * is_afternoon, hour) * HOUR + minute * 60 + second
    seconds += fraction / 10.0 ** np.asarray(pc.utf8_length(parts["fraction"]))
    zones = parts["zone"].dictionary_encode()
    offsets = np.array(list(map(zone_offset, zones.dictionary.to_pylist())), np.float32)[np.asarray(zones.indices)]
    codes = np.asarray(encoded.indices)
    return Clocks(np.where(is_real, seconds, np.nan)[codes], offsets[codes])


def zone_offset(text: str) -> float:
    """Return an entry of `Clocks.offsets` for a zone in lower case."""
    if not text:
        return np.nan
    if text in _ZONE_HOURS:
        return _ZONE_HOURS[text] * HOUR
    offset = read_offset(text.rstrip("abcdefghijklmnopqrstuvwxyz").strip() or text)
    return UNKNOWN_ZONE if offset is None else offset


def past_midnights(seconds: Values, series: Values | None) -> Values:
    """Return times of day with a day added wherever a series' rows, in the file's order, pass midnight.

    That is where the clock jumps back by half a day, or by over an hour and three steps. Rows in no order have one day.
    Minutes and seconds alone start over likewise, after 59:59.
    """
    rows = np.flatnonzero(~np.isnan(seconds))
    if series is not None:
        rows = rows[np.argsort(series[rows], kind="stable")]
    steps = np.diff(seconds[rows])
    begins = np.zeros(len(steps), bool) if series is None else np.diff(series[rows]) != 0
    steps[begins] = 0
    if not len(moves := steps[steps != 0]):
        return seconds
    latest = seconds[rows].max()
    period = HOUR if latest < HOUR else DAY if latest <= DAY else 60 * HOUR  # 59:59 is read as hours and minutes
    ahead = np.mean(moves % period <= period / 2)
    if 0.25 < ahead < 0.75 or latest > period:
        return seconds
    direction = 1 if ahead > 0.5 else -1
    least_jump = min(max(HOUR, 3 * np.median(np.abs(moves))), period / 2 - 1)
    days = np.append(0, np.cumsum(steps * direction < -least_jump))
    days -= np.maximum.accumulate(np.where(np.append(True, begins), days, 0))
    result = seconds.copy()
    result[rows] += period * (days if direction > 0 else days.max() - days)
    return result


def _numbers(digits: Any) -> Values:
    return np.asarray(pc.utf8_lpad(digits, 1, "0").cast(pa.float64()))
