"""One declared value: reading it as users write it, and saying what it may be."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Annotated, Any

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from trainreel.engine.errors import InputError, listing
from trainreel.engine.file_names import refuse_unless_utf8

_BOUNDS = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most", "exclusiveMaximum": "below"}
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True, eq=False)
class Setting:
    """One declared setting. It parses and checks values, and describes them for forms, errors and the manual."""

    key: str
    field: FieldInfo
    _: KW_ONLY
    live: bool = False
    common: bool = False
    unset: str = ""
    slider: tuple[float, float] | None = None
    reader: Callable[[Any], Any] | None = None

    @property
    def label(self) -> str:
        return self.field.title or self.key

    @property
    def help(self) -> str:
        return self.field.description or ""

    @property
    def optional(self) -> bool:
        return self.field.default is None

    @property
    def is_flag(self) -> bool:
        return self._schemas[0].get("type") == "boolean"

    @property
    def is_path(self) -> bool:
        return self._schemas[0].get("format") == "path"

    @property
    def choices(self) -> list[str]:
        return list(self._schemas[0].get("enum", []))

    @property
    def allowed(self) -> str:
        """What the value may be, in words."""
        return ", or ".join(_phrase(schema) for schema in self._schemas)

    def read(self, given: Any) -> Any:
        """Return the checked value that `given` stands for: a typed value, TOML text, or bare text such as `.5`."""
        if self.reader is not None:
            return self.reader(given)
        if isinstance(given, str | PurePath) and self.is_path:
            refuse_unless_utf8(str(given))
        reason = ""
        # A period may be a list, but not by bare commas: 1,5 is more likely a decimal.
        for candidate in _interpretations(given, splits=self.field.annotation is not Any):
            try:
                return self._adapter.validate_python(candidate)
            except ValidationError as error:
                reason = reason or str(error.errors()[0].get("ctx", {}).get("error", ""))
        if isinstance(given, str) and re.fullmatch(r"\d+,\d+.*", given.strip()):
            reason = "write decimals with a point, and thousands without a comma"
        shown = spell(given)[:80] or "nothing"
        raise InputError(f"{self.key} must be {self.allowed}; got {shown}{f' ({reason})' if reason else ''}.")

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(Annotated[self.field.annotation, *self.field.metadata, None])  # type: ignore[arg-type]

    @cached_property
    def _schemas(self) -> list[dict[str, Any]]:
        schema = self._adapter.json_schema()
        return [option for option in schema.get("anyOf", [schema]) if option.get("type") != "null"]


def spell(value: Any, *, nested: bool = False) -> str:
    """Write a value as a user would type it. `Setting.read` gives it back exactly."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float():
            return re.sub(r"e([+-])0", r"e\1", repr(value).removesuffix(".0"))
        case str():
            return json.dumps(value, ensure_ascii=False) if nested else value
        case list() | tuple():
            return f"[{', '.join(spell(item, nested=True) for item in value)}]"
        case dict():
            return f"{{{', '.join(f'{_toml_key(name)} = {spell(item, nested=True)}' for name, item in value.items())}}}"
    return str(value)


def _toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name, ensure_ascii=False)


def toml_value(text: str) -> Any:
    """Return the value that `text` is in TOML, or else the text itself."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text


def _interpretations(given: Any, *, splits: bool) -> Iterator[Any]:
    """Yield what `given` might mean, the most literal first. With `splits`, commas may separate a list."""
    if isinstance(given, PurePath):
        given = str(given)
    if hasattr(given, "tolist"):  # NumPy's and torch's numbers
        given = given.tolist()
    if not isinstance(given, str):
        yield from (given, _int_if_whole(given), [given])
        return
    text = given.strip()
    value = toml_value(text)
    if isinstance(value, str):
        text = value
    with suppress(ValueError):
        value = float(text.replace("−", "-")) if isinstance(value, str) else value
    yield from (_int_if_whole(value), text, text.lower().replace("-", "_"), _TRUTH.get(text.lower(), text))
    if given.isspace():  # a space or a tab can be a separator
        yield given
    if text != given.strip():  # it was quoted, so a comma is part of the name
        yield [text]
    if splits:
        items = [item.strip() for item in text.split(",")]
        yield from ([toml_value(item.replace("−", "-")) for item in items], items)


def _int_if_whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _phrase(schema: dict[str, Any]) -> str:
    if "phrase" in schema:
        return str(schema["phrase"])
    if "enum" in schema or "const" in schema:
        return listing(schema.get("enum") or [schema["const"]], "or")
    if schema["type"] == "boolean":
        return "true or false"
    if schema["type"] == "array":
        return f"a list, each item {_phrase(schema['items'])}"
    bounds = [f"{words} {schema[name]:,}" for name, words in _BOUNDS.items() if schema.get(name, 1e15) < 1e15]
    noun = "a whole number" if schema["type"] == "integer" else "a number"
    return f"{noun} that is {' and '.join(bounds)}" if bounds else noun
