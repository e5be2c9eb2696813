"""The typed table that every format is read into, and how it becomes a source."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import composed
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Array, Column, Shard, Source, Texts, column_of, in_memory_array
from trainreel.engine.data.tables.cells import Cells, is_number, text_array, typed_columns
from trainreel.engine.data.tables.layout import check_width, distinct_names
from trainreel.engine.data.tables.units import without_unit
from trainreel.engine.errors import InputError, listing

MAX_CELLS = 500_000_000

Strings = Any
"""A pyarrow array or chunked array of strings."""


@dataclass(frozen=True)
class Numbers:
    """A column that is plainly numbers, as float64 with NaN for missing."""

    values: Values
    written: Callable[[], Strings]
    """Gives the cells as the file spells them, which may take reading it again."""
    sign: str | None = None
    """The decimal sign that they were read with. None if the file stores numbers as such, or no cell has a sign."""
    proves_sign: bool = False
    """Whether some cell can only be read so, as 0,5 can and 1,234 cannot."""


@dataclass(frozen=True)
class Nested:
    """A column of lists or bytes, of which nothing is kept."""

    rows: int


@dataclass(frozen=True)
class Field:
    """One column of a table, and what its file says of it."""

    name: str
    """Empty if it has none."""
    content: Numbers | Nested | Strings
    _: KW_ONLY
    declared: Literal["numbers", "categories"] | None = None
    categories: Sequence[str] = ()
    """Those that the file lists. They are values even if they are spelt like NA."""
    role: Literal["target", "ignored"] | None = None
    zone: str | None = None
    """As in a `Column`."""


@dataclass(frozen=True)
class Table:
    """A table as a format's reader gives it: its columns, and where its rows lie in the file."""

    fields: Sequence[Field]
    findings: Sequence[Finding] = ()
    _: KW_ONLY
    lines: Sequence[int] | Values = ()
    skipped_lines: Sequence[int] = ()
    """These two are as in a `Shard`."""
    usual_sign: str | None = "."
    """The decimal sign to assume for 1.234 if no cell proves one. With None, the user has to choose."""
    may_end_in_sums: bool = False
    is_sparse: bool = False


def check_size(rows: int, columns: int, origin: str, limit: int = MAX_CELLS) -> None:
    check_width(columns, origin)
    if rows * columns > limit:
        raise InputError(f"{origin} has over {limit:,} cells. Save it as HDF5, which is streamed.")


def source_of(table: Table, path: Path, settings: Reading) -> Source:
    """Name a table's columns, and read its texts as the numbers, dates or categories that they are."""
    fields = [field for field in table.fields if field.name or not _is_blank(field.content)]
    if not fields or not _rows(fields[0].content):
        raise InputError(f"{path.name} has no rows. Choose a table that has some.")
    named = dict(zip(distinct_names(composed(field.name) for field in fields), fields, strict=True))
    arrays, findings = _arrays(named, table.usual_sign, Shard(path.name, {}, lines=table.lines), settings)
    may_have_sums = table.may_end_in_sums and not settings.is_new_data
    if may_have_sums and ends_in_sums(arrays.values()):
        text = f"Skipped line {table.lines[-1]:,} of {path.name}."
        sums = Finding(kind="skipped lines", text=text, reason="it holds the sums of the rows above")
        shorter = [replace(field, content=_without_last_row(field.content)) for field in fields]
        table = replace(table, fields=shorter, findings=[*table.findings, sums], lines=table.lines[:-1])
        return source_of(replace(table, may_end_in_sums=False), path, settings)
    if may_have_sums:
        findings += _subtotal_findings(arrays, path.name)
    shard = Shard(path.name, arrays, lines=table.lines, skipped_lines=table.skipped_lines)
    return Source([shard], [path], [*table.findings, *findings], is_table=True, is_sparse=table.is_sparse)


def numbers_of(column: Any) -> Numbers:
    """Return a pyarrow column of integers, floats or decimals as `Numbers`."""
    values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    exact = pa.array(values, from_pandas=True) if pa.types.is_floating(column.type) else column
    return Numbers(values, lambda: exact.cast(pa.large_string()))


def number_array(numbers: Numbers, name: str, settings: Reading) -> Array:
    """Return a column of numbers as an array. Its cells are read as text only if they are asked for."""
    cells = cache(lambda: Cells.of(name, _chunked(numbers.written()), settings))
    column = Column(holds="numbers", texts=lambda: cells().as_read(), written=lambda: cells().as_written())
    return replace(in_memory_array(numbers.values), column=column)


def nested_array(rows: int) -> Array:
    """Return an array of empty texts that stands in for a column of lists or bytes."""
    blank = partial(Texts, np.array([""], object), np.zeros(rows, np.int32))
    return replace(blank().array(), column=Column(holds="lists or bytes", texts=blank, written=blank))


def ends_in_sums(columns: Iterable[Array]) -> bool:
    """Return whether the last row is the total of the others, in at least two columns and in all but one."""
    is_sum = []
    for column in filter(lambda column: column.is_numeric, columns):
        with suppress(InputError):  # a column that cannot be read
            values = column.head()
            if len(values) > 4 and np.isfinite(values[-1]) and values[-1]:
                is_sum.append(bool(abs(np.nansum(values[:-1]) - values[-1]) <= 1e-3 * abs(values[-1])))
        if is_sum.count(False) > 1:
            return False
    return is_sum.count(True) >= 2


def _subtotal_findings(arrays: dict[str, Array], origin: str) -> list[Finding]:
    """Warn of rows within a table that are labelled as totals. They stay, since that may be a real category."""
    for name, array in islice(arrays.items(), 2):
        if array.column and array.column.holds == "text":
            texts = pa.array(array.column.texts().distinct, pa.large_string())
            if labels := texts.filter(pc.match_substring_regex(texts, r"(?i)(^|\s)(sub-?)?totals?:?$")).to_pylist():
                text = f"{name} of {origin} has {listing(labels)}. If such rows sum up other rows, delete them."
                return [Finding(kind="subtotals", text=text)]
    return []


def _arrays(
    fields: dict[str, Field], usual_sign: str | None, shard: Shard, settings: Reading
) -> tuple[dict[str, Array], list[Finding]]:
    """Return each field's array, and the findings. Texts are typed together, since they share a decimal sign."""
    numbers = {name: field.content for name, field in fields.items() if isinstance(field.content, Numbers)}
    arrays: dict[str, Array] = {}
    texts: dict[str, Cells] = {}
    for name, field in fields.items():
        if isinstance(field.content, Nested):
            arrays[name] = nested_array(field.content.rows)
        elif field.declared == "categories" or name not in numbers:
            cells = _cells(name, field, settings)
            if field.declared == "categories" or (not cells.present.any() and (cells.words != "").any()):
                arrays[name] = text_array(cells)
            else:
                texts[name] = cells
    amounts = {name: found for name, cells in texts.items() if (found := without_unit(cells))}
    untyped = texts | {name: cells for name, (cells, _) in amounts.items()}
    proven = {plain.sign for plain in numbers.values() if plain.sign and plain.proves_sign}
    proven = proven.union(*(cells.signs for cells in untyped.values()))
    for name, plain in numbers.items():
        if name in arrays:
            continue
        if _is_read_rightly(plain, name, proven or {usual_sign}, settings):
            arrays[name] = number_array(plain, name, settings)
        else:
            untyped[name] = _cells(name, fields[name], settings)
    typed, findings = typed_columns(list(untyped.values()), settings, usual_sign, shard.place, proven)
    arrays |= typed
    for name, (_, unit) in amounts.items():
        arrays[name] = _with_facts(arrays[name], texts=texts[name].as_read, written=texts[name].as_written, unit=unit)
        text = f"{name} of {shard.origin} is read as numbers, without the {unit} that every cell has."
        findings.append(Finding(kind="unit", text=text, column=name, is_warning=False))
    described = {
        name: _with_facts(
            arrays[name], has_name=bool(field.name), is_declared=bool(field.declared), role=field.role, zone=field.zone
        )
        for name, field in fields.items()
    }
    return described, findings


def _is_read_rightly(numbers: Numbers, name: str, table_signs: set[str] | set[str | None], settings: Reading) -> bool:
    """Say whether numbers that were read by themselves agree with the whole table's decimal sign and settings."""
    if any(map(is_number, settings.missing_texts(name))):
        return False
    if numbers.sign is None or settings.decimal != "auto":
        return numbers.sign in (None, settings.decimal)
    return numbers.proves_sign or table_signs == {numbers.sign}


def _cells(name: str, field: Field, settings: Reading) -> Cells:
    """Return a field's texts, each in one Unicode form."""
    strings = field.content.written() if isinstance(field.content, Numbers) else field.content
    cells = Cells.of(name, _chunked(strings), settings)
    if not pc.all(pc.string_is_ascii(cells.texts)).as_py():
        encoded = pa.array(map(composed, cells.texts.to_pylist()), cells.texts.type).dictionary_encode()
        cells = replace(cells, texts=encoded.dictionary, codes=encoded.indices.to_numpy()[cells.codes])
    return replace(cells, kept=cells.kept | {category.lower() for category in field.categories})


def _chunked(strings: Strings) -> Strings:
    return (strings if isinstance(strings, pa.ChunkedArray) else pa.chunked_array([strings])).cast(pa.large_string())


def _with_facts(array: Array, **facts: Any) -> Array:
    return replace(array, column=replace(column_of(array), **facts))


def _rows(content: Numbers | Nested | Strings) -> int:
    if isinstance(content, Nested):
        return content.rows
    return len(content.values if isinstance(content, Numbers) else content)


def _is_blank(content: Numbers | Nested | Strings) -> bool:
    if isinstance(content, Numbers):
        return bool(np.isnan(content.values).all())
    return not isinstance(content, Nested) and not pc.any(pc.match_substring_regex(content, r"\S")).as_py()


def _without_last_row(content: Numbers | Strings) -> Numbers | Strings:
    if isinstance(content, Numbers):
        return replace(content, values=content.values[:-1], written=lambda: content.written()[:-1])
    return content[:-1]
