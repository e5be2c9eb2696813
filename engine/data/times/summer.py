"""Time zones and summer time: from what clocks showed to times that are evenly spaced."""

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.data.times.clocks import UNKNOWN_ZONE
from trainreel.engine.data.times.stamps import Stamps, TimeColumn
from trainreel.engine.data.timing import CLOCK_FORMS, EPOCH_DIGITS, Timing, days_of
from trainreel.engine.data.zones import DAY, HOUR, Shifts, is_zone, offset_text, shifts_around

_USUAL_ZONES = {
    "Europe/Berlin": "central Europe",
    "Europe/London": "Britain, Ireland and Portugal",
    "Europe/Helsinki": "eastern Europe",
    "America/New_York": "North America",
    "Australia/Sydney": "south-eastern Australia",
    "Pacific/Auckland": "New Zealand",
}
"""One zone for each set of dates and hours at which many people's clocks change."""
_MOST_STUDIED = 5000


def settle_zone(
    stamps: Stamps, column: TimeColumn, zone: str | None, known: Timing | None, series: Values | None
) -> tuple[Values, str | None]:
    """Return the rows' times, and the `Timing.zone` that goes with them. `zone` is the one that the settings give.

    Times are UTC if their zone is known. But rows that are days apart go by the clock, on which days are all alike.
    """
    times, offsets = stamps.times, stamps.offsets
    if stamps.kind == "numbers" or stamps.form in (*CLOCK_FORMS, "years"):
        return times, None
    if stamps.form in EPOCH_DIGITS:
        return times, known.zone if known else None if _are_days_apart(times) else zone
    zone = zone or stamps.zone or (known.zone if known and (offsets is None or "/" in (known.zone or "")) else None)
    if offsets is None:
        if zone is None or (not known.zone if known else _are_days_apart(times)):
            return times, None
        return _from_local(times, column, zone, series), zone
    is_unclear = ~np.isfinite(offsets) & ~np.isnan(times)
    if zone is None:
        way_out = "Set data.time_zone to the zone's full name, such as America/Chicago."
        column.refuse(offsets == UNKNOWN_ZONE, "does not make clear which time zone it is in", way_out)
        column.refuse(is_unclear, "has no time zone, though other times have", way_out)
    utc = times - offsets
    if zone and is_unclear.any():
        utc[is_unclear] = _from_local(np.where(is_unclear, times, np.nan), column, zone, series)[is_unclear]
    if not known.zone if known else _are_days_apart(utc):
        local = utc + shifts_around(zone, utc).offsets_at(utc) if zone else times
        if known or _times_of_day(local) <= _times_of_day(utc):
            return local, None
    return utc, zone or offset_text(int(offsets[np.nanargmax(utc)]))


def summer_time_findings(times: Values, timing: Timing) -> list[Finding]:
    """Warn if times with no zone skip an hour, or have one twice, just when some country's clocks were changed."""
    if timing.kind != "dates" or timing.zone or timing.form not in ("text", "serial days") or timing.step > HOUR:
        return []
    times = np.sort(times) if (times[1:] < times[:-1]).any() else times
    days = np.unique(days_of(times)).astype(np.float64) * DAY
    for zone, region in _USUAL_ZONES.items():
        if not is_zone(zone):
            continue
        shifts = shifts_around(zone, days)
        is_spring = np.diff(shifts.offsets) > 0
        hours = shifts.moments + np.minimum(shifts.offsets[:-1], shifts.offsets[1:])
        before, within, after = np.diff(times.searchsorted(hours + HOUR * np.arange(-1, 3)[:, None]), axis=0)
        is_covered = (before > 0) & (after > 0)
        shows = is_covered & np.where(is_spring, within == 0, within > 1.5 * np.maximum(before, after))
        if shows.any() and not (is_spring & (within > 0)).any():
            first = int(shows.argmax())
            what = "skip an hour" if is_spring[first] else "have an hour twice"
            text = f"The times {what} on {days_of(hours)[first]}, as clocks in {region} did for summer time."
            text += " Without their time zone, such hours count as gaps and as repeated times."
            remedy = Remedy(label=f"Read them as in {zone}", changes={"data.time_zone": zone})
            return [Finding(kind="summer time", text=text, setting="data.time_zone", remedies=(remedy,))]
    return []


def _are_days_apart(times: Values) -> bool:
    """Say whether the times are a day or more apart. The first rows mostly settle that, so they are tried first."""
    for some in (times[:_MOST_STUDIED], times):
        steps = np.diff(np.unique(some[~np.isnan(some)]))
        if len(steps) and np.quantile(steps, 0.15) < DAY - HOUR:
            return False
    return len(steps) > 0


def _times_of_day(times: Values) -> int:
    """Count the different times of day."""
    return len(np.unique(times % DAY))


def _from_local(times: Values, column: TimeColumn, zone: str, series: Values | None) -> Values:
    """Return in UTC what a zone's clocks showed."""
    shifts = shifts_around(zone, times)
    # On the clock, a shift has not begun before the first of these, and is over from the second.
    begins = shifts.moments + np.minimum(shifts.offsets[:-1], shifts.offsets[1:])
    ends = shifts.moments + np.maximum(shifts.offsets[:-1], shifts.offsets[1:])
    utc: Values = times - Shifts(ends, shifts.offsets).offsets_at(times)
    shift = ends.searchsorted(times, "right")
    rows = np.flatnonzero(begins.searchsorted(times, "right") > shift)
    change = np.diff(shifts.offsets)[shift[rows]]
    is_skipped = np.zeros(len(times), bool)
    is_skipped[rows[change > 0]] = True
    way_out = "Correct it, or change data.time_zone. A clock that ignores summer time needs no zone."
    column.refuse(is_skipped, f"is a time that clocks in {zone} skipped", way_out)
    if len(rows):
        steps = np.diff(times[:_MOST_STUDIED])
        if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0):  # the newest row comes first
            rows = rows[::-1]
        nights = shift[rows] + (0 if series is None else series[rows].astype(np.int64) * len(ends))
        order = np.argsort(nights, kind="stable")
        for night in np.split(rows[order], np.flatnonzero(np.diff(nights[order])) + 1):
            utc[night[_is_second_pass(times[night])]] += (ends - begins)[shift[night[0]]]
    return utc


def _is_second_pass(times: Values) -> Values:
    """Return which of the rows of a repeated hour, in the file's order, came after the clocks were put back."""
    back = np.flatnonzero(np.diff(times) < 0)
    if len(back) == 1:
        return np.asarray(np.arange(len(times)) > back[0])
    is_repeat = np.ones(len(times), bool)
    is_repeat[np.unique(times, return_index=True)[1]] = False
    return is_repeat
