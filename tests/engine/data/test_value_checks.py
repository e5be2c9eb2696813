"""Leaks, time order, lacking classes, missing-value codes, outliers, shifted splits and unseen categories."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from samples import hdf5, image, npz, prepared

from trainreel.cli.main import main

RANDOM = np.random.RandomState(0)
ROWS = 300
A, B, NOISE = RANDOM.randn(3, ROWS).round(3)
LEVEL = RANDOM.uniform(0, 10, ROWS).round(2)
AMOUNT = (A + LEVEL + NOISE).round(3)
CLASS = (A + NOISE > 0).astype(int)
WAVE = (3 * np.sin(np.arange(ROWS) / 9) + NOISE).round(3)
HOURS = np.datetime64("2025-01-01T00:00:00") + np.arange(ROWS) * np.timedelta64(1, "h")
SHUFFLE = RANDOM.permutation(ROWS)
STREAMED = {"data.memory_mb": 0.05}
CHECKS = {"leak", "time order", "lacking class", "missing code", "outlier", "out of range", "unseen category"}
CHECKS |= {"row numbers"}


def table(name="t.csv", **columns):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return name


def changed(values, rows, value):
    values = values.copy()
    values[rows] = value
    return values


def warnings(path, settings=None):
    findings = prepared(path, settings).description.findings
    return [finding for finding in findings if finding.kind in CHECKS and finding.is_warning]


def cured(path, kind, settings=None):
    """Return the one warning, and the data once its remedy has left none."""
    [finding] = warnings(path, settings)
    assert finding.kind == kind
    after = (settings or {}) | finding.remedies[0].changes
    assert warnings(path, after) == []
    return finding, prepared(path, after)


@pytest.mark.parametrize(
    ("leak", "target"),
    [
        (np.where(CLASS, "yes", "no"), CLASS),
        (changed(np.where(CLASS, "yes", "no"), [3, 4], "yes"), CLASS),
        (np.array([f"ward {2 * (row % 9) + label}" for row, label in enumerate(CLASS)]), CLASS),
        (2 * (np.arange(ROWS) % 9) + CLASS, CLASS),
        ((A + NOISE).round(3), CLASS),
        (np.where(CLASS, LEVEL.astype(str), ""), CLASS),
        (AMOUNT, AMOUNT),
        ((32 - 1.8 * AMOUNT).round(1), AMOUNT),
        (np.exp(AMOUNT / 4), AMOUNT),
        (np.array(list("abcdef"))[np.arange(ROWS) % 6], np.arange(ROWS) % 6 * 1.5),
    ],
)
def test_an_input_that_alone_gives_the_target_is_named_and_can_be_left_out(leak, target):
    finding, data = cured(table(a=A, b=B, told=leak, target=target), "leak")
    assert finding.text.startswith("told alone gives the target")
    assert data.description.preprocessing.inputs == ("a", "b")


def test_another_numbered_target_does_not_become_an_input_unnoticed():
    path = table(a=A, b=B, Y1=AMOUNT, Y2=LEVEL)
    finding, data = cured(path, "leak", {"data.target": "Y1"})
    assert (finding.text[:48], finding.flatters) == ("Y2 is an input, but is named like the target Y1.", True)
    assert data.description.preprocessing.inputs == ("a", "b")
    assert warnings(path) == warnings(path, {"data.target": "a"}) == []
    assert warnings(path, {"data.target": "Y1", "data.inputs": ["a", "Y2"]}) == []
    assert warnings(path, {"data.target": "Y1", "data.horizon": 1}) == []


@pytest.mark.parametrize(("settings", "left"), [({}, ("a",)), ({"data.horizon": 1}, ("target", "a"))])
def test_row_numbers_of_a_later_part_do_not_become_an_input_unnoticed(settings, left):
    later = 31_825 + np.arange(ROWS)
    finding, data = cured(table(No=later, a=A, target=AMOUNT), "row numbers", settings)
    assert finding.text.startswith("No is an input, but goes up by one with each row")
    assert data.description.preprocessing.inputs == left


def test_a_lone_input_or_one_with_a_gap_is_not_taken_for_row_numbers():
    rising = 400 + np.arange(ROWS)
    assert warnings(table(nm=rising, target=AMOUNT)) == []
    assert warnings(table(nm=changed(rising, -1, 705), a=A, target=AMOUNT)) == []


def test_a_leak_in_streamed_arrays_is_named_by_its_column():
    x = RANDOM.randn(30_000, 3)
    [finding] = warnings(hdf5(x=x, y=1000 * x[:, 1]), STREAMED)
    assert (finding.text.startswith("column 2 of x alone"), finding.remedies) == (True, ())


@pytest.mark.parametrize(
    "columns",
    [
        {"a": A, "b": B, "target": (3 * A + 0.1 * NOISE).round(3)},
        {"a": A, "b": B, "target": (A + 0.15 * NOISE > 0).astype(int)},
        {"a": A[:20], "b": B[:20], "target": (A[:20] > 0).astype(int)},
        {"a": A, "target": 2 * A},
        {"a": A, "flag": (B > 2.2).astype(int), "target": np.sort(CLASS)},
        {"a": A, "b": np.where(B > 1, LEVEL, 0), "target": np.where(B > 1, AMOUNT, 0)},
        {"a": np.exp(1.5 * A), "b": (B > 1) * np.exp(NOISE + 5).round(), "target": np.exp(AMOUNT / 3)},
        {"dose": 10 ** (np.arange(ROWS) % 4), "vote": np.arange(ROWS) % 5 - 1, "target": AMOUNT},
        {"a": A, "price": changed(100 * LEVEL + 300, [1, 2, 3], 999), "target": AMOUNT},
        {"a": A, "pixel": changed(np.zeros(ROWS), range(8), [1, 1, 2, 9, 255, 255, 255, 255]), "target": CLASS},
        {"a": A, "b": LEVEL + 1000 * (B > 0.8), "target": AMOUNT},
        {"when": HOURS, "a": A, "target": AMOUNT},
        {"time": LEVEL, "a": A, "target": AMOUNT},
        {"year": 2020 + np.arange(ROWS) // 100, "a": A, "target": np.arange(ROWS) // 70 % 2},
    ],
)
def test_what_is_merely_good_small_skewed_or_dated_raises_no_warning(columns):
    assert warnings(table(**columns)) == []


@pytest.mark.parametrize(
    ("times", "target"),
    [
        ({"when": HOURS}, WAVE),
        ({"when": HOURS}, np.where(np.sin(np.arange(ROWS) / 3) > 0, "up", "down")),
        ({"Time (s)": 0.5 * np.arange(ROWS)}, WAVE),
        ({"stamp": 1_760_000_000 + 60 * np.arange(ROWS)}, WAVE),
        ({"day": 1 + np.arange(ROWS) // 24, "hour": np.arange(ROWS) % 24}, WAVE),
        ({"when": HOURS[:100].repeat(3)}, np.stack([WAVE[:100], -WAVE[100:200], WAVE[200:]], axis=1).ravel()),
    ],
)
def test_like_neighbours_in_time_can_be_split_in_order(times, target):
    _, data = cured(table(**times, a=A, b=B, target=target), "time order")
    assert data.splits["validation"].assignment.tolist() == [1] * 270 + [2] * 30


@pytest.mark.parametrize(
    ("when", "target"), [(HOURS[SHUFFLE], WAVE[SHUFFLE]), (np.tile(HOURS[:100], 3), WAVE), (HOURS[::-1], WAVE)]
)
def test_a_series_that_is_not_in_order_has_to_be_sorted_first(when, target):
    [finding] = warnings(table(when=when, a=A, target=target))
    assert ("Sort the rows by when" in finding.text, finding.remedies) == (True, ())


def test_an_ordered_split_of_rows_that_run_backwards_is_warned_of_unless_they_only_count_down():
    ordered = {"data.split": "ordered"}
    [finding] = warnings(table(when=HOURS[::-1], a=A, target=B), ordered)
    assert "run backwards in when, so the model trains on later rows" in finding.text
    assert warnings(table(days=np.arange(ROWS)[::-1], when=HOURS, a=A, target=B), ordered) == []


def test_arrays_with_a_time_are_checked_for_order_too():
    cured(npz(x=np.stack([A, B], axis=1), y=WAVE, time=np.arange(ROWS)), "time order")


def test_a_split_that_lacks_a_class_can_be_stratified():
    path = table(a=A, label=np.sort(np.where(CLASS, "b", "a")))
    finding, data = cured(path, "lacking class", {"data.split": "ordered"})
    assert "validation split has only the class b" in finding.text
    assert min(data.description.class_rows["validation"]) > 10


def test_a_test_split_may_lack_a_rare_class_but_not_a_common_one():
    x, y = A[:, None], changed(np.arange(ROWS) % 3, [0, 1, 2], 3)
    assert warnings(npz(x=x, y=y, x_test=B[:30, None], y_test=np.arange(30) % 3)) == []
    [finding] = warnings(npz(x=x, y=y, x_test=B[:30, None], y_test=np.arange(30) % 2))
    assert "test split has no row of class 2" in finding.text


@pytest.mark.parametrize(
    ("values", "code"),
    [
        (LEVEL, -200),
        (A, 888),
        (1000 + LEVEL, 0),
        (20 + 150 * LEVEL, -200),
        (np.arange(ROWS) % 5 + 1, 99),
        (LEVEL, 6999.9),
    ],
)
def test_a_repeated_value_far_from_the_rest_becomes_missing_in_that_column_only(values, code):
    path = table(m=changed(values * 1.0, slice(5, 35), code), other=code + (4 * B).round(), target=NOISE)
    finding, data = cured(path, "missing code")
    assert f"{code} in m looks" in finding.text
    assert "30 times, first in line 7 of t.csv" in finding.text
    means = np.delete(values, slice(5, 35)).mean(), code
    assert data.description.preprocessing.input_scaling.offset == pytest.approx(means, rel=0.03, abs=1)
    assert "Missing inputs are filled with the training mean: 30 in all." in data.description.warnings


def test_a_code_in_the_target_is_added_to_what_is_already_missing():
    path = table(m=changed(LEVEL, slice(9), -7), a=A, target=changed(AMOUNT, slice(20, 40), -200))
    _, data = cured(path, "missing code", {"data.missing": [-7]})
    assert sum(data.description.rows.values()) == ROWS - 20
    assert "Missing inputs are filled with the training mean: 9 in all." in data.description.warnings


def test_a_code_among_numbered_classes_is_flagged():
    _, data = cured(table(a=A, b=B, target=changed(CLASS, slice(9), -200)), "missing code")
    assert data.description.preprocessing.classes == ("0", "1")


def test_two_codes_and_an_outlier_in_one_column_are_told_apart():
    values = changed(changed(changed(LEVEL, slice(9), -200), slice(9, 15), 777), 50, 1e7)
    found = [finding.text.split(" looks")[0][:21] for finding in warnings(table(m=values, a=A, target=NOISE))]
    assert found == ["-200 in m", "777 in m", "m has 10000000 in lin"]


def test_a_code_in_a_signal_is_found_in_the_test_split_too():
    x = RANDOM.randn(80, 2, 100).astype(np.float32)
    x[70, 1, 5:9] = -77.7
    finding, _ = cured(npz(x_train=x[:60], y_train=CLASS[:60], x_test=x[60:], y_test=CLASS[60:80]), "missing code")
    assert "-77.7 in x_train" in finding.text


def test_a_code_has_no_button_where_the_same_array_needs_that_value():
    x = np.stack([changed(1000 + LEVEL, slice(9), 0), B.round()], axis=1)
    [finding] = warnings(npz(x=x, y=NOISE))
    assert (finding.kind, finding.remedies) == ("missing code", ())


@pytest.mark.parametrize("column", ["m", "target"])
def test_an_outlier_is_named_with_its_line(column):
    columns = {"a": A, "m": LEVEL, "target": AMOUNT}
    finding, _ = cured(table(**columns | {column: changed(columns[column], 5, 1e7)}), "outlier")
    assert f"{column} has 10000000 in line 7 of t.csv" in finding.text


def test_an_outlier_that_the_sample_misses_is_found_but_a_long_tail_is_none():
    x = np.stack([1e6 / RANDOM.permutation(np.arange(1, 200_001)) for _ in range(4)], axis=1).astype(np.float32)
    settings, y = {"data.memory_mb": 0.5}, np.arange(len(x)) % 2
    assert warnings(hdf5(x=x, y=y), settings) == []
    x[123_456, 2] = -1e9
    [finding] = warnings(hdf5("other.h5", x=x, y=y), settings)
    assert "column 3 of x has -1000000000 in row 123,457 of other.h5" in finding.text


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_a_test_split_in_other_units_is_named_by_column(factor):
    table("train.csv", a=A[:200], mass=LEVEL[:200], target=AMOUNT[:200])
    table("test.csv", a=A[200:], mass=factor * LEVEL[200:], target=factor * AMOUNT[200:])
    inputs, target = warnings("train.csv")
    assert inputs.text.startswith("The test split has values far outside")
    assert (": mass (" in inputs.text, " a (" in inputs.text, ": target (" in target.text) == (True, False, True)


@pytest.mark.parametrize(("train", "test", "count"), [(255, 255, 0), (255, 1, 1), (1, 255, 1)])
def test_test_images_on_another_scale_are_pointed_out(train, test, count):
    x = RANDOM.rand(60, 8, 8) * (RANDOM.rand(60, 8, 8) < 0.15)
    found = warnings(npz(x=train * x[:40], y=CLASS[:40], x_test=test * x[40:], y_test=CLASS[40:60]))
    assert [finding.kind for finding in found] == ["out of range"] * count


def test_a_black_frame_in_image_files_is_no_code():
    for number in range(8):
        image(f"p/{number % 2}/{number}.png", np.pad(RANDOM.randint(240, 256, (6, 6)), 1).astype(np.uint8))
    assert warnings("p") == []


def test_unseen_categories_are_counted_in_each_split():
    soil = changed(np.array(["clay", "sand"] * 100), slice(-6, None), "loam")
    table("train.csv", a=A[:200], soil=soil, target=NOISE[:200])
    table("test.csv", a=B[:5], soil=["clay", "peat", "", "peat", "silt"], target=NOISE[:5])
    validation, test = (finding.text for finding in warnings("train.csv", {"data.split": "ordered"}))
    assert "soil has loam, which training never saw, in 6 rows of the validation split" in validation
    assert "soil has peat and silt, which training never saw, in 3 rows of the test split" in test


def test_inspect_counts_each_splits_classes_and_lists_what_is_no_warning(capsys):
    soil = changed(np.array(["clay", "sand"] * 20), -1, "loam")
    arguments = ["inspect", table(a=A[:40], soil=soil, label=["p", "p", "p", "q"] * 10), "--set", "data.split=ordered"]
    assert main(arguments) == 0
    text = capsys.readouterr().out
    assert "Train        p (27) and q (9)\nValidation   p (3) and q (1)\n" in text
    assert "Note         soil has loam" in text
    assert main([*arguments, "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    counts = {"train": {"p": 27, "q": 9}, "validation": {"p": 3, "q": 1}, "test": {"p": 0, "q": 0}}
    assert (document["class_counts"], document["warnings"]) == (counts, [])
