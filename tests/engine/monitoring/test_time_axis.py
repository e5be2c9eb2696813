"""Round times on an axis, and long series thinned for drawing."""

import numpy as np
import pytest

from trainreel.engine.data.timing import Timing
from trainreel.engine.monitoring.time_axis import thinned, time_ticks, unbroken


def seconds(text):
    return np.datetime64(text, "ms").astype(float) / 1000


@pytest.mark.parametrize(
    ("first", "last", "names"),
    [
        ("1949-06-01", "1960-12-01", ["1950", "1955", "1960"]),
        ("2023-11-20", "2024-08-02", ["Jan 2024", "Apr 2024", "Jul 2024"]),
        ("2024-02-25", "2024-03-16", ["26 Feb 2024", "4 Mar 2024", "11 Mar 2024"]),
        ("2024-03-01T14", "2024-03-02T09", ["18:00", "2 Mar 2024", "06:00"]),
        ("2024-03-01T14:05", "2024-03-01T14:50", ["1 Mar 2024 14:15", "14:30", "14:45"]),
        ("2024-03-01T14:05:09.2", "2024-03-01T14:05:10.6", ["1 Mar 2024 14:05:09.5", "14:05:10", "14:05:10.5"]),
    ],
)
def test_dates_are_ticked_where_the_calendar_is_round(first, last, names):
    ticks = time_ticks(Timing(columns=("time",), kind="dates"), seconds(first), seconds(last), 4)
    assert [name for _, name in ticks] == names
    assert all(seconds(first) <= time <= seconds(last) for time, _ in ticks)


def test_large_plain_times_keep_the_digits_that_tell_them_apart():
    assert [name for _, name in time_ticks(Timing(), 12_000_000.5, 12_000_002.5, 8)] == ["12000001", "12000002"]


def test_a_thinned_line_keeps_its_spikes_and_does_not_bridge_a_gap():
    times, values = np.arange(100_000.0), np.zeros(100_000)
    values[[777, 90_001]], values[40_000:50_000] = (9, -4), np.nan
    x, y = thinned(times, values, (0, 100_000), 100)
    assert len(x) <= 500
    assert (np.nanmax(y), np.nanmin(y)) == (9, -4)
    assert [(x[part][0], x[part][-1]) for part in unbroken(y)] == [(0, 39_999), (50_000, 99_999)]


def test_ticks_follow_the_clock_of_the_zone_into_summer_time():
    timing = Timing(columns=("time",), kind="dates", zone="Europe/Berlin")
    ticks = time_ticks(timing, seconds("2024-03-29T12"), seconds("2024-04-01T12"), 4)
    midnights = {"30 Mar 2024": "2024-03-29T23", "31 Mar 2024": "2024-03-30T23", "1 Apr 2024": "2024-03-31T22"}
    assert ticks == [(seconds(utc), name) for name, utc in midnights.items()]
