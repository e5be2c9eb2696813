"""A table as people save it reads like the clean one, or is refused."""

import csv
from pathlib import Path
from random import Random

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest
from samples import plants, prepared, rows_of
from saving import RAW, altered, cells, european, respelt, saved, workbook

from trainreel.engine import InputError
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


def test_a_windows_file_with_a_euro_sign_keeps_its_letters():
    rows = [[f"9,{n}3", f"8.184,{n}0 €", ("böse", "grün")[n % 2]] for n in range(9)]
    name = saved([["Größe", "Preis", "Klasse"], *rows], ";", encoding="cp1252")
    assert prepared(name, {"data.inputs": "Größe"}).description.preprocessing.classes == ("böse", "grün")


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
