"""Tables of every format. Each format's module in `tables/` gives one typed table, which is then made a source."""

import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import pyarrow as pa

from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Source
from trainreel.engine.data.tables import arff, arrow, delimited, first_rules, json_rows, libsvm, workbook
from trainreel.engine.data.tables.dialect import Dialect
from trainreel.engine.data.tables.file import HEAD_BYTES, TableFile
from trainreel.engine.data.tables.typed import Table, source_of
from trainreel.engine.errors import InputError
from trainreel.engine.files import guess_encoding, stamp
from trainreel.engine.settings.sections import TABLE_SETTINGS

_CACHED_FROM_BYTES = 2**20
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')

_Format = Callable[[TableFile, Reading], Table]


def claims(path: Path, head: bytes, settings: Reading) -> bool:
    if settings.rules == 1:
        return first_rules.claims(path, head)
    return bool(head) and is_table(path)


def is_table(path: Path) -> bool:
    return _format_of(TableFile.unpacked(path)) is not None


def read(path: Path, settings: Reading) -> Source:
    if path.is_dir():
        raise InputError(f"{path.name} is a folder, not a table. Choose the file itself.")
    if path.stat().st_size < _CACHED_FROM_BYTES:
        return _parse(path, settings)
    reading = {name: getattr(settings, name) for name in (*TABLE_SETTINGS, "rules", "is_new_data")}
    return _parse_cached(path, Reading(**reading).model_dump_json(), stamp(path))


class AlikeTables:
    """A reader of many small tables. It is several times quicker if they are laid out alike."""

    def __init__(self, settings: Reading) -> None:
        self._settings = settings
        self._dialect: Dialect | None = None

    def read(self, path: Path) -> Source:
        file, settings = TableFile.unpacked(path), self._settings
        if not file.head():
            raise InputError(f"{path.name} is empty. Save it again, or remove it.")
        read_table = _format_of(file) or delimited.read
        if read_table is not delimited.read:
            return source_of(read_table(file, settings), path, settings)
        table, self._dialect = delimited.read_like(file, settings, self._dialect)
        return source_of(table, path, settings)


@lru_cache(maxsize=3)  # one for each split
def _parse_cached(path: Path, settings: str, file_stamp: object) -> Source:
    """Parse a table, or return it from the cache. Each new run and each changed setting opens the table again.

    The settings come as JSON and the file's stamp is passed, since both are part of the cache's key.
    """
    return _parse(path, Reading.model_validate_json(settings))


def _parse(path: Path, settings: Reading) -> Source:
    if settings.rules == 1:
        return first_rules.read(path, settings)
    file = TableFile.unpacked(path)
    read_table = _format_of(file) or delimited.read
    source = source_of(read_table(file, settings), path, settings)
    pa.default_memory_pool().release_unused()
    return source


def _format_of(file: TableFile) -> _Format | None:
    """Return the function that reads a file, going by its content first, since suffixes are often wrong."""
    head = file.head()
    if head.startswith((arrow.PARQUET_MAGIC, arrow.MAGIC)) or file.suffix in (*arrow.PARQUET_SUFFIXES, *arrow.SUFFIXES):
        return arrow.read
    has_table_suffix = file.suffix in (*workbook.SUFFIXES, *delimited.SUFFIXES)
    if head.startswith(workbook.MAGIC):
        return workbook.read if has_table_suffix else None
    text = head.decode(guess_encoding(head, is_prose=False), "replace")
    lines = text.splitlines(keepends=True)
    if len(lines) > 1 and len(head) == HEAD_BYTES:
        lines.pop()  # it is cut short
    if file.suffix in arff.SUFFIXES or arff.START.match(text):
        return arff.read
    if file.suffix in json_rows.SUFFIXES or _JSON_START.match(text):
        return json_rows.read
    if file.suffix in libsvm.SUFFIXES or libsvm.is_libsvm(lines):
        return libsvm.read
    return delimited.read if has_table_suffix or ("\0" not in text and delimited.is_plainly_a_table(lines)) else None
