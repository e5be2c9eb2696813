"""Tables that are not plain delimited text."""

import bz2
import gzip
import json
import lzma
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet
import pytest
from samples import plants, prepared, rows_of
from saving import RAW, cells, respelt, saved, workbook

from trainreel.engine import InputError, predict, train
from trainreel.engine.data.tables import file as table_file


def written(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def zipped(name, **members):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return name


def typed_rows():
    return respelt(lambda cell: float(cell) if cell else None)


def records():
    header, *rows = typed_rows()
    return [dict(zip(header, row, strict=True)) for row in rows]


def by_column():
    return {name: values for name, *values in zip(*typed_rows(), strict=True)}


def json_lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def arrow(write, name):
    write(pyarrow.csv.read_csv(plants()), name)
    return name


def write_stream(table, name):
    with pa.ipc.new_stream(name, table.schema) as writer:
        writer.write_table(table.set_column(1, "soil", table["soil"]), max_chunksize=7)


def arff(row):
    header = "% Plants\n@RELATION 'the garden'\n\n@attribute 'height' REAL\n@ATTRIBUTE soil {clay, 'sand', \"löss\"}\n"
    header += "@attribute width\tnumeric\n@attribute kind{fern,moss,vine} % the class\n@data\n"
    return written("t.arff", header + "".join(f"{row([cell or '?' for cell in each])}\n" for each in cells()[1:]))


def orange(*header):
    return saved([*header, *cells()[1:]], "\t", "t.tab")


FORMATS = {
    "gzip": lambda: written("t.csv.gz", gzip.compress(plants().read_bytes())),
    "bzip2": lambda: written("t.CSV.bz2", bz2.compress(plants().read_bytes())),
    "xz with no inner suffix": lambda: written("t.xz", lzma.compress(plants().read_bytes())),
    "zip": lambda: zipped("t.zip", **{"d/t.csv": plants().read_bytes(), "__MACOSX/._t.csv": "", "README.txt": "Hi"}),
    "a zipped workbook": lambda: zipped("t.zip", **{"t.xlsx": Path(workbook()).read_bytes()}),
    "records": lambda: written("t.json", json.dumps(records(), indent=1)),
    "records in UTF-16": lambda: written("t.json", json.dumps(records(), ensure_ascii=False).encode("utf-16")),
    "records under a key": lambda: written("t.json", json.dumps({"count": 60, "data": records()})),
    "records with gaps left out": lambda: written(
        "t.json", json.dumps([{key: value for key, value in row.items() if value is not None} for row in records()])
    ),
    "lists by column": lambda: written("t.json", json.dumps(by_column())),
    "pandas' columns": lambda: written(
        "t.json", json.dumps({name: dict(enumerate(values)) for name, values in by_column().items()})
    ),
    "pandas' index": lambda: written("t.json", json.dumps(dict(enumerate(records())))),
    "pandas' split": lambda: written(
        "t.json", json.dumps({"columns": cells()[0], "index": [*range(60)], "data": typed_rows()[1:]})
    ),
    "JSON Lines": lambda: written("t.jsonl", json_lines(records()) + "\n"),
    "JSON Lines named .json": lambda: written("t.json", json_lines(records())),
    "JSON Lines named .txt": lambda: written("t.txt", json_lines(records())),
    "gzipped JSON Lines": lambda: written("t.jsonl.gz", gzip.compress(json_lines(records()).encode())),
    "Feather": lambda: arrow(pyarrow.feather.write_feather, "t.feather"),
    "an Arrow stream": lambda: arrow(write_stream, "t.arrow"),
    "ARFF": lambda: arff(",".join),
    "ARFF with quotes": lambda: arff(lambda row: f"{row[0]}, '{row[1]}',{row[2]},\"{row[3]}\" % seen"),
    "sparse ARFF": lambda: arff(
        lambda row: "{%s}" % ", ".join(f"{n} {cell}" for n, cell in enumerate(row) if cell not in ("clay", "fern"))  # noqa: UP031
    ),
    "Orange": lambda: orange(cells()[0], ["continuous", "d", "c", "fern moss vine"], ["", "", "", "class"]),
    "Orange with no roles": lambda: orange(cells()[0], ["c", "d", "c", "d"], [""] * 4),
    "Orange below a title": lambda: orange(["Survey"], [], cells()[0], ["c", "d", "c", "d"], [], ["", "", "", "class"]),
    "Orange's one row": lambda: orange(["C#height", "soil", "width", "cD#kind"]),
}


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_reads_like_the_csv(form):
    clean, other = prepared(plants()).description, prepared(FORMATS[form]()).description
    assert (other.preprocessing, other.rows, other.fingerprint) == (clean.preprocessing, clean.rows, clean.fingerprint)


def test_arff_keeps_declared_categories_that_look_like_numbers_or_gaps():
    header = (
        "@relation r\n@attribute 'the kind' {'a, b','it\\'s',NA}\n@attribute zone {1,2}\n@attribute x real\n@data\n"
    )
    rows = [f"{kind},{1 + n % 2},{n / 7}\n" for n, kind in enumerate(["'a, b'", "'it\\'s'", "NA"] * 5)]
    found = prepared(written("t.arff", header + "".join(rows)), {"data.target": "the kind"}).description.preprocessing
    assert (found.classes, found.categories) == (("NA", "a, b", "it's"), {"zone": ("1", "2")})


def test_oranges_class_and_meta_columns_are_as_declared():
    rows = [[n % 2, n / 7, f"{n % 3}", n * n] for n in range(20)]
    name = saved([["kind", "x", "site", "size"], ["d", "c", "d", "c"], ["class", "", "meta", ""], *rows], "\t", "t.tab")
    description = prepared(name, RAW).description
    assert (description.preprocessing.inputs, description.preprocessing.target) == (("x", "size"), ("kind",))
    assert description.rows["train"] == 20


def test_two_samples_of_single_letters_are_no_orange_header():
    name = saved([["cap", "stem"], ["c", "s"], ["m", "w"], *[["x", "y"], ["c", "w"]] * 5], "\t", "t.tab")
    assert prepared(name, RAW).description.rows["train"] == 12


def test_libsvm_is_a_table_whose_absent_values_and_columns_are_zero():
    written("a.txt", "".join(f"{n % 2 or -1:+} 1:{n / 4} {'' if n % 3 else f'3:{n + 1}'} # seen\n" for n in range(12)))
    written("b.txt", "+1 1:0.5\n-1 1:7\n")
    data = prepared("a.txt", RAW | {"data.test_path": "b.txt"})
    assert (data.description.preprocessing.inputs, data.description.preprocessing.classes) == (
        ("x1", "x3"),
        ("-1", "1"),
    )
    assert rows_of(data)[0].tolist() == [[n / 4, 0 if n % 3 else n + 1] for n in range(12)]
    assert rows_of(data, "test")[0].tolist() == [[0.5, 0], [7, 0]]


def test_a_text_of_categories_is_a_table_and_one_of_figures_is_no_prose():
    words = "".join(f"{('red', 'dark blue')[n % 2]},{('big', 'small', 'tiny')[n % 3]}\n" for n in range(99))
    assert prepared(written("t.txt", words)).description.preprocessing.task == "classification"
    name = written("log.txt", "".join(f"t={n}/{n * 7}&v={n * n}{'#5' * (n % 5)}\n" for n in range(99)))
    with pytest.raises(InputError, match=r"looks like data, but no table was found.*set data.task to language"):
        prepared(name)
    assert prepared(name, {"data.task": "language"}).description.preprocessing.task == "language"


def test_verse_with_commas_is_prose():
    verse = "".join(f"When the {word} came down, we all went up the hill\n" for word in ("rain", "snow", "sun") * 30)
    assert prepared(written("t.txt", verse)).description.preprocessing.task == "language"


@pytest.mark.parametrize("kind", [pa.binary(16), pa.binary(), pa.uuid(), pa.dictionary(pa.int32(), pa.binary())])
def test_a_key_of_bytes_is_left_out(kind):
    keys = pa.array([bytes([255, n] * 8) for n in range(60)], kind)
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(plants()).add_column(0, "key", keys), "t.parquet")
    assert any("key (lists or bytes)" in warning for warning in prepared("t.parquet").description.warnings)


def test_nested_records_become_columns():
    rows = [{"size": {"w": n / 7, "h": n % 5 / 2}, "tags": ["a"], "label": n % 2 == 0} for n in range(20)]
    found = prepared(written("t.json", json.dumps(rows))).description.preprocessing
    assert (found.inputs, found.classes) == (("size.w", "size.h"), ("FALSE", "TRUE"))


def test_a_hidden_sheet_is_read_only_when_it_is_named():
    book = openpyxl.load_workbook(workbook(first_sheet=[["a", "b"], *([n * n, n / 8] for n in range(99))]))
    book["Sheet"].sheet_state = "hidden"
    book.save("t.xlsx")
    assert prepared("t.xlsx").description.preprocessing.target == ("kind",)
    assert prepared("t.xlsx", {"data.sheet": "Sheet"}).description.preprocessing.target == ("b",)


def test_a_workbooks_true_numbers_do_not_settle_what_its_texts_mean():
    book = openpyxl.Workbook()
    for row in [["true", "typed", "label"], *([1.234 + n, f"1,{200 + n}", n % 2] for n in range(9))]:
        book.active.append(row)
    book.save("t.xlsx")
    with pytest.raises(InputError, match="may be a fraction or thousands"):
        prepared("t.xlsx")
    assert rows_of(prepared("t.xlsx", RAW | {"data.decimal": ","}))[0][0] == pytest.approx([1.234, 1.2])


@pytest.mark.parametrize("cell", ["Z1048576", "XFD1048576", "XFD2000"])
def test_a_far_cell_is_skipped_and_named(cell):
    book = openpyxl.load_workbook(workbook())
    book.active[cell] = "oops"
    book.save("t.xlsx")
    description = prepared("t.xlsx").description
    assert description.fingerprint == prepared(plants()).description.fingerprint
    assert f"{cell} of t.xlsx" in description.warnings[0]


def scattered_workbook():
    book = openpyxl.Workbook()
    for number in range(1, 300):
        book.active.cell(number * 3000, number * 50, 1)
    book.save("t.xlsx")
    return "t.xlsx"


FAR_ROW = '<table:table-row table:number-rows-repeated="1000000"/><table:table-cell office:value-type="float"/>'


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (scattered_workbook, "reaches as far as VBZ897000"),
        (lambda: zipped("t.ods", **{"content.xml": FAR_ROW}), "a cell far below its table"),
        (lambda: written("t.csv.gz", gzip.compress(plants().read_bytes())[:300]), "cannot be read"),
        (lambda: zipped("t.zip", **{"a.csv": "x,y\n1,2\n", "b.csv": "x,y\n1,2\n"}), "an archive, and not of one table"),
        (lambda: written("t.jsonl", '{"x": 1}\n{"x": 2,}\n'), "Line 2 of t.jsonl is not valid JSON"),
        (lambda: written("t.jsonl", '{"x": 1}\n[2]\n'), "Record 2 of t.jsonl is not a row like the others"),
        (lambda: written("t.json", '{"a": [1, 2], "b": [1]}'), "not one table"),
        (lambda: written("t.json", "[" * 100_000), "nested too deeply"),
        (lambda: written("t.arrow", b"ARROW1" + bytes(40)), "cannot be read as Arrow"),
        (lambda: arff(lambda row: ",".join(row[1:])), "Line 9 of t.arff has 3 cells, but 4 are declared"),
        (lambda: arff(lambda row: "'" + ",".join(row)), "Line 9 of t.arff has a stray quote mark"),
        (lambda: written("t.arff", "@relation r\n@attribute bag relational\n"), "declares bag as relational"),
        (lambda: written("t.txt", "1 3:1 2:1\n0 1:1 2:1\n"), "cannot be read as libsvm"),
        (lambda: written("t.txt", "1 1:1 999999999:1\n0 1:1 2:1\n"), "over 20,000 columns"),
    ],
)
def test_a_flawed_file_is_refused_with_its_cause(source, words):
    with pytest.raises(InputError, match=words):
        prepared(source())


def test_unpacking_stops_at_the_limit():
    file = table_file.TableFile.unpacked(Path(written("t.csv.gz", gzip.compress(b"1,2\n" * 1000))))
    assert len(file.read(4000)) == 4000
    with pytest.raises(InputError, match="the limit for such a table"):
        file.read(3999)


def test_booleans_are_predicted_alike_from_every_format():
    rows = [[n / 7, n % 2 == 0, n % 3] for n in range(30)]
    train(saved([["x", "member", "label"], *rows]), "a.reel", {"stop.max_steps": 2})
    book = openpyxl.Workbook()
    for row in [["x", "member", "label"], *rows]:
        book.active.append(row)
    book.save("t.xlsx")
    pyarrow.parquet.write_table(pyarrow.csv.read_csv("t.csv"), "t.parquet")
    written("t.json", json.dumps([{"x": x, "member": member} for x, member, _ in rows]))
    answers = []
    for name in ("t.csv", "t.xlsx", "t.parquet", "t.json"):
        predict("a.reel", name, "p.csv")
        answers.append(np.loadtxt("p.csv", delimiter=",", skiprows=1))
    np.testing.assert_equal(answers[1:], answers[:1] * 3)
