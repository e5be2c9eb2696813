import csv
import datetime
from pathlib import Path
from random import Random

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from samples import finding, plants, prepared, rows_of
from saving import RAW, cells, european, respelt, saved, workbook

from trainreel.cli.main import main
from trainreel.engine import InputError, train
from trainreel.engine.data.readers import read_source
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.tables import blocks, delimited


def parquet():
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(plants()), "t.parquet")
    return "t.parquet"


def column_sum(column):
    return round(sum(float(row[column] or 0) for row in cells()[1:]), 2)


FACTS = [["Site report", "", "", ""], ["Latitude:", "", "39.7", ""], ["Tilt", "", "20", ""], ["Kind:", "", "fixed", ""]]
LEGEND = "\nheight: from the ground\nsoil: as found (0 = dry, 1 = wet)\n\nMade by a logger, 2025\n"
FORMS = {
    "semicolons and decimal commas": lambda: saved(respelt(european), ";", encoding="cp1252"),
    "quoted decimal commas": lambda: saved(respelt(european)),
    "thousands": lambda: saved(respelt(lambda cell: cell and f"{float(cell):,}")),
    "Excel's unicode text": lambda: saved(cells(), "\t", "t.txt", "utf-16"),
    "a byte order mark and sep=": lambda: saved(cells(), "|", encoding="utf-8-sig", above="sep=|\r\n"),
    "all quoted": lambda: saved(cells(), quoting=csv.QUOTE_ALL),
    "spaces after commas": lambda: saved([[f" {cell} " for cell in row] for row in cells()]),
    "aligned columns": lambda: saved([[f"{cell or 'NA':>9}" for cell in row] for row in cells()], "\t", "t.dat"),
    "spaces": lambda: saved([[cell or "NA" for cell in row] for row in cells()], " ", "t.dat"),
    "prose above": lambda: saved(cells(), above='Survey, 2024\n"Wet" year; 3 sites, 2 visits, and rain\n,,,\n\n'),
    "a padded title": lambda: saved([["Survey", "", 2024, ""], [""] * 4, *cells()]),
    "units under the header": lambda: saved([cells()[0], ["mm", "-", "mm", "-"], *cells()[1:]]),
    "units with gaps": lambda: saved([cells()[0], ["[mm]", "", "[cm]", ""], *cells()[1:]]),
    "one unit, below a title": lambda: saved([["Survey"], cells()[0], ["mm", "", "", ""], *cells()[1:]]),
    "an average and a spread": lambda: saved([*cells(), [5, "Average", 2, ""], [2.3, "Std Dev", 1, ""]]),
    "the least and the most": lambda: saved([*cells(), [""] * 4, [1, "Min", 2, "fern"], [9, "Max", 8, "vine"]]),
    "dashes under the header": lambda: saved([cells()[0], ["-", "", "-", ""], *cells()[1:]]),
    "empty rows and columns": lambda: saved(
        [["", *row[:2], "", *row[2:], ""] for filled in cells() for row in (filled, [""] * 4)]
    ),
    "a note and a total": lambda: saved([*cells(), ["Total", "", "12.5", ""]], below=""),
    "sums with no label": lambda: saved([*cells(), [], [column_sum(0), "", column_sum(2), ""]]),
    "a footer": lambda: saved(cells(), below="\nSource: the garden\n"),
    "a repeated header": lambda: saved([*cells()[:30], cells()[0], *cells()[30:]]),
    "missing markers": lambda: saved(respelt(lambda cell: cell or "#N/A")),
    "an index column": lambda: saved([[number - 1 if number else "", *row] for number, row in enumerate(cells())]),
    "R's row names": lambda: saved([cells()[0], *([number, *row] for number, row in enumerate(cells()[1:], 1))]),
    "a workbook": workbook,
    "a workbook with a title and a margin": lambda: workbook([["Survey"], []], left=2, first_sheet=[]),
    "a workbook with a cover sheet": lambda: workbook(first_sheet=[["Survey"], ["by the gardeners"]]),
    "parquet": parquet,
    "padded facts above": lambda: saved([*FACTS, [""] * 4, *cells()]),
    "padded facts right above": lambda: saved([*FACTS, *cells()]),
    "facts above, and units": lambda: saved([*FACTS, cells()[0], ["mm", "kind", "cm", "name"], *cells()[1:]]),
    "a table of one row above": lambda: saved([["lat", "site", "lon", "by"], [3.5, "north", 7.5, "us"], *cells()]),
    "a workbook with facts above": lambda: workbook([["Site"], ["Latitude:", "N", 39.7], ["Tilt:", "S", 20], []]),
    "a legend below": lambda: saved(cells(), below=LEGEND),
    "a long legend below semicolons": lambda: saved(respelt(european), ";", below=8 * LEGEND),
    "a padded legend below": lambda: saved([*cells(), [""] * 4, ["Key", "", "", ""], ["width", "across", "", ""]]),
    "a source right below": lambda: saved(cells(), below="Source: the garden, north end\n"),
    "two rows of totals": lambda: saved([*cells(), ["Total", "", "12.5", ""], ["Mean", "", "0.2", ""]]),
    "comments": lambda: saved([["# a", " b"], *cells()[:9], ["# moved", " at noon"], *cells()[9:]]),
    "old Mac line ends": lambda: saved(cells(), lineterminator="\r"),
    "doubled line ends": lambda: saved(cells(), lineterminator="\r\r\n"),
    "decomposed letters": lambda: saved([[cell.replace("ö", "o\u0308") for cell in row] for row in cells()]),
    "UTF-16 with no mark": lambda: saved(cells(), encoding="utf-16-le"),
    "a currency sign": lambda: saved(respelt(lambda cell: cell and f"${float(cell):,}".replace("$-", "-$"))),
    "losses in brackets": lambda: saved(respelt(lambda cell: f"(£{cell[1:]})" if "-" in cell else cell and f"£{cell}")),
    "euros": lambda: saved(respelt(lambda cell: cell and f"{european(cell)} €"), ";", encoding="cp1252"),
    "per cent": lambda: saved(respelt(lambda cell: cell and f"{cell}%")),
    "a unit": lambda: saved(respelt(lambda cell: cell and f"{cell} km/h")),
}


@pytest.fixture(params=["whole", "in blocks"])
def reading(request, monkeypatch):
    """A small file is all tail, which pyarrow is not given, unless blocks and footers are made smaller."""
    if request.param == "in blocks":
        monkeypatch.setattr(blocks, "BLOCK_BYTES", 150)
        monkeypatch.setattr(blocks, "FOOTER_ROWS", 21)


@pytest.mark.parametrize("form", FORMS)
def test_a_table_as_people_save_it_reads_like_the_clean_one(form, reading):
    clean, other = prepared(plants()).description, prepared(FORMS[form]()).description
    assert (other.preprocessing, other.rows, other.fingerprint) == (clean.preprocessing, clean.rows, clean.fingerprint)


def test_the_clean_table_gives_the_right_values():
    data, rows = prepared(plants(), RAW), cells()[1:]
    inputs, target = rows_of(data)
    widths = [float(row[2] or "nan") for row in rows]
    assert data.description.preprocessing.inputs == ("height", "width", "soil")
    assert inputs[:, 0] == pytest.approx([float(row[0]) for row in rows])
    assert inputs[:, 1] == pytest.approx(np.nan_to_num(widths, nan=np.nanmean(widths)))
    assert inputs[:4, 2:].tolist() == [[1, 0, 0], [0, 0, 1], [0, 1, 0], [0, 0, 0]]
    assert [data.description.preprocessing.classes[code] for code in target] == [row[3] for row in rows]
    assert rows_of(prepared(plants()))[0][:, 2:].max() == 1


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


def test_a_windows_file_with_a_euro_sign_keeps_its_letters():
    rows = [[f"9,{n}3", f"8.184,{n}0 €", ("böse", "grün")[n % 2]] for n in range(9)]
    name = saved([["Größe", "Preis", "Klasse"], *rows], ";", encoding="cp1252")
    assert prepared(name, {"data.inputs": "Größe"}).description.preprocessing.classes == ("böse", "grün")


def test_missing_categories_are_counted():
    assert "Empty or NA, and so in no category: soil in 15 rows." in prepared(plants()).description.warnings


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


def test_a_large_table_is_read_again_when_it_or_its_settings_change():
    assert prepared(plants(rows=60_000), RAW).description.rows["train"] == 60_000
    assert Path("plants.csv").stat().st_size > 2**20
    assert prepared("plants.csv", RAW | {"data.header_row": 2}).description.rows["train"] == 59_999
    assert prepared(plants(rows=60_001), RAW).description.rows["train"] == 60_001


def test_another_sheet_can_be_chosen():
    name = workbook(first_sheet=[["a", "b"], *([n * n, n / 8] for n in range(20))])
    assert "It could also be plants. To read plants, set data.sheet=plants." in prepared(name).description.warnings[0]
    assert [prepared(name, {"data.sheet": sheet}).description.preprocessing.target for sheet in ("Plants", "2")] == [
        ("kind",)
    ] * 2


def test_thousands_or_fractions_are_put_to_the_user():
    name = saved([["x", "y"], *([f"{1 + n % 7}.{100 + n}", n % 2] for n in range(20))], ";")
    with pytest.raises(
        InputError, match=r"'1.100' in line 2 of t.csv may be a fraction or thousands. Set data.decimal"
    ):
        prepared(name)
    assert [rows_of(prepared(name, RAW | {"data.decimal": sign}))[0][0, 0] for sign in ".,"] == pytest.approx(
        [1.1, 1100]
    )


def altered(line, column, text):
    rows = cells()
    rows[line - 1][column : column + 1] = text
    return saved(rows)


@pytest.mark.parametrize(
    ("source", "settings", "words"),
    [
        (lambda: altered(9, 0, ["n.d."]), {}, "Column height: 'n.d.' in line 9 of t.csv is not a plain number"),
        (lambda: altered(2, 0, ["n.d."]), {}, "'n.d.' in line 2"),
        (lambda: saved([["ND", *row[1:]] if n % 3 else row for n, row in enumerate(cells())]), {}, "'ND' in line 2"),
        (lambda: altered(9, 2, ["0,5"]), {}, "'0,5' in line 9"),
        (lambda: altered(9, 2, ["0", "5"]), {}, "Line 9 of t.csv has 5 cells, but the table has 4"),
        (lambda: altered(9, 2, []), {}, "Line 9 of t.csv has 3 cells"),
        (lambda: saved(cells(), below='1,"clay,2,fern\n1,clay,2,fern\n'), {}, "Line 62 of t.csv has a stray quote"),
        (
            lambda: saved(respelt(lambda cell: cell and f"{cell} {'cm' if '1' in cell else 'mm'}")),
            {},
            "is not a plain number",
        ),
        (lambda: saved(cells(), below="1000.5,clay\n"), {}, "Line 62 of t.csv has 2 cells"),
        (lambda: altered(61, 0, ["n.d."]), {}, "'n.d.' in line 61"),
        (lambda: saved(cells(), above="a note\n" * 1001), {}, "no header within its first 1,000 rows"),
        (lambda: saved(cells(), ";", above="a note\n" * 1001), {}, "no header within its first 1,000 rows"),
        (lambda: saved(cells() * 9, above="note 7 on the data\n" * 1001), {}, "no header within its first 1,000 rows"),
        (lambda: workbook([["a note"]] * 1001), {}, "no header within its first 1,000 rows"),
        (lambda: saved(cells(), encoding="cp1252"), {"data.encoding": "utf-8"}, "not text in utf-8"),
        (lambda: saved(cells()[:1]), {}, "no rows under its header"),
        (plants, {"data.target": "knid"}, "no column knid. Did you mean kind"),
        (plants, {"data.task": "regression"}, "holds text"),
        (workbook, {"data.sheet": "other"}, "no sheet other"),
        (lambda: saved(cells(), name="t.parquet"), {}, "cannot be read as Parquet"),
    ],
)
def test_a_table_that_would_be_misread_is_refused_with_its_line(source, settings, words, reading):
    with pytest.raises(InputError, match=words):
        prepared(source(), settings)


def test_a_marker_of_ones_own_is_matched_by_value():
    clean = prepared(plants()).description
    for written, marker in (("-999,0", "-999"), ("n.d.", "N.D.")):
        name = saved(respelt(lambda cell, written=written: european(cell) or written), ";")
        assert prepared(name, {"data.missing": marker}).description.preprocessing == clean.preprocessing


def test_a_header_past_the_limit_is_read_once_its_line_is_given():
    name = saved(cells(), above="a note\n" * 1500)
    assert (
        prepared(name, {"data.header_row": 1501}).description.fingerprint == prepared(plants()).description.fingerprint
    )


def test_a_category_named_like_a_total_is_no_total():
    name = saved([["grade", "x", "y"], *([("good", "average")[n % 2], n / 7, n % 3] for n in range(20))])
    assert prepared(name, RAW).description.rows["train"] == 20


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
@pytest.mark.parametrize("name", ["T (°C)", "µg/m³", "Länge", "Prix €"])
def test_a_few_accents_above_numbers_are_read_rightly(name, encoding):
    description = prepared(
        saved([[name, "label"], *([n / 7, n % 2] for n in range(40))], encoding=encoding)
    ).description
    assert (description.preprocessing.inputs, description.warnings) == ((name,), [])


def test_another_script_is_warned_of_and_read_once_its_encoding_is_named():
    name = saved([["x", "label"], *([n / 7, ("кот", "собака")[n % 2]] for n in range(40))], encoding="cp1251")
    [warning] = prepared(name).description.warnings
    assert "words such as êîò. To change that, set data.encoding" in warning
    assert prepared(name, {"data.encoding": "cp1251"}).description.preprocessing.classes == ("кот", "собака")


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


def test_new_data_is_told_of_its_empty_categories(capsys):
    train(plants(), "a.reel", {"stop.max_steps": 1})
    saved([["height", "width", "soil"], [1.5, 2, ""], [2.5, 1, "clay"], [3, 1, ""]])
    assert main(["predict", "a.reel", "t.csv", "--out", "out.csv"]) == 0
    assert "in no category: soil in 2 of 3 rows." in "".join(capsys.readouterr())


def test_a_last_row_about_max_is_a_sample_and_subtotals_are_pointed_out():
    rows = [[name, n * 7 % 11, n % 2] for n, name in enumerate([*["Ann", "Bo"] * 9, "Max"])]
    description = prepared(saved([["name", "x", "label"], *rows])).description
    assert (sum(description.rows.values()), "subtotals" in {each.kind for each in description.findings}) == (19, False)
    rows[5][0], rows[11][0] = "Subtotal", "Bo Total"
    description = prepared(saved([["name", "x", "label"], *rows])).description
    assert "has Subtotal and Bo Total. If such rows sum up" in finding(description, "subtotals").text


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


@pytest.mark.parametrize("seed", range(30))
def test_blocks_give_what_reading_row_by_row_gives(seed, monkeypatch):
    random = Random(seed)
    usual = ["1.5", "2", "-3e2", "0.25", "7", "1.234"]
    rare = ["", "NA", " 4 ", "007", "1,5", "1,234", "x", 'a "b"', "two\nlines", "inf", "-", "0"]
    kinds = [random.choice([usual, usual, ["1", "2", "30"], ["0,5", "1,234"], ["a", "b c"]]) for _ in range(4)]
    rows = [[random.choice(rare if random.random() < 0.01 else kind) for kind in kinds] for _ in range(200)]
    for odd in random.sample(
        [[], [""] * 4, ["a note"], list("pqrs"), ["a long note in the first cell", "", "", ""]], 2
    ):
        rows.insert(random.randrange(20, 180), odd)
    name = saved(
        [list("pqrs"), *rows], random.choice(",;\t"), quoting=random.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    )

    def read():
        source = read_source(name, Reading())
        [shard] = source.shards
        found = [list(shard.lines), shard.skipped_lines, source.findings]
        for array in shard.arrays.values():
            found.append(array.column.written().array().head().tolist())
            try:
                found.append(array.head().tolist())
            except InputError as error:
                found.append(str(error))
        return found

    with monkeypatch.context() as patch:
        patch.setattr(delimited, "plain_numbers", lambda cells: None)
        expected = read()
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 200)
    monkeypatch.setattr(blocks, "FOOTER_ROWS", 5)
    monkeypatch.setattr(delimited, "_KEPT_BYTES", 0)
    np.testing.assert_equal(read(), expected)


def test_each_row_knows_its_line_and_empty_lines_are_named(reading):
    rows = [["x", "note"], *([n, "two\nlines" if n == 50 else "one"] for n in range(60))]
    rows[3:3], rows[9:9] = [[]], [["", ""]]
    [shard] = read_source(saved(rows), Reading()).shards
    assert (list(shard.lines), shard.skipped_lines) == ([n for n in range(2, 65) if n not in (4, 10, 55)], [4, 10])


def test_new_data_keeps_a_last_row_that_looks_a_total():
    rows = [["name", "a", "b"], *([f"n{n}", 1, 2] for n in range(6))]
    for last in (["n6", 6, 12], ["Total", 5, 5]):
        name = saved([*rows, last])
        lines = [len(read_source(name, Reading(is_new_data=is_new)).shards[0].lines) for is_new in (False, True)]
        assert lines == [6, 7]
