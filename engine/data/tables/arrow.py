"""Parquet, and Arrow's own files and streams, which Feather is too."""

from typing import Any

import pyarrow as pa
import pyarrow.ipc
import pyarrow.parquet

from trainreel.engine.data.reading import Reading
from trainreel.engine.data.tables.file import TableFile
from trainreel.engine.data.tables.typed import Field, Nested, Numbers, Strings, Table, check_size, numbers_of
from trainreel.engine.data.zones import is_zone
from trainreel.engine.errors import as_input_error

PARQUET_SUFFIXES = (".parquet", ".pq")
SUFFIXES = (".arrow", ".arrows", ".feather", ".ipc")
PARQUET_MAGIC, MAGIC = b"PAR1", b"ARROW1"


def read(file: TableFile, settings: Reading) -> Table:
    head = file.head()
    is_parquet = head.startswith(PARQUET_MAGIC) or (file.suffix in PARQUET_SUFFIXES and not head.startswith(MAGIC))
    table = read_parquet(file) if is_parquet else _read_batches(file, is_stream=not head.startswith(MAGIC))
    with as_input_error(f"{file.name} has a column that cannot be read", "Save it as CSV.", pa.ArrowException):
        columns = zip(table.column_names, table, strict=True)
        return Table([Field(name, _content(column), zone=_zone(column.type)) for name, column in columns])


def read_parquet(file: TableFile) -> Any:
    """Return a pyarrow table."""
    refusing = as_input_error(f"{file.name} cannot be read as Parquet", "Save it again.", pa.ArrowException, OSError)
    with refusing, file.seekable() as opened, pyarrow.parquet.ParquetFile(opened) as parquet:
        check_size(parquet.metadata.num_rows, parquet.metadata.num_columns, file.name)
        return parquet.read()


def is_number_type(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _read_batches(file: TableFile, *, is_stream: bool) -> Any:
    """Return a pyarrow table. Its rows are counted first, a batch at a time, since the file does not give them."""

    def batches(opened: Any) -> Any:
        opened.seek(0)
        if is_stream:
            return pyarrow.ipc.open_stream(opened)
        reader = pyarrow.ipc.open_file(opened)
        return pa.RecordBatchReader.from_batches(reader.schema, map(reader.get_batch, range(reader.num_record_batches)))

    refusing = as_input_error(f"{file.name} cannot be read as Arrow", "Save it again.", pa.ArrowException, OSError)
    with refusing, file.seekable() as opened:
        rows = 0
        for batch in batches(opened):
            rows += batch.num_rows
            check_size(rows, batch.num_columns, file.name)
        table = batches(opened).read_all()
        table.validate(full=True)  # pyarrow trusts the offsets in a file, and a damaged one would crash it
        return table


def _zone(kind: Any) -> str | None:
    if not pa.types.is_timestamp(kind) or not kind.tz:
        return None
    return str(kind.tz) if is_zone(kind.tz) else "UTC"


def _content(column: Any) -> Numbers | Nested | Strings:
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return _content(pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type))
    if pa.types.is_dictionary(kind):
        return _content(column.cast(kind.value_type))
    if is_number_type(kind):
        return numbers_of(column)
    if pa.types.is_timestamp(kind):  # spelling out a time zone takes a database that Windows lacks
        column = column.cast(pa.timestamp(kind.unit))
    is_bytes = "binary" in str(kind)
    return Nested(len(column)) if is_bytes or pa.types.is_nested(kind) else column.cast(pa.large_string())
