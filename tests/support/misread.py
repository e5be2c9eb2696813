"""Small tables that format 1's release misread, or read otherwise than Trainreel does now."""

from pathlib import Path

import openpyxl

ROWS = [(f"{n * 37 % 41 / 8}", f"{n * 11 % 23 / 4}", ("up", "down")[n % 2]) for n in range(40)]
ARFF_HEADER = "@relation r\n@attribute a real\n@attribute b real\n@attribute kind {up, down}\n@data\n"


def _text(name, above, row, below="", encoding="utf-8"):
    Path(name).write_bytes((above + "".join(row.format(*each) + "\n" for each in ROWS) + below).encode(encoding))
    return name


def _hidden_sheet():
    book = openpyxl.Workbook()
    for sheet, factor in ((book.active, 1), (book.create_sheet("shown"), 2)):
        for row in [("a", "b", "kind"), *((factor * float(a), float(b), kind) for a, b, kind in ROWS)]:
            sheet.append(row)
    book.active.sheet_state = "hidden"
    book.save("t.xlsx")
    return "t.xlsx"


MISREAD = {
    "ARFF": lambda: _text("t.arff", ARFF_HEADER, "{0},{1},'{2}'"),
    "Orange": lambda: _text("t.tab", "a\tb\tkind\tname\nc\tc\td\ts\n\t\tclass\tmeta\n", "{0}\t{1}\t{2}\tx{2}"),
    "two forms of a letter": lambda: _text("t.csv", "a,b,kind\n1,2,upé\n", "{0},{1},{2}e\u0301"),
    "a unit": lambda: _text("t.csv", "a,b,kind\n1,6 kg,up\n", "{0},5 kg,{2}"),
    "a row of dashes": lambda: _text("t.csv", "a,b,kind\n-,-,\n", "{0},{1},{2}"),
    "libsvm": lambda: _text("t", "0 1:1.5 2:1.5 3:1.5\n" * 9, "1 1:{0}\n1 1:{0} 2:{1} 3:{1} 4:1 5:2"),
    "a hidden sheet": _hidden_sheet,
}
