"""What a table's columns are taken for, and what is said of their cells."""

import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from samples import finding, plants, prepared, rows_of
from saving import RAW, altered, cells, european, respelt, saved, workbook

from trainreel.cli.main import main
from trainreel.engine import InputError, train
from trainreel.engine.data.readers import read_source
from trainreel.engine.data.reading import Reading


def test_missing_categories_are_counted():
    assert "Cells that are empty or NA are in no category: soil in 15 rows." in prepared(plants()).description.warnings


def test_columns_that_cannot_help_are_left_out_and_named():
    extra = [["Sample ID", "code", "seen", "site", "remark", "Sown on"]]
    extra += [[7 * n, f"X{n}", f"{1 + n % 28:02}.03.2024", "north", f"a note on {n}", 45000 + n % 9] for n in range(60)]
    description = prepared(saved([[*more, *row] for more, row in zip(extra, cells(), strict=True)])).description
    assert description.preprocessing.inputs == ("height", "width", "soil")
    named = "Sample ID (identifiers), code (identifiers), seen (dates), site (constant), remark (free text) and Sown"
    assert any(named in warning for warning in description.warnings)


def test_dates_in_workbooks_and_parquet_are_left_out():
    days = [datetime.date(2024, 1, 1 + n % 9) for n in range(60)]
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(plants()).add_column(0, "when", pa.array(days)), "t.parquet")
    book = openpyxl.load_workbook(workbook(left=1))
    for row, value in enumerate(["when", *days], 1):
        book.active.cell(row, 1, value)
    book.save("t.xlsx")
    for name in ("t.parquet", "t.xlsx"):
        assert "when (dates)" in " ".join(prepared(name).description.warnings)


@pytest.mark.parametrize("spelling", ["Fern", "fern.", "ｆｅｒｎ"])
def test_labels_that_differ_only_in_spelling_are_pointed_out(spelling):
    assert any(
        "which count as different" in warning for warning in prepared(altered(2, 3, [spelling])).description.warnings
    )


def test_rows_with_no_target_are_left_out_and_counted():
    rows = cells()
    rows[3][3], rows[9][3] = "", "NA"
    description = prepared(saved(rows), RAW).description
    assert (description.rows["train"], description.preprocessing.classes) == (58, ("fern", "moss", "vine"))
    assert "Rows with no target are left out: 2 in all." in description.warnings


def test_a_constant_column_that_varies_later_gives_no_nan():
    rows = [[*row, "flag" if not number else 0] for number, row in enumerate(cells())]
    saved([rows[0], *([*row[:4], 5] for row in rows[1:9])], name="later.csv")
    settings = {
        "data.inputs": ["height", "flag"],
        "data.target": "kind",
        "data.test_path": "later.csv",
        "stop.max_steps": 3,
    }
    assert np.isfinite(train(saved(rows), "a.reel", settings)["test"]["loss"])


def test_a_test_file_beside_the_data_is_matched_by_column_name():
    saved(cells(), name="train.csv")
    saved([[cell.upper() for cell in cells()[0]][::-1], *(row[::-1] for row in cells()[1:9])], name="test.csv")
    data = prepared("train.csv", RAW)
    np.testing.assert_equal(rows_of(data, "test"), [part[:8] for part in rows_of(data)])
    assert prepared("train.csv", {"data.companions": False}).description.rows["test"] == 0
    saved([row[:3] for row in cells()], name="test.csv")
    assert "test.csv lies beside the data, but is not used" in " ".join(prepared("train.csv").description.warnings)


def test_thousands_or_fractions_are_put_to_the_user():
    name = saved([["x", "y"], *([f"{1 + n % 7}.{100 + n}", n % 2] for n in range(20))], ";")
    with pytest.raises(
        InputError, match=r"'1.100' in line 2 of t.csv may be a fraction or thousands. Set data.decimal"
    ):
        prepared(name)
    assert [rows_of(prepared(name, RAW | {"data.decimal": sign}))[0][0, 0] for sign in ".,"] == pytest.approx(
        [1.1, 1100]
    )


def test_a_marker_of_ones_own_is_matched_by_value():
    clean = prepared(plants()).description
    for written, marker in (("-999,0", "-999"), ("n.d.", "N.D.")):
        name = saved(respelt(lambda cell, written=written: european(cell) or written), ";")
        assert prepared(name, {"data.missing": marker}).description.preprocessing == clean.preprocessing


def test_the_class_na_is_offered_and_can_be_kept():
    name = saved([["x", "label"], *([n / 7 if n else "NA", ("EU", "NA", "AS")[n % 3]] for n in range(30))])
    [offer] = [finding for finding in prepared(name).description.findings if finding.kind == "missing words"]
    description = prepared(name, RAW | offer.remedies[0].changes).description
    assert (description.preprocessing.classes, description.rows["train"]) == (("AS", "EU", "NA"), 30)
    assert description.preprocessing.categories == {}


def test_a_unit_that_is_taken_off_is_named_and_the_like_of_one_stays_text():
    rows = [[f"${n * 450:,}", f"{n % 3 + 1}st", f"19{n % 4}0s", f"Q{n % 4}", f"0{n % 3}A", n % 2] for n in range(30)]
    data = prepared(saved([["price", "rank", "decade", "quarter", "seat", "label"], *rows]), RAW)
    assert rows_of(data)[0][:, 0].tolist() == [n * 450 for n in range(30)]
    assert [*data.description.preprocessing.categories] == ["rank", "decade", "quarter", "seat"]
    notes = [finding.text for finding in data.description.findings if finding.kind == "unit"]
    assert notes == ["price of t.csv is read as numbers, without the $ that every cell has."]


def test_a_test_split_or_new_data_in_another_unit_is_refused(capsys):
    for name, unit in (("a.csv", "kg"), ("b.csv", "lb")):
        saved([["mass", "label"], *([f"{n} {unit}", n % 2] for n in range(5, 30))], name=name)
    with pytest.raises(InputError, match=r"mass is in lb in b.csv, but in kg in a.csv"):
        prepared("a.csv", {"data.test_path": "b.csv"})
    train("a.csv", "a.reel", {"stop.max_steps": 1})
    assert main(["predict", "a.reel", "a.csv", "--out", "same.csv"]) == 0
    assert main(["predict", "a.reel", "b.csv", "--out", "other.csv"]) == 2
    assert "mass is in lb in b.csv, but in kg in training" in capsys.readouterr().err
    assert not Path("other.csv").exists()


def test_new_data_is_told_of_its_empty_categories(capsys):
    train(plants(), "a.reel", {"stop.max_steps": 1})
    saved([["height", "width", "soil"], [1.5, 2, ""], [2.5, 1, "clay"], [3, 1, ""]])
    assert main(["predict", "a.reel", "t.csv", "--out", "out.csv"]) == 0
    assert "in no category: soil in 2 of 3 rows." in "".join(capsys.readouterr())


def test_formulas_that_were_never_worked_out_are_named_as_the_cause():
    book = openpyxl.Workbook()
    for row in [["x", "double", "label"], *([n * 7 % 11, f"=2*A{n}", n % 2] for n in range(2, 30))]:
        book.active.append(row)
    book.save("t.xlsx")
    assert "no values in double. If there are formulas" in finding(prepared("t.xlsx").description, "formulas").text


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y %H:%M", "%b %d, %Y", "%Y-%m-%dT%H:%M:%SZ"])
def test_dates_in_any_spelling_order_the_rows(spelling):
    days = [datetime.datetime(2023, 12, 1) + datetime.timedelta(n) for n in range(70)]
    name = saved([["when", "x"], *([day.strftime(spelling), n] for n, day in enumerate(days))])
    times = read_source(name, Reading()).shards[0].arrays["when"].column.times()
    assert np.diff(times).tolist() == [86_400] * 69
