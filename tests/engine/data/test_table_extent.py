"""Where a table begins and ends: its header, and the totals below it."""

import numpy as np
import pytest
from samples import finding, plants, prepared
from saving import RAW, cells, saved

from trainreel.engine.data.readers import read_source
from trainreel.engine.data.reading import Reading


def test_a_table_with_no_header_keeps_its_first_row():
    description = prepared(saved(cells()[1:]), RAW).description
    assert (description.preprocessing.inputs, description.preprocessing.target, description.rows["train"]) == (
        ("c1", "c3", "c2"),
        ("c4",),
        60,
    )


@pytest.mark.parametrize("header", [[0, 1, 2, 3], [400.5, 402, 409, "kind"]])
def test_a_header_of_numbers_is_not_taken_for_a_row(header):
    rows = [[*np.random.RandomState(row).rand(3).round(2), row % 2] for row in range(30)]
    description = prepared(saved([header, *rows]), RAW).description
    assert (description.preprocessing.target, description.rows["train"]) == ((str(header[-1]),), 30)
    assert (
        prepared("t.csv", RAW | {"data.header_row": "off", "data.inputs": "c1", "data.target": "c2"}).description.rows[
            "train"
        ]
        == 31
    )


def test_a_table_of_text_alone_has_a_header_only_if_its_first_row_does_not_recur():
    rows = [[("rain", "sun")[n % 2], ("hot", "mild", "cool")[n % 3], ("no", "yes")[n // 7]] for n in range(14)]
    for above, target in (([], "c3"), ([["sky", "heat", "play"]], "play")):
        description = prepared(saved(above + rows), RAW).description
        assert (description.preprocessing.target, description.rows["train"]) == ((target,), 14)


def test_a_header_past_the_limit_is_read_once_its_line_is_given():
    name = saved(cells(), above="a note\n" * 1500)
    assert (
        prepared(name, {"data.header_row": 1501}).description.fingerprint == prepared(plants()).description.fingerprint
    )


def test_a_category_named_like_a_total_is_no_total():
    name = saved([["grade", "x", "y"], *([("good", "average")[n % 2], n / 7, n % 3] for n in range(20))])
    assert prepared(name, RAW).description.rows["train"] == 20


@pytest.mark.parametrize("width", [2, 3, 5])
@pytest.mark.parametrize("gaps", [1, 2])
@pytest.mark.parametrize("above", [[], [["A survey"]]])
def test_first_rows_that_lack_their_numbers_are_samples_below_the_header(width, gaps, above):
    names = [*"abcd"[: width - 1], "region"]
    rows = [[*([""] if n < gaps else [n * 7 % 11 + 0.5]) * (width - 1), ["north", "south"][n % 2]] for n in range(9)]
    [shard] = read_source(saved([*above, names, *rows]), Reading()).shards
    assert [*shard.arrays] == names
    assert shard.arrays["region"].head().tolist() == [row[-1] for row in rows]
    assert np.isnan(shard.arrays["a"].head()).tolist() == [n < gaps for n in range(9)]


def test_a_header_that_does_not_name_its_index_is_no_sample_below_a_title():
    rows = [["A survey", ""], ["", "region"], *([n, ["north", "south"][n % 2]] for n in range(9))]
    [shard] = read_source(saved(rows), Reading()).shards
    assert shard.arrays["region"].head().tolist() == [row[1] for row in rows[2:]]


def test_a_last_row_about_max_is_a_sample_and_subtotals_are_pointed_out():
    rows = [[name, n * 7 % 11, n % 2] for n, name in enumerate([*["Ann", "Bo"] * 9, "Max"])]
    description = prepared(saved([["name", "x", "label"], *rows])).description
    assert (sum(description.rows.values()), "subtotals" in {each.kind for each in description.findings}) == (19, False)
    rows[5][0], rows[11][0] = "Subtotal", "Bo Total"
    description = prepared(saved([["name", "x", "label"], *rows])).description
    assert "has Subtotal and Bo Total. If such rows sum up" in finding(description, "subtotals").text


def test_new_data_keeps_a_last_row_that_looks_a_total():
    rows = [["name", "a", "b"], *([f"n{n}", 1, 2] for n in range(6))]
    for last in (["n6", 6, 12], ["Total", 5, 5]):
        name = saved([*rows, last])
        lines = [len(read_source(name, Reading(is_new_data=is_new)).shards[0].lines) for is_new in (False, True)]
        assert lines == [6, 7]
