"""Values as they are shown and typed in the window: a list is "64, 64", with no brackets and no quotes."""

import csv
import re
from contextlib import suppress
from typing import Any

from trainreel.engine.errors import InputError
from trainreel.engine.settings.labels import in_labels
from trainreel.engine.settings.values import Setting, spell, toml_value

_NO_ITEMS = "none"
_POINTS = "at "
_REPEATING = re.compile(r"every (?P<every>.+?)(?:,? after (?P<after>.+))?")
_BY_COLUMN = "data.missing"
_ALLOWED = {
    _BY_COLUMN: "markers such as -999, or markers by column, as in glucose: 0; insulin: 0",
    "model.args": "names with values, such as width = 64, depth = 2",
    "data.image_size": "auto, a side, or a height and a width, up to 4,096",
}
"""What a value may be, where the terminal's words describe a way of writing that the window does not use."""


def plain_text(setting: Setting, value: Any) -> str:
    """Return a value as a field shows it. `typed_value` gives it back exactly."""
    text = _plain(setting, value)
    if not isinstance(value, list | tuple | dict):
        return text
    with suppress(InputError):
        if setting.read(typed_value(setting, text)) == value:
            return text
    return spell(value)


def typed_value(setting: Setting, text: str) -> Any:
    """Return what a field's text stands for, as `Setting.read` takes it. A recipe's way of writing works too."""
    if text.startswith(("[", "{")) and toml_value(text) != text:
        return text
    if _is_period(setting):
        return _period(text)
    if setting.key == "model.args":
        table = toml_value(f"{{{text}}}")
        return table if isinstance(table, dict) else text
    if setting.key == "model.hidden" and text.lower() == _NO_ITEMS:
        return []
    if setting.key == _BY_COLUMN and all(": " in part for part in text.split(";")):
        columns = (part.rpartition(": ") for part in text.split(";"))
        return {name.strip(): list(map(toml_value, _items(markers))) for name, _, markers in columns}
    return _items(text) if '"' in text and "," in text and not setting.is_path else text


def plain_allowed(setting: Setting) -> str:
    """Return what may be typed into a setting's field."""
    if _is_period(setting):
        return setting.allowed.replace('"', "").replace(
            "{every, after}, a list of points", "“every 100 after 500”, “at 10, 50”"
        )
    return _ALLOWED.get(setting.key) or re.sub(r"\[([^\]]*)\]", r"\1", setting.allowed)


def plain_error(setting: Setting, error: InputError) -> str:
    """Return the message about a wrong value, with labels for keys, and with its examples as they are typed here."""
    return in_labels(str(error).replace(setting.allowed, plain_allowed(setting)).replace(setting.key, setting.label, 1))


def _plain(setting: Setting, value: Any) -> str:
    if isinstance(value, list | tuple):
        return (_POINTS if _is_period(setting) else "") + (_listed(value) or _NO_ITEMS)
    if not isinstance(value, dict):
        return spell(value)
    if _is_period(setting):
        return " ".join(f"{word} {spell(value[word])}" for word in ("every", "after") if word in value)
    if setting.key == _BY_COLUMN:
        return "; ".join(f"{name}: {_listed(markers)}" for name, markers in value.items())
    return spell(value)[1:-1]


def _listed(items: list[Any] | tuple[Any, ...]) -> str:
    """Join items with commas. One that has a comma of its own goes in quotes."""
    texts = map(spell, items)
    return ", ".join('"' + text.replace('"', '""') + '"' if "," in text else text for text in texts)


def _items(text: str) -> list[str]:
    return [item.strip() for item in next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])]


def _is_period(setting: Setting) -> bool:
    return setting.field.annotation is Any


def _period(text: str) -> Any:
    if text.startswith(_POINTS):
        return list(map(toml_value, _items(text.removeprefix(_POINTS))))
    if found := _REPEATING.fullmatch(text):
        return {word: toml_value(amount) for word, amount in found.groupdict().items() if amount}
    return text
