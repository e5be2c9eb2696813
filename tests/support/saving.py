"""The table of `plants`, saved as people save theirs."""

import csv
import re
from pathlib import Path

import openpyxl
from samples import plants

RAW = {"data.validation_fraction": 0, "data.scale": "none"}


def cells():
    return list(csv.reader(plants().read_text(encoding="utf-8").splitlines()))


def saved(rows, separator=",", name="t.csv", encoding="utf-8", above="", below="", **dialect):
    with Path(name).open("w", encoding=encoding, newline="") as file:
        file.write(above)
        csv.writer(file, delimiter=separator, **dialect).writerows(rows)
        file.write(below)
    return name


def altered(line, column, text):
    rows = cells()
    rows[line - 1][column : column + 1] = text
    return saved(rows)


def respelt(change):
    return [[change(cell) if re.fullmatch(r"-?[\d.]+|", cell) else cell for cell in row] for row in cells()]


def european(cell):
    return cell and f"{float(cell):,}".translate(str.maketrans(",.", ".,"))


def workbook(above=(), left=0, first_sheet=None):
    book = openpyxl.Workbook()
    sheet = book.active if first_sheet is None else book.create_sheet("plants")
    for row in first_sheet or ():
        book.active.append(row)
    for row in [*above, *respelt(lambda cell: float(cell) if cell else None), [], [None] * 9]:
        sheet.append([None] * left + list(row))
    book.save("t.xlsx")
    return "t.xlsx"
