"""Fixes: the samples that a run leaves out or gives another label, and the reading of their ids as users write them.

Here an id is only text. `data/ids.py` finds the sample that it names.
"""

import hashlib
import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from pathlib import PurePath
from typing import Any, Self

from trainreel.engine.errors import InputError
from trainreel.engine.settings.values import spell, toml_value

EXCLUDE, RELABEL = "samples.exclude", "samples.relabel"
FIX_KEYS = (EXCLUDE, RELABEL)
MAX_FIXES = 100_000
"""The most ids that each of the two settings may hold."""
_LONGEST_ID = 4096

Label = str | float
"""A class's name, or a number in the target's units."""

_NOTHING = ("", "none", "off")
_SPLITS = {"train": "train", "validation": "validation", "val": "validation", "test": "test"}
_THOUSANDS = r"[1-9]\d{0,2}(?:,\d{3})+"
_NUMBER = re.compile(rf"(?i)(?:(?:line|row)\s*)?([0-9]{{1,18}}|{_THOUSANDS})")
_NUMBERS = re.compile(r"(?i)(?:(?:\w+:)?\d+\s+)+(?:\w+:)?\d+")
_ID_ADVICE = "An id is a line or a row number from 1, such as 12 or test:12, or a file's path."


@dataclass(frozen=True)
class Fixes:
    """The values of the two settings. A sample may be in both: its new label then waits until it is taken back in."""

    excluded: frozenset[str] = frozenset()
    labels: Mapping[str, Label] = field(default_factory=dict)
    """The new label, by id."""

    @classmethod
    def of(cls, exclude: Iterable[int | str] | None, relabel: Mapping[str, Label] | None) -> Self:
        """Return the fixes that these values of the settings, which have been read, stand for."""
        return cls(frozenset(map(str, exclude or ())), dict(relabel or {}))

    def __bool__(self) -> bool:
        return bool(self.excluded or self.labels)

    @property
    def ids(self) -> list[str]:
        """Every sample that has a fix, in order."""
        return sorted(self.excluded | self.labels.keys(), key=_id_order)

    @cached_property
    def digest(self) -> str:
        """A hash that is equal for equal fixes."""
        return hashlib.sha256(repr((sorted(self.excluded), sorted(self.labels.items()))).encode()).hexdigest()

    def without(self, ids: Iterable[str]) -> Self:
        """Return the fixes with these samples as the data has them: neither excluded nor relabelled."""
        undone = set(ids)
        return type(self)(self.excluded - undone, {id_: new for id_, new in self.labels.items() if id_ not in undone})

    def as_settings(self) -> dict[str, Any]:
        """Return the values of both settings, by key. They are in order, and a bare number in the list is an int."""
        excluded = [int(id_) if _is_number(id_) else id_ for id_ in sorted(self.excluded, key=_id_order)]
        return {EXCLUDE: excluded, RELABEL: {id_: self.labels[id_] for id_ in sorted(self.labels, key=_id_order)}}

    def changes_from(self, earlier: "Fixes") -> dict[str, Any]:
        """Return the edits, by key, that turn the earlier fixes into these."""
        before = earlier.as_settings()
        return {key: value for key, value in self.as_settings().items() if value != before[key]}


def read_exclude(given: Any) -> list[int | str]:
    """Return the value of `samples.exclude` for a collection of ids, one id, or text such as `12, 40` or `[12, 40]`."""
    given = given.tolist() if hasattr(given, "tolist") else given
    ids = _listed(given) if isinstance(given, str) else given
    if isinstance(ids, Mapping):
        raise InputError(f"{EXCLUDE} must be a list of ids, such as [12, 40]; got a table. Labels go in {RELABEL}.")
    ids = ids if isinstance(ids, list | tuple | set | frozenset | range) else [ids]
    _refuse_too_many(EXCLUDE, len(ids))
    value: list[int | str] = Fixes(frozenset(read_id(each, EXCLUDE) for each in ids)).as_settings()[EXCLUDE]
    return value


def read_relabel(given: Any) -> dict[str, Label]:
    """Return the value of `samples.relabel` for a mapping, or text such as `12=cat, 40=dog`, TOML or JSON."""
    pairs = _paired(given) if isinstance(given, str) else [*_flattened(given)] if isinstance(given, Mapping) else None
    if pairs is None:
        raise InputError(
            f"{RELABEL} must be a table from id to label, such as 12=cat,40=dog; got {spell(given)[:80] or 'nothing'}."
        )
    _refuse_too_many(RELABEL, len(pairs))
    labels: dict[str, Label] = {}
    for written, label in pairs:
        id_ = read_id(written, RELABEL)
        new = _read_label(id_, label)
        if labels.setdefault(id_, new) != new:
            raise InputError(f"{RELABEL} gives {id_} two labels, {spell(labels[id_])} and {spell(new)}. Keep one.")
    value: dict[str, Label] = Fixes(labels=labels).as_settings()[RELABEL]
    return value


def read_id(given: Any, key: str) -> str:
    """Return an id in its one spelling: `12` for 12.0 or "line 12", and `cat/1.png` for `.\\cat\\1.png`."""
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, float) and given.is_integer():
        given = int(given)
    is_text = isinstance(given, str | PurePath) or type(given) is int
    id_ = plain_id(str(given)) if is_text else ""
    if not id_ or len(id_) > _LONGEST_ID or re.fullmatch(r"0|[-−]\d+|\d*\.\d+", id_):
        raise InputError(f"{key} has {spell(given, nested=True)[:80] or 'nothing'}, which is no id. {_ID_ADVICE}")
    return id_


def plain_id(text: str) -> str:
    """Return the text without what may differ between two spellings of one id."""
    split, rest = split_prefix(text.strip())
    head, colon, tail = rest.rpartition(":")
    if number := _NUMBER.fullmatch(tail.strip()):
        rest = f"{head.strip()}{colon}{int(number[1].replace(',', ''))}"
    else:
        rest = re.sub(r"^(\./)+", "", re.sub(r"/(\.?/)+", "/", rest.replace("\\", "/")))
    return rest if split == "train" else f"{split}:{rest}"


def split_prefix(id_: str) -> tuple[str, str]:
    """Return the split whose own file or array an id names, which is `train` for a bare one, and the rest of it."""
    prefix, colon, rest = id_.partition(":")
    split = _SPLITS.get(prefix.strip().lower()) if colon else None
    return (split, rest.strip()) if split else ("train", id_)


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 18


def _id_order(id_: str) -> tuple[str, int]:
    head, _, tail = id_.rpartition(":")
    return (head, int(tail)) if _is_number(tail) else (id_, 0)


def _refuse_too_many(key: str, count: int) -> None:
    if count > MAX_FIXES:
        raise InputError(f"{key} has {count:,} ids, and the limit is {MAX_FIXES:,}. Mend the data's files instead.")


def _listed(text: str) -> Any:
    text = text.strip()
    if text.lower() in _NOTHING:
        return []
    if text.startswith(("[", "{", '"', "'")) and (value := _structured(text)) != text:
        return value
    text = re.sub(rf"(?i)\b(?:line|row) ({_THOUSANDS})\b", lambda found: found[1].replace(",", ""), text)
    is_bracketed = text[0] + text[-1] in ("[]", "()")
    unclear = None if is_bracketed else re.search(rf"(?<![^\s;:])({_THOUSANDS})(?![^\s;])", text)
    if unclear and len(unclear[1]) < len("100,000,000"):  # nobody looks through that many rows
        one, several = unclear[1].replace(",", ""), unclear[1].replace(",", ", ")
        raise InputError(f"In {EXCLUDE}, {unclear[1]} could be one id or several. Write {one}, or [{several}].")
    items = _items(text[1:-1] if is_bracketed else text)
    return [_unquoted(id_) for item in items for id_ in (item.split() if _NUMBERS.fullmatch(item) else [item])]


def _paired(text: str) -> Any:
    """Return the ids and labels in a text as pairs, or None if it is no table."""
    text = text.strip()
    if text.lower() in _NOTHING:
        return []
    if text.startswith("{") and (value := _structured(text, object_pairs_hook=list)) != text:
        return value if isinstance(value, list) else list(_flattened(value))
    items = _items(text[1:-1] if text[0] + text[-1] == "{}" else text)
    halves = [item.partition("=") if "=" in item else item.rpartition(":") for item in items]
    if not all(id_ and sign for id_, sign, _ in halves):
        return None
    return [(_unquoted(id_), _unquoted(label)) for id_, _, label in halves]


def _flattened(table: Mapping[Any, Any]) -> Iterable[tuple[Any, Any]]:
    """Yield a table's pairs. TOML has taken the dot in an unquoted `1.png` for a table within it."""
    for name, value in table.items():
        if isinstance(value, dict) and value:
            yield from ((f"{name}.{rest}", label) for rest, label in _flattened(value))
        else:
            yield name, value


def _structured(text: str, **options: Any) -> Any:
    """Return the value that the text is in JSON or TOML, or else the text itself."""
    if not re.search(r"(?<!\\)\\(?:\\\\)*[bfnrt]", text):  # in a Windows path, \n is no new line
        with suppress(ValueError, RecursionError):
            return json.loads(text, **options)
        return toml_value(text)
    return text


def _items(text: str) -> list[str]:
    """Cut a text at the commas, semicolons and line ends that are not within quotes."""
    found = re.findall(r"""(?:"[^"]*"|(?<!\w)'[^']*'|[^,;\n])+""", text)
    return [item.strip() for item in found if item.strip()]


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _read_label(id_: str, given: Any) -> Label:
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, bool):
        return spell(given)
    if isinstance(given, str) and given.strip():
        return given.strip()
    with suppress(OverflowError):
        if isinstance(given, Real) and math.isfinite(given):
            return given if isinstance(given, int) else float(given)
    shown = spell(given, nested=True)[:80] or "nothing"
    raise InputError(f"{RELABEL} gives {id_} the label {shown}. Give a class's name, or a finite number.")
