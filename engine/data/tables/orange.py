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
_TITLE_ROWS = 20
_FLAGGED_NAME = re.compile(r"(?P<role>[cmiw]?)(?P<type>[CDST]?)(?<=.)#(?P<name>.+)")


class Header(NamedTuple):
    """A declared table's layout, and its fields with no content yet."""

    layout: TableLayout
    fields: list[Field]
    titles: list[int]
    """The lines of the rows above it."""


def read_header(sample: Sequence[Row], separator: str, suffix: str) -> Header | None:
    """Return what a file's first rows declare, or None if they are no such header."""
    rows = [[" ".join(cell.split()) for cell in row.cells] for row in sample[:_TITLE_ROWS]]
    for top, names in enumerate(rows[:-2]):
        types, flags = ([*row, *[""] * len(names)][: len(names)] for row in rows[top + 1 : top + 3])
        has_flags = _are_flags(flags)
        # Single letters alone may as well be a table's first two samples.
        has_gaps = "" in flags if has_flags else sample[top + 2].line > sample[top + 1].line + 1
        flags = flags if has_flags else [""] * len(names)
        if sum(map(bool, names)) > 1 and _are_types(types, flags, letters_suffice=has_gaps and separator == "\t"):
            fields = [_field(*column) for column in zip(names, types, flags, strict=True)]
            return _header(fields, sample[top + 1 + has_flags].line, [row.line for row in sample[:top]])
    names = rows[0] if rows else []
    flagged = [_FLAGGED_NAME.fullmatch(name) for name in names]
    if suffix == ".tab" and any(flagged):
        parts = [
            match.group("name", "type", "role") if match else (name, "", "")
            for name, match in zip(names, flagged, strict=True)
        ]
        return _header([_field(*column) for column in parts], sample[0].line, [])
    return None


def _are_flags(cells: Sequence[str]) -> bool:
    return "class" in cells or all(word.lower() in _ROLES or "=" in word for cell in cells for word in _words(cell))


def _are_types(cells: Sequence[str], flags: Sequence[str], *, letters_suffice: bool) -> bool:
    """Return whether a row gives each column's type, or lists its categories."""
    if "continuous" not in cells and not all(cell.lower() in _TYPES or " " in cell for cell in cells):
        return False
    types = [cell for cell in cells if cell and cell.lower() in _TYPES]
    roles = [word for cell in flags for word in _words(cell) if word.lower() in _ROLES]
    is_spelt_out = any(len(word) > 1 for word in (*types, *roles))
    return (bool(roles) or 2 * len(types) > len(cells)) and (is_spelt_out or letters_suffice)


def _words(cell: str) -> list[str]:
    return [word.replace("\\ ", " ") for word in re.split(r"(?<!\\) +", cell) if word]


def _field(name: str, kind: str, flags: str) -> Field:
    role = next((_ROLES[word] for word in flags.lower().split() if word in _ROLES), None)
    listed = _words(kind) if " " in kind else []
    return Field(
        name, None, declared="categories" if listed else _TYPES.get(kind.lower()), categories=listed, role=role
    )


def _header(fields: list[Field], last_line: int, titles: list[int]) -> Header:
    numeric = [number for number, field in enumerate(fields) if field.declared == "numbers"]
    names = [field.name for field in fields]
    layout = TableLayout(names, last_line + 1, header_line=last_line, numeric=numeric, used={*range(len(fields))})
    return Header(layout, fields, titles)
