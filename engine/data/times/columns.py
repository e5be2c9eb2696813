"""Finding the columns of a table that tell the time."""

from collections.abc import Container

from trainreel.engine.data.source import Shard


def find_time_columns(table: Shard, taken: Container[str] = ()) -> tuple[str, ...]:
    """Return the column that most likely tells the time, or the parts of a time in several columns, or none."""
    dates = (name for name, array in table.arrays.items() if array.column and array.column.holds == "dates")
    return tuple(name for name in dates if name not in taken)[:1]
