"""However a time is written, it is read as the same time, or else refused with its line."""

from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from series import prepared
from times import findings, grid, moments, next_texts, saved, seconds, table, texts

from trainreel.engine.data.findings import Question
from trainreel.engine.data.times.columns import find_time_columns
from trainreel.engine.errors import InputError

HOURS = moments(60, "2024-03-11T22:00")
DAYS = moments(40, "2024-02-20", days=1)
MONTHS = [datetime(2022 + month // 12, month % 12 + 1, 1) for month in range(30)]


def spelt(times, spelling):
    return [time.strftime(spelling) for time in times]


def column(times, spelling, name="time"):
    return {name: spelt(times, spelling)}


@pytest.mark.parametrize(
    ("times", "spellings"),
    [
        (HOURS, ["%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%d %H", "%Y-%m-%dT%H:%M:%S.%fZ", "%Y/%m/%d %H:%M"]),
        (HOURS, ["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%y %H:%M", "%m/%d/%y, %I %p", "%d/%m/%Y %H.%M.%S"]),
        (HOURS, ["%d-%b-%Y %H:%M:%S", "%A, %B %d, %Y at %I:%M%p", "%a %b %d %H:%M:%S %Y", "%H:%M %d/%m/%Y"]),
        (HOURS, ["%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%SZ", "%Y%m%d_%H%M", "%Y-%m-%d_%H-%M-%S"]),
        (HOURS, ["%a, %d %b %Y %H:%M:%S GMT", "%d/%b/%Y:%H:%M:%S +0000", "%Y-%m-%d %H:%M:%S,000", "%Y:%m:%d %H:%M:%S"]),
        (HOURS, ["%m/%d/%Y %I:%M\u202f%p", "%Y-%m-%d %H:%M:%S +0000 UTC", "%Y-%m-%dT%H:%M:%S.000000000"]),
        (DAYS, ["%Y-%m-%d", "%Y%m%d", "%d/%m/%Y", "%m-%d-%y", "%y/%m/%d", "%d %B %Y", "%b %d, %Y", "%d-%b-%y"]),
        (DAYS, ["%a %d.%m.%Y", "%d%b%Y", "%Y.%m.%d", "%dth of %B %Y", "%Y年%m月%d日", "%Y-%m-%d 00:00:00"]),
        (MONTHS, ["%Y-%m", "%Y/%m", "%m/%Y", "%m.%Y", "%Y%m", "%b %Y", "%b-%y", "%YM%m", "%Y %B"]),
    ],
)
def test_a_spelling_gives_the_same_times(times, spellings):
    for spelling in spellings:
        laid_out = grid(column(times, spelling, "date"))
        assert (spelling, laid_out.times.tolist(), laid_out.rows) == (spelling, seconds(times), None)


@pytest.mark.parametrize(
    ("name", "cells", "step", "following"),
    [
        ("time", ["2023-Q3", "2023Q4", "Q1 2024"], "3 months", ["2024-04-01", "2024-07-01"]),
        ("time", ["2020-W52", "2020-W53", "2021-W01"], "1 week", ["2021-01-11", "2021-01-18"]),
        ("time", ["1. März 2024", "1. April 2024", "1. Mai 2024"], "1 month", ["2024-06-01", "2024-07-01"]),
        ("time", ["Nov-68", "Dec-68", "Jan-69"], "1 month", ["1969-02-01", "1969-03-01"]),
        ("time", ["Dec-49", "Jan-50", "Feb-50"], "1 month", ["1950-03-01", "1950-04-01"]),
        ("time", ["Dec-99", "Jan-00", "Feb-00"], "1 month", ["2000-03-01", "2000-04-01"]),
        ("Year", [1700, 1701, 1702], "1 year", ["1703", "1704"]),
        ("time", ["2024-03-01 23:00", "2024-03-01 24:00"], "1 hour", ["2024-03-02 01:00", "2024-03-02 02:00"]),
        ("time", ["23:30", "23:45", "00:00", "00:15"], "15 minutes", ["00:30", "00:45"]),
        ("time", ["11:59:59.5 PM", "12:00:00.0 AM"], "500 milliseconds", ["00:00:00.500", "00:00:01.000"]),
        ("time", ["59:59.8", "59:59.9", "00:00.0"], "100 milliseconds", ["01:00:00.100", "01:00:00.200"]),
        ("time", ["23:00:00", "24:00:00", "25:00:00"], "1 hour", ["26:00", "27:00"]),
        ("time", ["59:58", "59:59", "00:00"], "1 minute", ["60:01", "60:02"]),
        ("time", [1709251200, 1709251260], "1 minute", ["1709251320", "1709251380"]),
        ("time", [1709251200.25, 1709251200.5], "250 milliseconds", ["1709251200.75", "1709251201"]),
        ("time", [1709251200000, 1709251200010], "10 milliseconds", ["1709251200020", "1709251200030"]),
        ("time", [1709251200000000, 1709251200001000], "1 millisecond", ["1709251200002000", "1709251200003000"]),
        ("ts", [1709251200 * 10**9, 1709251201 * 10**9], "1 second", ["1709251202" + "0" * 9, "1709251203" + "0" * 9]),
        ("Date", [45352, 45353, 45354], "1 day", ["2024-03-04", "2024-03-05"]),
        ("time", [45352, 45352.041667, 45352.083333], "1 hour", ["2024-03-01 03:00", "2024-03-01 04:00"]),
        ("millis", [500_000_000, 500_000_020], "1 row", ["500000040", "500000060"]),
        ("date", ["20240228.0", "20240229.0"], "1 day", ["2024-03-01", "2024-03-02"]),
        ("time", [0, 0.1, 0.2], "1 row", ["0.3", "0.4"]),
        ("time", ["0005", "0010", "0015"], "1 row", ["20", "25"]),
        ("time", [45352, 45353, 45354], "1 row", ["45355", "45356"]),
    ],
)
def test_times_are_continued_in_a_form_that_suits_them(name, cells, step, following):
    laid_out = grid({name: cells}, time=(name,))
    assert (laid_out.timing.steps_in_words(), next_texts(laid_out), laid_out.rows) == (step, following, None)


def test_a_count_since_1970_is_said_to_be_read_as_one():
    found = findings(grid([1709251200000, 1709254800000, 1709258400000]))
    assert found["time unit"].text == "time is read as milliseconds since 1970, in UTC."
    assert found["span"].text == "log.csv runs from 2024-03-01 00:00 to 2024-03-01 02:00, every 1 hour."


@pytest.mark.parametrize(
    "spellings",
    [
        {"Date": "%d/%m/%Y", "Time": "%H:%M:%S"},
        {"Time": "%I:%M %p", "Date": "%Y%m%d"},
        {"Date": "%d/%m/%Y", "Time": "%H.%M.%S"},
        {"dteday": "%Y-%m-%d", "hr": "%H"},
        {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H"},
        {"HOUR": "%H", "Day": "%d", "Month": "%b", "YEAR": "%Y"},
        {"YY": "%y", "MM": "%m", "DD": "%d", "hh": "%H", "mm": "%M"},
        {"Year": "%Y", "DOY": "%j", "Hour": "%H"},
        {"year": "%Y", "month": "%B", "day": "%d", "time": "%H:%M"},
    ],
)
def test_a_time_in_several_columns_is_found_and_put_together(spellings):
    laid_out = grid({name: spelt(HOURS, spelling) for name, spelling in spellings.items()})
    assert (laid_out.times.tolist(), set(laid_out.timing.columns)) == (seconds(HOURS), set(spellings))


def test_hours_from_1_to_24_follow_each_other():
    before = [time - timedelta(hours=1) for time in HOURS]
    laid_out = grid({"date": spelt(before, "%Y-%m-%d"), "hour": [time.hour + 1 for time in before]})
    assert laid_out.times.tolist() == seconds(HOURS)


def test_parts_with_no_telling_names_go_by_their_order():
    columns = {name: spelt(HOURS, spelling) for name, spelling in zip("abcd", ["%Y", "%m", "%d", "%H"], strict=True)}
    assert grid(columns, time=tuple("abcd")).times.tolist() == seconds(HOURS)


def test_a_year_goes_with_a_quarter_a_week_or_a_day():
    assert texts(grid({"year": [2024], "day": [60]}, time=("year", "day"))) == ["2024-02-29"]
    assert texts(grid({"year": [2023, 2024], "quarter": ["Q4", "Q1"]})) == ["2023-10-01", "2024-01-01"]
    assert texts(grid({"year": [2020, 2021], "week": [53, 1]})) == ["2020-12-28", "2021-01-04"]


def test_a_workbooks_dates_and_times_of_day_are_read():
    workbook = openpyxl.Workbook()
    for row in [("When", "Day", "Clock", "value"), *((time, time.date(), time.time(), 1.5) for time in HOURS)]:
        workbook.active.append(row)
    workbook.save("log.xlsx")
    for time in (("When",), ("Day", "Clock")):
        assert grid(Path("log.xlsx"), time=time).times.tolist() == seconds(HOURS)


def test_times_of_day_pass_midnight_in_each_series_and_in_either_direction():
    clocks = spelt(HOURS[:30], "%H:%M")
    laid_out = grid({"time": clocks * 2, "site": ["a"] * 30 + ["b"] * 30}, group="site")
    assert laid_out.times.tolist() == [3600 * hour for hour in range(22, 52)] * 2
    assert findings(laid_out)["midnight"].text.endswith("as at '00:00' in line 4 of log.csv.")
    assert grid(clocks[::-1]).rows.tolist() == list(range(30))[::-1]
    assert grid(["09:00", "10:00", "11:00", "12:00", "13:00"] * 2).bounds.tolist() == [0, 5, 10]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ([*spelt(DAYS, "%Y-%m-%d"), "soon"], r"time: 'soon' in line 42 of log.csv is not a date"),
        (["2024-02-28", "2024-02-29", "2024-02-30"], r"'2024-02-30' in line 4 of log.csv is not a date"),
        (["2024-03-01 23:00", "2024-03-01 25:00"], r"'2024-03-01 25:00' in line 3"),
        ([*spelt(DAYS, "%Y%m%d"), "20241301"], r"'20241301' in line 42"),
        ([*spelt(HOURS, "%H:%M"), "12:75"], r"'12:75' in line 62 of log.csv is not a time of day"),
        ([*range(30), "later"], r"'later' in line 32 of log.csv is not a number"),
        ([1, 2, "inf"], r"'inf' in line 4"),
        ([*range(1709251200, 1709251230), 10**15], r"line 32 of log.csv is not a time like the others"),
        (["red", "green"], r"'red' in line 2 .* name another column in data.time"),
        (["Jan-01", "Jan-02", "Jan-03", "Feb-01"], r"'Jan-01' in line 2"),
        ({"date": [300124, 310124, 10224]}, r"'300124' in line 2 of log.csv is not a date"),
        (["13/01/2024", "01/14/2024"], r"'01/14/2024' in line 3 .* day first, and '13/01/2024' in line 2"),
        ({"year": [2023, 2023], "month": [2, 2], "day": [28, 29]}, r"day: '29' in line 3 .* not in the calendar"),
        ({"year": [2023, 2023], "month": [12, 13]}, r"month: '13' in line 3 of log.csv is not a month from 1 to 12"),
        ({"month": [1, 1], "day": [1, 2]}, r"month and day cannot be put together as a time"),
    ],
)
def test_what_is_no_time_is_refused_with_its_line(columns, message):
    with pytest.raises(InputError, match=message):
        grid(columns, time=tuple(columns) if isinstance(columns, dict) else ("time",))


@pytest.mark.parametrize(("spelling", "marker"), [("%Y-%m-%d", "soon"), ("%Y-%m-%d", 0), ("%Y%m%d", -999)])
def test_a_cell_that_is_no_time_can_be_listed_as_missing(spelling, marker):
    path = saved([*spelt(DAYS, spelling), marker])
    data = prepared(path, {"data.task": "forecast", "data.missing": [marker]})
    assert "first in line 42" in next(each.text for each in data.description.findings if each.kind == "no time")


FIRSTS = [f"01/{month:02}/2024" for month in range(1, 13)]


def test_dates_that_are_even_either_way_get_a_question_whose_answers_work():
    with pytest.raises(Question) as asked:
        grid(FIRSTS)
    assert str(asked.value) == (
        "In time, is '01/02/2024' in line 3 of log.csv 1 February 2024 or 2 January 2024? "
        "Set data.date_order to dmy if the day comes first or mdy if the month comes first."
    )
    orders = [remedy.changes["data.date_order"] for remedy in asked.value.finding.remedies]
    assert [grid(FIRSTS, date_order=order).timing.steps_in_words() for order in orders] == ["1 month", "1 day"]


def test_dates_that_are_even_neither_way_get_a_question():
    with pytest.raises(Question):
        grid([f"{day:02}/{month:02}/2024" for month in (1, 2, 3) for day in range(1, 8)])


@pytest.mark.parametrize(("spelling", "order"), [("%d/%m/%Y %H:%M", "dmy"), ("%m/%d/%Y %H:%M", "mdy")])
@pytest.mark.parametrize("times", [MONTHS, moments(72, "2024-03-01")], ids=["monthly", "hourly"])
def test_the_one_order_that_is_even_is_taken_with_a_warning(times, spelling, order):
    laid_out = grid(spelt(times, spelling))
    guess = findings(laid_out)["date order"]
    assert (laid_out.times.tolist(), laid_out.timing.date_order, guess.is_warning) == (seconds(times), order, True)
    assert guess.remedies[0].changes["data.date_order"] != order


def test_a_day_above_12_settles_the_order_for_new_data_too():
    trained = grid(spelt(DAYS, "%m/%d/%Y"))
    assert "date order" not in findings(trained)
    assert texts(grid(["01/02/2025"], trained.timing)) == ["2025-01-02"]
    with pytest.raises(InputError, match=r"'13/02/2025' in line 2 of log\.csv is not a date with the month first"):
        grid(["13/02/2025"], trained.timing)


def test_new_data_may_spell_its_dates_in_another_way_but_must_have_dates():
    known = grid(seconds(HOURS)).timing
    assert next_texts(grid(["2025-01-01 05:00"], known), 1) == ["2025-01-01 06:00"]
    with pytest.raises(InputError, match="holds numbers, but in the training data it held dates"):
        grid([1, 2, 3], grid(spelt(HOURS, "%Y-%m-%d %H:%M")).timing)


def test_offsets_in_any_spelling_give_the_same_moments():
    east = [time.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=1))) for time in HOURS]
    for ending in ("+01:00", "+0100", "+01", " +01:00", " CET", " GMT+1", "+01:00[Europe/Paris]"):
        laid_out = grid(spelt(east, f"%Y-%m-%d %H:%M:%S{ending}"))
        assert (laid_out.times.tolist(), texts(laid_out)[0]) == (seconds(HOURS), "2024-03-11 23:00+01:00")


RANDOM = np.random.RandomState(0)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"Time (s)": np.arange(40) / 50}, ("Time (s)",)),
        ({"t": np.tile(np.arange(20), 2)}, ("t",)),
        ({"t": RANDOM.permutation(40)}, ("t",)),
        ({"Year": range(1950, 1990)}, ("Year",)),
        ({"logged_at": seconds(DAYS)}, ("logged_at",)),
        ({"born": spelt(DAYS, "%Y-%m-%d"), "visit": spelt(DAYS, "%Y-%m-%d")}, ("visit",)),
        ({"installed": ["2020-01-01"] * 40, "read": spelt(DAYS, "%Y-%m-%d")}, ("read",)),
        ({"day": spelt(HOURS, "%Y-%m-%d"), "stamp": spelt(HOURS, "%Y-%m-%d %H:%M")}, ("stamp",)),
        ({"date": spelt(DAYS, "%Y-%m-%d"), "alarm": spelt(HOURS[:40], "%H:%M")}, ("date",)),
        ({"year": spelt(DAYS, "%Y"), "month": spelt(DAYS, "%m"), "day": spelt(DAYS, "%d"), "min": range(40)}, 3),
        ({"duration": range(40)}, ()),
        ({"cooking time": range(40)}, ()),
        ({"time": RANDOM.rand(40)}, ()),
        ({"time": np.sort(RANDOM.exponential(100, 40))}, ()),
        ({"time": [f"{hour}:{minute:02}" for hour, minute in RANDOM.randint(0, 24, (40, 2))]}, ()),
        ({"year": RANDOM.randint(1990, 2020, 40)}, ()),
        ({"hour": np.arange(60) % 24}, ()),
        ({"id": range(1709251200, 1709251240)}, ()),
        ({"revenue": range(1709251200, 1709251240)}, ()),
        ({"order": range(20240101, 20240141)}, ()),
        ({"sales per day": RANDOM.randint(20_000, 60_000, 40)}, ()),
        ({"No": range(1, 41)}, ()),
        ({"release": [f"1.{minor}.{patch}" for minor in range(1, 9) for patch in range(1, 6)]}, ()),
        ({"depth": [f"{metres}.{metres}" for metres in range(10, 50)]}, ()),
    ],
)
def test_only_what_tells_the_time_is_taken_for_it(columns, expected):
    assert find_time_columns(table(columns)) == (tuple(columns)[:expected] if expected == 3 else expected)
