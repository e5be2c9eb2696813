"""A table's rows are put on a grid: sorted, one step apart, with every repeat and gap reported."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from samples import real
from times import findings, grid, moments, next_texts, seconds, texts

from trainreel.engine.data.findings import Question
from trainreel.engine.data.times.grid import ABSENT
from trainreel.engine.data.timing import Timing
from trainreel.engine.errors import InputError
from trainreel.engine.settings.recipe import Recipe

BERLIN = ZoneInfo("Europe/Berlin")
HOURS = moments(30, "2024-03-01")


def without(times, *rows):
    return [time for row, time in enumerate(times) if row not in rows]


def days(*ranges):
    return [str(day) for first, stop in ranges for day in np.arange(first, stop, dtype="datetime64[D]")]


def local(count, start, zone=BERLIN, **step):
    """Return evenly spaced moments as a zone's clocks showed them."""
    return [time.replace(tzinfo=UTC).astimezone(zone) for time in moments(count, start, **step)]


def naive(times):
    return [time.replace(tzinfo=None) for time in times]


def test_even_rows_in_order_are_left_as_they_are():
    laid_out = grid(HOURS)
    assert (laid_out.rows, laid_out.bounds.tolist()) == (None, [0, 30])
    [span] = laid_out.findings
    assert span.text == "log.csv runs from 2024-03-01 00:00 to 2024-03-02 05:00, every 1 hour."
    assert not span.is_warning
    assert Timing.model_validate_json(laid_out.timing.model_dump_json()) == laid_out.timing


@pytest.mark.parametrize("seed", range(12))
def test_shuffled_rows_give_the_same_grid(seed):
    random = np.random.RandomState(seed)
    step = [{"minutes": 5}, {"hours": 1}, {"days": 1}, {"days": 7}][seed % 4]
    spelling = ["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M", "%b %d %Y %I:%M %p"][seed % 3]
    every = moments(80, "2024-03-13", **step)
    rows = [(time.strftime(spelling), site) for site in "abc" for time in every if random.rand() < 0.85]
    del rows[30:40]
    columns = {"time": np.array(rows)[:, 0], "site": np.array(rows)[:, 1]}
    order = random.permutation(len(rows))
    tidy, shuffled = (grid({name: cells[at] for name, cells in columns.items()}, group="site") for at in (..., order))
    assert (shuffled.timing, shuffled.names) == (tidy.timing, tidy.names)
    for field in ("times", "bounds", "series"):
        assert np.array_equal(getattr(shuffled, field), getattr(tidy, field))
    assert np.array_equal(np.where(shuffled.rows == ABSENT, ABSENT, order[shuffled.rows]), tidy.rows)
    for first, stop, series in zip(tidy.bounds[:-1], tidy.bounds[1:], tidy.series, strict=True):
        stretch = tidy.rows[first:stop]
        assert (np.diff(tidy.times[first:stop]) == timedelta(**step).total_seconds()).all()
        assert set(columns["site"][stretch[stretch != ABSENT]]) == {tidy.names[series]}
        assert ABSENT not in stretch[[0, -1]]


def test_sorting_is_mentioned_but_is_no_warning():
    newest_first, swapped = grid(HOURS[::-1]), grid([*HOURS[:3], HOURS[4], HOURS[3]])
    assert findings(newest_first)["sorted"].account == "The rows were sorted by time, because the newest came first."
    assert findings(swapped)["sorted"].reason == "line 6 of log.csv goes back in time"
    assert swapped.rows.tolist() == [0, 1, 2, 4, 3]
    assert not any(finding.is_warning for finding in newest_first.findings)


def test_of_rows_with_one_time_the_first_is_kept():
    laid_out = grid([*HOURS[:5], HOURS[1]])
    assert laid_out.rows.tolist() == [0, 1, 2, 3, 4]
    assert findings(laid_out)["repeated times"].text == (
        "1 row of 6 has the time of another, such as 2024-03-01 01:00 in line 3 of log.csv and in line 7 of log.csv. "
        "Only the first row of each time is kept."
    )


def test_exports_that_overlap_are_not_taken_for_several_series():
    laid_out = grid({"time": HOURS[:20] + HOURS[5:], "value": [*range(20), *range(5, 30)]})
    assert laid_out.times.tolist() == seconds(HOURS)
    assert "They are copies" in findings(laid_out)["repeated times"].text


@pytest.mark.parametrize("sites", [["north", "south"], [7, 12]])
def test_several_series_are_refused_with_the_column_that_tells_them_apart(sites):
    columns = {"time": np.repeat(HOURS, 2), "open": ["yes"] * 7 + ["no"] * 53, "site": sites * 30}
    with pytest.raises(Question, match=r"30 rows of 60 have .* Set data\.group .* most likely site") as asked:
        grid(columns)
    assert asked.value.finding.remedies[0].changes == {"data.group": "site"}
    laid_out = grid(columns, group="site")
    assert (laid_out.names, laid_out.bounds.tolist()) == (tuple(map(str, sites)), [0, 30, 60])
    assert (laid_out.rows.tolist(), laid_out.timing.step) == ([*range(0, 60, 2), *range(1, 60, 2)], 3600)
    assert list(findings(laid_out)) == ["span"]


def test_sensors_that_take_turns_are_not_taken_for_one_uneven_series():
    times = [time + timedelta(seconds=lag) for time in HOURS for lag in (0, 2, 7)]
    columns = {"time": times, "shift": [1] * 45 + [2] * 45, "sensor": "abc" * 30}
    with pytest.raises(Question, match="those of each sensor are even") as asked:
        grid(columns)
    assert [remedy.changes for remedy in asked.value.finding.remedies] == [
        {"data.group": "sensor"},
        {"data.gaps": "ignore"},
    ]
    assert grid(columns, group="sensor").bounds.tolist() == [0, 30, 60, 90]
    assert grid(columns, gaps="ignore").bounds.tolist() == [0, 90]


def test_a_coarse_clock_is_refused_unless_the_rows_are_taken_as_even():
    times = np.repeat(moments(20, seconds=1), 10)
    with pytest.raises(InputError, match=r"data\.group .* data\.time.* set data\.gaps to ignore"):
        grid(times)
    laid_out = grid(times, gaps="ignore")
    assert (laid_out.rows, laid_out.bounds.tolist()) == (None, [0, 200])
    assert laid_out.timing.step == pytest.approx(0.1, rel=0.05)
    assert [finding.kind for finding in laid_out.findings if finding.is_warning] == ["repeated times"]


def test_rows_with_no_time_or_no_group_are_left_out_and_reported():
    laid_out = grid({"time": [*HOURS[:4], "", "NA", HOURS[4]], "site": [*"aaaaaa", ""]}, group="site", time=("time",))
    assert laid_out.rows.tolist() == [0, 1, 2, 3]
    found = findings(laid_out)
    assert found["no group"].text.startswith("site is empty in 1 row of 7, first in line 8 of log.csv.")
    assert found["no time"].text.startswith("time is empty in 2 rows of 6, first in line 6 of log.csv.")
    with pytest.raises(InputError, match=r"site is empty in 28 rows of 30.* Fill it in for every row"):
        grid({"time": HOURS, "site": ["a", *[""] * 14, "b", *[""] * 14]}, group="site")
    with pytest.raises(InputError, match="time is empty in 3 rows of 3"):
        grid(["", "", ""])


def test_a_group_has_to_be_a_column_of_its_own():
    with pytest.raises(InputError, match=r"data\.group names the column that tells the series apart"):
        grid(HOURS, group="subfolder")
    with pytest.raises(InputError, match="both the time and the group"):
        grid(HOURS, group="time")


def test_with_no_time_each_series_keeps_the_files_order():
    laid_out = grid({"site": list("babba")}, group="site")
    assert (laid_out.rows.tolist(), laid_out.times.tolist()) == ([1, 4, 0, 2, 3], [1, 2, 1, 2, 3])
    assert (laid_out.bounds.tolist(), laid_out.timing.steps_in_words(30)) == ([0, 2, 5], "30 rows")


GAPPY = without(HOURS, *range(3, 8), *range(12, 18))


@pytest.mark.parametrize(
    ("gaps", "bounds", "absent", "warnings"),
    [("auto", [0, 12, 24], 5, ["short gaps", "long gaps"]), ("cut", [0, 3, 7, 19], 0, []), ("ignore", [0, 19], 0, [])],
)
def test_gaps_are_filled_cut_or_ignored(gaps, bounds, absent, warnings):
    laid_out = grid(GAPPY, gaps=gaps)
    assert (laid_out.bounds.tolist(), np.count_nonzero(laid_out.rows == ABSENT)) == (bounds, absent)
    assert [finding.kind for finding in laid_out.findings if finding.is_warning] == warnings
    assert "from 2024-03-01 11:00 to 2024-03-01 18:00, in line 9 of log.csv" in str(laid_out.findings)


def test_a_mistyped_year_is_one_long_gap():
    laid_out = grid([*moments(30, seconds=1), "9024-03-10 22:00:30"])
    assert laid_out.bounds.tolist() == [0, 30, 31]
    assert "to 9024-03-10 22:00:30, in line 32 of log.csv" in findings(laid_out)["long gaps"].text


def test_the_step_is_found_though_most_steps_are_gaps():
    assert grid(np.cumsum([1, 2, 2, 3] * 10)).timing.step == 1


def test_a_jittered_clock_has_no_gaps_but_where_a_row_is_missing():
    times = 1.7e9 + 10 * np.arange(300) + np.random.RandomState(0).uniform(-1, 1, 300).round(3)
    laid_out = grid(without(times, 100))
    assert (laid_out.timing.step, np.flatnonzero(laid_out.rows == ABSENT).tolist()) == (10, [100])
    assert findings(laid_out)["span"].text.endswith("about every 10 seconds.")
    assert "uneven steps" not in findings(laid_out)


def test_an_uneven_step_is_reported():
    laid_out = grid([*HOURS[:9], HOURS[8] + timedelta(minutes=20), *HOURS[9:]])
    assert (laid_out.rows, laid_out.timing.step) == (None, 3600)
    assert "in 2 places, first from 2024-03-01 08:00 to 2024-03-01 08:20" in findings(laid_out)["uneven steps"].text


@pytest.mark.parametrize(
    ("times", "step", "following"),
    [
        (["2023-11-01", "2023-12-01", "2024-01-01"], "1 month", ["2024-02-01", "2024-03-01"]),
        (["2023-12-31", "2024-01-31", "2024-02-29"], "1 month", ["2024-03-31", "2024-04-30"]),
        (["2024-03-31", "2024-06-30", "2024-09-30"], "3 months", ["2024-12-31", "2025-03-31"]),
        (["2024-03-29", "2024-04-30", "2024-05-31", "2024-06-28"], "1 month", ["2024-07-31", "2024-08-31"]),
        (["2021-07-15", "2022-07-15", "2023-07-15"], "1 year", ["2024-07-15", "2025-07-15"]),
        (["2024-01-05", "2024-02-02", "2024-03-01"], "4 weeks", ["2024-03-29", "2024-04-26"]),
        (["2024-01-10", "2024-02-09", "2024-03-10"], "30 days", ["2024-04-09", "2024-05-09"]),
    ],
)
def test_steps_follow_the_calendar(times, step, following):
    laid_out = grid(times)
    assert (laid_out.timing.steps_in_words(), next_texts(laid_out)) == (step, following)
    assert list(findings(laid_out)) == ["span"]


def test_a_missing_month_gets_its_own_date():
    assert texts(grid(["2023-11-30", "2023-12-31", "2024-01-31", "2024-03-31"]))[3] == "2024-02-29"


def test_one_row_in_mid_month_leaves_the_step_a_month():
    laid_out = grid([*np.arange("2020-01", "2023-01", dtype="datetime64[M]").astype("datetime64[D]"), "2021-05-15"])
    assert (next_texts(laid_out), "uneven steps" in findings(laid_out)) == (["2023-01-01", "2023-02-01"], True)


def test_weekends_are_no_gaps_between_working_days_but_a_holiday_is():
    weeks = days(("2024-03-11", "2024-03-16"), ("2024-03-18", "2024-03-23"), ("2024-03-26", "2024-03-30"))
    laid_out = grid(weeks)
    assert np.array(texts(laid_out))[laid_out.rows == ABSENT].tolist() == ["2024-03-25"]
    assert (laid_out.timing.steps_in_words(5), next_texts(laid_out)) == ("5 working days", ["2024-04-01", "2024-04-02"])
    assert grid(["2024-04-05", "2024-04-08"], laid_out.timing).rows is None
    with pytest.raises(InputError, match="every 1 day, but the training data had one every 1 working day"):
        grid(days(("2024-04-01", "2024-04-20")), laid_out.timing)


@pytest.mark.parametrize(
    ("step", "count", "words"),
    [(3600, 336, "14 days"), (3600, 32, "32 hours"), (60, 90, "90 minutes"), (0.02, 75, "1.5 seconds")],
)
def test_steps_are_put_in_words(step, count, words):
    assert Timing(kind="dates", step=step).steps_in_words(count) == words


def test_new_data_needs_the_same_step_but_may_be_short():
    known = grid(HOURS).timing
    assert next_texts(grid(HOURS[:1], known), 1) == ["2024-03-01 01:00"]
    assert grid([HOURS[0], HOURS[2]], known).rows.tolist() == [0, ABSENT, 1]
    for other, words in ((moments(2, minutes=30), "30 minutes"), (moments(9, hours=2), "2 hours")):
        with pytest.raises(InputError, match=f"every {words}, but the training data had one every 1 hour"):
            grid(other, known)


SPRING, AUTUMN = local(48, "2024-03-30T12:00", minutes=30), local(48, "2024-10-26T12:00", minutes=30)


@pytest.mark.parametrize("times", [SPRING, AUTUMN], ids=["spring", "autumn"])
def test_summer_time_is_even_with_offsets_or_names_or_a_zone(times):
    named = [time.strftime("%d.%m.%Y %H:%M %Z") for time in times]
    for laid_out in (grid(times), grid(named), grid(naive(times), time_zone="europe/berlin")):
        assert (laid_out.times.tolist(), list(findings(laid_out))) == (seconds(times), ["span"])
        assert texts(laid_out)[-1] == times[-1].isoformat(" ", "minutes")
    assert texts(laid_out) == [time.isoformat(" ", "minutes") for time in times]


def test_the_repeated_hour_is_told_apart_in_each_series_however_the_file_runs():
    newest_first = grid(naive(AUTUMN)[::-1], time_zone="Europe/Berlin")
    assert newest_first.rows.tolist() == list(range(48))[::-1]
    assert grid(sorted(naive(AUTUMN)), time_zone="Europe/Berlin").times.tolist() == seconds(AUTUMN)
    two = grid({"time": np.repeat(naive(AUTUMN), 2), "site": "ab" * 48}, time_zone="Europe/Berlin", group="site")
    assert two.times.tolist() == seconds(AUTUMN) * 2


@pytest.mark.parametrize(
    ("times", "said", "zone"),
    [
        (SPRING, "skip an hour on 2024-03-31", "Europe/Berlin"),
        (AUTUMN, "have an hour twice on 2024-10-27", "Europe/Berlin"),
        (local(24, "2024-11-02T20:00", ZoneInfo("America/Denver")), "twice on 2024-11-03", "America/New_York"),
    ],
)
def test_summer_time_with_no_zone_is_recognised(times, said, zone):
    finding = findings(grid(naive(times)))["summer time"]
    assert (said in finding.text, finding.is_warning) == (True, True)
    assert finding.remedies[0].changes == {"data.time_zone": zone}
    assert list(findings(grid(naive(times), time_zone=zone))) == ["span"]


def test_a_clock_that_ignores_summer_time_is_left_alone_and_fits_no_zone():
    times = without(moments(48, "2024-03-30"), 10)
    assert "summer time" not in findings(grid(times))
    with pytest.raises(InputError, match=r"line 27 of log\.csv is a time that clocks in Europe/Berlin skipped"):
        grid(times, time_zone="Europe/Berlin")


def test_an_unclear_zone_is_refused_until_it_is_named():
    chicago = local(5, "2024-01-13", ZoneInfo("America/Chicago"))
    named = [time.strftime("%Y-%m-%d %H:%M %Z") for time in chicago]
    with pytest.raises(InputError, match=r"CST' in line 2 .* Set data\.time_zone"):
        grid(named)
    assert grid(named, time_zone="America/Chicago").times.tolist() == seconds(chicago)
    with pytest.raises(InputError, match=r"in line 4 of log\.csv has no time zone, though other times have"):
        grid([*chicago[:2], *naive(chicago[2:])])
    with pytest.raises(InputError, match=r"data\.time_zone.*Europe/Berlin"):
        Recipe().changed({"data.time_zone": "Berlin time"})


def test_days_with_offsets_are_even_though_one_has_23_hours():
    midnights = [time.replace(tzinfo=BERLIN) for time in moments(9, "2024-03-27", days=1)]
    laid_out = grid(midnights)
    assert (texts(laid_out), list(findings(laid_out))) == (days(("2024-03-27", "2024-04-05")), ["span"])
    assert next_texts(grid(midnights[-1:], laid_out.timing), 1) == ["2024-04-05"]


def test_parquet_keeps_its_zone():
    def stored(times):
        columns = {"time": pa.array(times, pa.timestamp("ms", "Europe/Berlin")), "value": range(len(times))}
        pyarrow.parquet.write_table(pa.table(columns), name := f"{len(times)}.parquet")
        return grid(Path(name))

    assert texts(stored(AUTUMN)) == [time.isoformat(" ", "minutes") for time in AUTUMN]
    assert next_texts(stored([datetime(2024, month, 1, tzinfo=BERLIN) for month in range(1, 6)]), 1) == ["2024-06-01"]


def test_new_data_is_read_in_the_training_datas_zone():
    known = grid(naive(SPRING), time_zone="Europe/Berlin").timing
    assert grid(naive(AUTUMN), known).times.tolist() == seconds(AUTUMN)


def test_the_daily_temperatures_lack_two_days():
    laid_out = grid(Path(real("series/daily-min-temperatures.csv")))
    assert np.array(texts(laid_out))[laid_out.rows == ABSENT].tolist() == ["1984-12-31", "1988-12-31"]
