"""Orange's .tab header: a row of names, one of types and one of roles; or one row of names such as cD#kind."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from trainreel.engine.data.tables.layout import TableLayout
from trainreel.engine.data.tables.rows import Row
from trainreel.engine.data.tables.typed import Field

_TYPES: dict[str, Literal["numbers", "categories"] | None] = {
    **dict.fromkeys(["continuous", "c"], "numbers"),
    **dict.fromkeys(["discrete", "d"], "categories"),
    **dict.fromkeys(["string", "text", "s", "time", "t", ""]),
}
_ROLES: dict[str, Literal["target", "ignored"]] = {
    **dict.fromkeys(["class", "c"], "target"),
    **dict.fromkeys(["meta", "m", "ignore", "i", "weight", "w"], "ignored"),
}
_FLAGGED_NAME = re.compile(r"(?P<role>[cmiw]?)(?P<type>[CDST]?)(?<=.)#(?P<name>.+)")


class Header(NamedTuple):
    """A declared table's layout, and its fields with no content yet."""

    layout: TableLayout
    fields: list[Field]


def read_header(sample: Sequence[Row], separator: str, suffix: str) -> Header | None:
    """Return what a file's first rows declare, or None if they are no such header."""
    if len(sample) < 2 or sample[0].line != 1:
        return None
    by_line = {row.line: [cell.strip() for cell in row.cells] for row in sample[:3]}
    names = by_line[1]
    types, flags = ([*by_line.get(line, ()), *[""] * len(names)][: len(names)] for line in (2, 3))
    if _are_types_and_flags(types, flags, is_tabbed=separator == "\t"):
        return _header([_field(*column) for column in zip(names, types, flags, strict=True)], first_line=4)
    flagged = [_FLAGGED_NAME.fullmatch(name) for name in names]
    if suffix == ".tab" and any(flagged):
        parts = [
            match.group("name", "type", "role") if match else (name, "", "")
            for name, match in zip(names, flagged, strict=True)
        ]
        return _header([_field(*column) for column in parts], first_line=2)
    return None


def _are_types_and_flags(types: Sequence[str], flags: Sequence[str], *, is_tabbed: bool) -> bool:
    words = [word.lower() for cell in flags for word in re.split(r"(?<!\\) +", cell) if word]
    if not all(word in _ROLES or "=" in word for word in words):
        return False
    if not all(cell.lower() in _TYPES or " " in cell for cell in types):  # categories may be listed
        return False
    # Single letters alone may as well be a table's first two samples.
    is_spelt_out = any(len(word) > 1 for word in (*words, *types) if word.lower() in (*_TYPES, *_ROLES))
    return any(types) and (is_spelt_out or (is_tabbed and "" in flags and all(len(cell) < 2 for cell in types)))


def _field(name: str, kind: str, flags: str) -> Field:
    role = next((_ROLES[word] for word in flags.lower().split() if word in _ROLES), None)
    listed = [] if kind.lower() in _TYPES else [word.replace("\\ ", " ") for word in re.split(r"(?<!\\) +", kind)]
    return Field(name, None, declared=_TYPES.get(kind.lower(), "categories"), categories=listed, role=role)


def _header(fields: list[Field], first_line: int) -> Header:
    numeric = [number for number, field in enumerate(fields) if field.declared == "numbers"]
    names = [field.name for field in fields]
    layout = TableLayout(names, first_line, header_line=first_line - 1, numeric=numeric, used={*range(len(fields))})
    return Header(layout, fields)
