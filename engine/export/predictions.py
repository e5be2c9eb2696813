"""A model's answers for some rows, with what belongs beside them, and the CSV file that holds them."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.errors import InputError
from trainreel.engine.export.metrics_csv import as_text
from trainreel.engine.export.row_sources import RowSource
from trainreel.engine.files import replacing
from trainreel.engine.progress import ProgressCallback

Columns = list[tuple[str, Values]]
"""Each column's heading, and its numbers or texts."""

_SIGNED_NUMBER = re.compile(r"[-+][\d.,]+([eE][-+]?\d+)?%?")
_CELLS_AT_ONCE = 2**17


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """The answers for some of a source's rows. Every array has an entry for each of those rows."""

    source: RowSource
    rows: Values
    """The rows' numbers in the source."""
    answers: Columns
    known: Columns
    """The actual answers, if the rows have any, and the fold of each if they are out-of-fold."""
    outside: Values
    """Which inputs are outside the training range, in words."""
    doubts: Values
    """Higher where the model is less sure or, unless it `says_doubt`, where the inputs are more unusual."""
    says_doubt: bool
    inputs: Columns
    """The inputs, if they are a few numbers that are no table's."""

    def taken(self, places: Values) -> "Predictions":
        """Return the predictions at these places, in that order."""
        arrays: dict[str, Any] = {name: getattr(self, name)[places] for name in _ARRAYS}
        tables: dict[str, Any] = {
            name: [(head, values[places]) for head, values in getattr(self, name)] for name in _TABLES
        }
        return replace(self, **arrays | tables)

    def in_pieces(self, order: Values, on_progress: ProgressCallback) -> Iterator["Predictions"]:
        """Yield the predictions at these places, a few at a time."""
        size = max(_CELLS_AT_ONCE // (len(self.answers) + len(self.known)), 1)
        for start in range(0, len(order), size):
            on_progress("Writing the predictions", start / len(order))
            yield self.taken(order[start : start + size])


_ARRAYS, _TABLES = ("rows", "outside", "doubts"), ("answers", "known", "inputs")


def joined(pieces: Sequence[Predictions]) -> Predictions:
    """Return pieces that have the same columns as one. Its source is the first's."""

    def table(name: str) -> Columns:
        columns = zip(*(getattr(piece, name) for piece in pieces), strict=True)
        return [(column[0][0], np.concatenate([values for _, values in column])) for column in columns]

    arrays: dict[str, Any] = {name: np.concatenate([getattr(piece, name) for piece in pieces]) for name in _ARRAYS}
    arrays.update((name, table(name)) for name in _TABLES)
    return replace(pieces[0], **arrays)


def refuse_other_suffix(out: Path) -> None:
    if out.suffix.lower() != ".csv":
        raise InputError(f"Predictions are written as .csv, which {out.name} is not. Change the suffix.")


def write_predictions(pieces: Iterable[Predictions], out: Path, *, keep_columns: bool, flag_outside: bool) -> int:
    """Write a row for each prediction, and return their number. Nothing is written unless all of them are."""
    written = 0
    with replacing(out) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        for piece in pieces:
            # A missing target is an empty cell. An answer that is not a number is written as one.
            known = [(heading, _blank_if_missing(values)) for heading, values in piece.known]
            table = [*piece.source.names(piece.rows), *piece.answers, *known]
            table += [("outside_training_range", piece.outside)] if flag_outside else []
            table += _kept_columns(piece, [heading for heading, _ in table]) if keep_columns else []
            if not written:
                writer.writerow(as_text(heading) for heading, _ in table)
            writer.writerows(zip(*(map(_cell, column.tolist()) for _, column in table), strict=True))
            written += len(piece.rows)
    return written


def _kept_columns(piece: Predictions, headings: Sequence[str]) -> Columns:
    """Return a table's line numbers and its own columns as they were written, under headings that are not taken."""
    if piece.source.table is None:
        raise InputError(f"{piece.source.why_no_columns} Predict without them.")
    cells, taken = piece.source.written_cells, {*headings, "line"}
    rows = piece.source.table_rows(piece.rows)
    columns = [("line", piece.source.lines[rows])]
    for name, (distinct, codes) in cells.items():
        heading = name
        if name in taken:
            heading = next(free for n in count(2) if (free := f"{name}_{n}") not in taken and free not in cells)
        columns.append((heading, distinct[codes[rows]]))
    return columns


def _blank_if_missing(values: Values) -> Values:
    if values.dtype.kind != "f":
        return values
    numbers = values.astype(str).astype(float) if values.dtype == np.float32 else values  # with no digits added
    return np.where(np.isnan(values), "", numbers.astype(object))


def _cell(value: str | float) -> str:
    """Return a value as text that a spreadsheet will not take for a formula."""
    if isinstance(value, str):
        return value if _SIGNED_NUMBER.fullmatch(value) else as_text(value)
    # A large value may still differ from the next only in its decimals.
    return f"{value:.10g}" if abs(value) < 1e4 else f"{value:.15g}"
