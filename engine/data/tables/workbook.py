"""Excel and OpenDocument workbooks."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.data.names import match_column
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.tables.body import no_rows, skipped_finding
from trainreel.engine.data.tables.extent import locate_table, refuse_late_header
from trainreel.engine.data.tables.far_cells import without_far_cells
from trainreel.engine.data.tables.file import MAX_BYTES, TableFile
from trainreel.engine.data.tables.grid import Grid
from trainreel.engine.data.tables.rows import SAMPLE_ROWS, Row
from trainreel.engine.data.tables.typed import Field, Table
from trainreel.engine.data.tables.values import cell_text, column_of_values
from trainreel.engine.errors import InputError, as_input_error, byte_size, listing, suggestion

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_Cells = Sequence[Sequence[object]]


def read(file: TableFile, settings: Reading) -> Table:
    problem = f"{file.name} cannot be read as a workbook"
    with as_input_error(problem, "Save it again as xlsx.", CalamineError, BadZipFile), file.seekable() as opened:
        check_unpacked_size(opened, file.name)
        content, findings = without_far_cells(opened, file.name)
        with CalamineWorkbook.from_filelike(content) as workbook:
            name, guess = _choose_sheet(workbook, settings.sheet, file.name)
            cells = workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
    return _table(cells, file.name, settings, [*guess, *findings])


def check_unpacked_size(file: IO[bytes], origin: str) -> None:
    if is_zipfile(file):
        with ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > 2 * MAX_BYTES:
                raise InputError(f"{origin} unpacks to over {byte_size(2 * MAX_BYTES)}. Save it as Parquet.")
    file.seek(0)


def sheet_named(wanted: str, names: list[str], origin: str) -> str:
    """Return the sheet that `data.sheet` gives by its name or its number."""
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    if (found := match_column(wanted, names) or by_number.get(wanted)) is None:
        raise InputError(f"{origin} has no sheet {wanted}. {suggestion(wanted, names)}")
    return found


def _choose_sheet(workbook: CalamineWorkbook, wanted: str | None, origin: str) -> tuple[str, list[Finding]]:
    """Return the sheet that is asked for, or else the first visible one that is more than a cover."""
    if wanted is not None:
        return sheet_named(wanted, workbook.sheet_names, origin), []
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if len(sheets) == len(visible) == 1:
        return visible[0], []
    sizes = {}
    for name in visible:
        if (sheet := workbook.get_sheet_by_name(name)).height > 1:
            sizes[name] = sheet.height * sheet.width
    if not sizes:
        hidden = [sheet.name for sheet in sheets if sheet.name not in visible]
        way_out = f"To read the hidden {hidden[0]}, name it in data.sheet." if hidden else "Choose another file."
        raise InputError(f"{origin} shows no sheet with rows in it. {way_out}")
    chosen, *others = sorted(sizes, key=lambda name: 10 * sizes[name] < max(sizes.values()))
    guess = Finding(
        kind="sheet",
        text=f"Read the sheet {chosen}.",
        reason="it is the first visible one with a table",
        alternatives=tuple(others),
        setting="data.sheet",
        remedies=tuple(Remedy(label=f"Read {name}", changes={"data.sheet": name}) for name in others[:3]),
        is_warning=bool(others),
    )
    return chosen, [guess] if others or len(visible) < len(sheets) else []


def _table(cells: _Cells, origin: str, settings: Reading, findings: list[Finding]) -> Table:
    def rows_from(line: int) -> Iterator[Row]:
        numbered = islice(enumerate(cells, 1), max(line - 1, 0), None)
        rows = (Row(number, list(map(cell_text, row))) for number, row in numbered)
        return filter(lambda row: any(map(str.strip, row.cells)), rows)

    header_row = settings.header_row
    sample = list(islice(rows_from(header_row if isinstance(header_row, int) else 1), SAMPLE_ROWS))
    layout = locate_table(sample, header_row, origin)
    if header_row == "auto" and len(sample) == SAMPLE_ROWS:
        refuse_late_header(layout, list(rows_from(len(cells) - 100)), origin)
    grid = Grid(layout, origin, settings)
    notes: list[int] = []
    lines = np.array([row.line for row in grid.last_samples(rows_from(layout.first_line), notes)], np.int64)
    if not len(lines):
        raise no_rows(origin)
    columns = list(zip(*(cells[line - 1] for line in lines.tolist()), strict=True))
    empty = [
        name for name, column in zip(layout.names, columns, strict=True) if name and all(cell == "" for cell in column)
    ]
    if empty and not settings.is_new_data:
        way_out = "If there are formulas, open it in a spreadsheet and save it, which stores their results."
        findings = [*findings, Finding(kind="formulas", text=f"{origin} has no values in {listing(empty)}. {way_out}")]
    return Table(
        [Field(name, column_of_values(column)) for name, column in zip(layout.names, columns, strict=True)],
        [*findings, *layout.findings(sample, header_row), *skipped_finding(notes, origin)],
        lines=lines,
        skipped_lines=grid.skipped_lines(lines),
        may_end_in_sums=True,
    )
