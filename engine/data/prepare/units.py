"""Comparing the units that tables write in their cells, as in 3.5 kg."""

from collections.abc import Mapping

from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.errors import InputError


def units_of(rows: ConcatArrays) -> dict[str, str]:
    """Return the unit of each input and target that has one."""
    arrays = rows.shards[0].arrays
    columns = {name: arrays[name].column for name in (*rows.inputs, *rows.target)}
    return {name: column.unit for name, column in columns.items() if column and column.unit}


def refuse_other_units(rows: ConcatArrays, trained: Mapping[str, str], training_origin: str) -> None:
    """Refuse rows in which a column has another unit than the one that it was `trained` with."""
    for name, unit in units_of(rows).items():
        if unit.casefold() != trained.get(name, unit).casefold():
            origin = rows.shards[0].origin
            raise InputError(
                f"{name} is in {unit} in {origin}, but in {trained[name]} in {training_origin}. Use one unit in both."
            )
