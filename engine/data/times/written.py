"""Reading a column of dates that are written as text, with or without a time of day."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainreel.engine.arrays import Values
from trainreel.engine.data.times.clocks import UNKNOWN_ZONE, Clocks, read_clocks, zone_offset
from trainreel.engine.data.times.date_order import DatesRead, choose_order
from trainreel.engine.data.times.days import are_dates, read_days
from trainreel.engine.data.times.stamps import Stamps, TimeColumn, are_most
from trainreel.engine.data.timing import DateOrder, Form
from trainreel.engine.data.zones import DAY

_BLOCK = 32_768  # texts that are read at a time, which bounds the memory
_RESPELLINGS = (  # each brings a rarer spelling to "date hh:mm"
    (r"[\x{a0}\x{202f}]", " "),
    (r" ?(\([^)]*\)|\[[^\]]*\])$", ""),  # +01:00[Europe/Berlin]
    (r"^(.*?) (\d\d?:\d\d.*) (\d{4})$", r"\1 \3 \2"),  # Fri Mar 1 12:00:00 2024
    (r"^(\d\d?/\w+/\d{4}|\d\d[a-z]{3}\d{4}):", r"\1 "),  # 01/Mar/2024:12:00:00
    (r"^(\d{4}):(\d\d):(\d\d)", r"\1-\2-\3"),
    (r"^(\d{8}|\d{4}-\d\d-\d\d)[t _-]?(\d\d)(\d\d)(\d\d)(\D|$)", r"\1 \2:\3:\4\5"),
    (r"^(\d{8}|\d{4}-\d\d-\d\d)[t _-]?(\d\d)(\d\d)([z+-]|$)", r"\1 \2:\3\4"),
    (r"^(\d{8}[t _-]?|\d+[-/.]\d+[-/.]\d+[t ])(\d\d?)h?$", r"\1 \2:00"),
    (r"(\d[t _])(\d\d?)[.-](\d\d)[.-](\d\d)$", r"\1\2:\3:\4"),  # 01/03/2024 18.00.00
    (r"(\d[t _])(\d\d?)[.h](\d\d)$", r"\1\2:\3"),
    (r"(^|\s)(\d\d?) ?([ap]\.?m\b)", r"\1\2:00 \3"),  # 3 pm
    (r"^(\d\d?:\d\d[\d:.]*(?: ?[ap]m)?),? (\d+[-/.]\w+[-/.]\d+)$", r"\2 \1"),  # 12:00 01/03/2024
)
_ANY_RARE = "|".join(pattern for pattern, _ in _RESPELLINGS)
_DATE_AND_CLOCK = r"^(?P<date>[^:]*[^:\d])?(?P<clock>\d+:.*)$"
_ISO_ZONES = {r"\dZ$": 1, r":\d\d(\.\d+)?[-+]\d\d:\d\d$": 6, r":\d\d(\.\d+)?[-+]\d{4}$": 5}
"""The usual endings of ISO times, and their lengths."""


class _Split(NamedTuple):
    """Texts, each as a date and a time of day."""

    dates: list[str]
    """The different dates, in lower case. A time of day alone has ""."""
    date_codes: Values
    clocks: Clocks
    """A date alone has 0 seconds."""


def holds_dates(texts: Any) -> bool:
    """Say whether nearly all of a few texts, in a pyarrow array, are dates."""
    split = _split(texts)
    is_date = are_dates(read_days(split.dates))
    return are_most(is_date[split.date_codes] & ~np.isnan(split.clocks.seconds))


def holds_clocks(texts: Any) -> bool:
    """Say whether nearly all of a few texts, in a pyarrow array, are times of day with no date."""
    return are_most(~np.isnan(read_clocks(_respelt(texts)).seconds))


def has_times_of_day(texts: Any) -> bool:
    """Say whether a few dates, in a pyarrow array, differ in their time of day."""
    return len(np.unique(_split(texts).clocks.seconds)) > 1


def read_written(column: TimeColumn, order: DateOrder | None, *, has_clock_beside: bool = False) -> Stamps:
    """Read a column of dates. With no `order`, that of day and month is worked out, or asked for."""
    texts, codes = column.encoded
    if (plain := _read_iso(texts)) is not None:
        zone = column.facts.zone
        offsets = np.zeros(len(codes), np.float32) if zone else _by_row(plain.offsets, codes)
        return Stamps(times=plain.seconds[codes], offsets=offsets, zone=zone)
    split = _split(texts)
    is_present = np.asarray(pc.not_equal(texts, ""))
    days = read_days(split.dates)
    is_read = are_dates(days)[split.date_codes] & (split.clocks.seconds <= DAY)
    column.refuse((is_present & ~is_read)[codes], "is not a date such as 2024-03-01 14:30")
    is_within_days = has_clock_beside or len(texts) > 1.5 * len(split.dates)
    read = DatesRead(column, days, split.date_codes[codes], is_within_days)
    used, order, findings = choose_order(read, order)
    times = used[split.date_codes] * DAY + split.clocks.seconds
    offsets = _by_row(split.clocks.offsets, codes)
    return Stamps(times=times[codes], offsets=offsets, date_order=order, findings=findings)


def read_times_of_day(column: TimeColumn) -> Stamps:
    """Read a column of times of day, as seconds since midnight."""
    texts, codes = column.encoded
    blocks = [read_clocks(_respelt(texts[first : first + _BLOCK])) for first in range(0, len(texts), _BLOCK)]
    seconds, offsets = map(np.concatenate, zip(*blocks, strict=True))
    is_wrong = np.isnan(seconds) & np.asarray(pc.not_equal(texts, ""))
    column.refuse(is_wrong[codes], "is not a time of day such as 14:30")
    form: Form = "stopwatch" if (seconds > DAY).any() else "clock"
    return Stamps(times=seconds[codes], form=form, offsets=_by_row(offsets, codes))


def _by_row(offsets: Values, codes: Values) -> Values | None:
    return None if np.isnan(offsets).all() else offsets[codes]


def _read_iso(texts: Any) -> Clocks | None:
    """Return the seconds since 1970 of texts that are all ISO dates in one form, which is many times faster."""
    seconds, offsets = np.empty(len(texts)), np.full(len(texts), np.nan, np.float32)
    for first in range(0, len(texts), _BLOCK):
        block, places = texts[first : first + _BLOCK], slice(first, first + _BLOCK)
        block = pc.if_else(pc.equal(block, ""), None, block)
        for ending, length in _ISO_ZONES.items():
            if all(pc.all(pc.match_substring_regex(some, ending)).as_py() for some in (block[:2], block)):
                zones = pc.utf8_slice_codeunits(block, -length).fill_null("").dictionary_encode()
                known = np.array([zone_offset(zone.lower()) for zone in zones.dictionary.to_pylist()])
                offsets[places], block = known[np.asarray(zones.indices)], pc.utf8_slice_codeunits(block, 0, -length)
                break
        if (counted := _cast(block)) is None:
            return None
        seconds[places] = counted
    return None if (offsets == UNKNOWN_ZONE).any() else Clocks(seconds, offsets)


def _cast(texts: Any) -> Values | None:
    for unit, per_second in (("us", 10**6), ("ns", 10**9)):  # nanoseconds reach only from 1678 to 2262
        with suppress(pa.ArrowInvalid):
            texts[:16].cast(pa.timestamp(unit))  # pyarrow is slow to fail on many texts
            counts = texts.cast(pa.timestamp(unit)).cast(pa.int64())
            whole, rest = np.divmod(np.asarray(counts.fill_null(0)), per_second)
            return np.where(np.asarray(counts.is_valid()), whole + rest / per_second, np.nan)
    return None


def _split(texts: Any) -> _Split:
    dates: dict[str, int] = {}
    date_codes = np.empty(len(texts), np.int32)
    clocks = Clocks(np.empty(len(texts)), np.empty(len(texts), np.float32))
    for first in range(0, len(texts), _BLOCK):
        block, places = _respelt(texts[first : first + _BLOCK]), slice(first, first + _BLOCK)
        found = pc.extract_regex(block, _DATE_AND_CLOCK)
        encoded = pc.coalesce(pc.struct_field(found, "date"), block).dictionary_encode()
        numbers = [dates.setdefault(_trimmed(text), len(dates)) for text in encoded.dictionary.to_pylist()]
        date_codes[places] = np.array(numbers)[np.asarray(encoded.indices)]
        clocks.seconds[places], clocks.offsets[places] = read_clocks(pc.struct_field(found, "clock").fill_null("0:00"))
    return _Split(list(dates), date_codes, clocks)


def _trimmed(date: str) -> str:
    """Return a date without what parted it from its time of day."""
    date = date.rstrip(" ,_-")
    return date[:-1] if date[-1:] == "t" and date[-2:-1].isdigit() else date


def _respelt(texts: Any) -> Any:
    """Return texts in lower case, with the rarer spellings of a time brought to "date hh:mm"."""
    texts = pc.utf8_lower(texts)
    if pc.any(pc.match_substring_regex(texts, _ANY_RARE)).as_py():
        for pattern, replacement in _RESPELLINGS:
            if pc.any(pc.match_substring_regex(texts, pattern)).as_py():
                texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts
