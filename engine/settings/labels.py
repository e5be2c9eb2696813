"""Wording a message for the window, which names its controls where the terminal names keys."""

import re

from trainreel.engine.settings.catalog import SETTINGS, find_setting
from trainreel.engine.settings.optimizer import KINDS
from trainreel.engine.settings.values import Setting

_CHOICE_TITLES = {kind: method.title for kind, method in KINDS.items()} | {
    ".": "point",
    ",": "comma",
    "mlp": "MLP",
    "cnn": "CNN",
    "deep_cnn": "deep CNN",
    "dilated_cnn": "dilated CNN",
    "lenet": "LeNet",
    "lstm": "LSTM",
    "python": "model file",
    "log_probabilities": "log-probabilities",
    "relu": "ReLU",
    "leaky_relu": "leaky ReLU",
    "gelu": "GELU",
    "silu": "SiLU",
    "elu": "ELU",
    "hdf5": "HDF5",
    "hdf5_list": "list of HDF5 files",
    "matlab": "MATLAB",
    "idx": "IDX",
    "dmy": "day, month, year",
    "mdy": "month, day, year",
    "ymd": "year, month, day",
    "min": "the lowest",
    "max": "the highest",
}
_SWITCH_TITLES = {"true": "on", "false": "off"}
_TERMINAL_PHRASES = {
    "pass --trust-code": "try again, and agree when you are asked",
    " (--remote-command)": "",
    "Write one with: trainreel export X.reel fixes.csv": "To get one, save a run's fixes as a table.",
    " For its metrics, use: trainreel show --metrics": "",
    "--set ": "set ",
}
"""What the window says in place of each phrase that only makes sense in a terminal."""

_NAMES = "|".join([*map(re.escape, SETTINGS), r"knobs\.[a-z\d_]{1,64}"])
# What is in quotes, or is part of a path, a longer name or a call, is the user's own text.
_KEY = re.compile(rf"""(?<![\w/\\.“"'`-])(?P<key>{_NAMES})(?![\w/\\(”"'`-]|\.\w)""")
_COLLECTION = r"\[[^\]]*\]|\{[^}]*\}"
_WORDS = r"[^\s,]+(?:(?:, | or )\w+\b(?!\.\w))*"
"""One value, or several as in `a, b or c`. It stops before another key."""
_KEY_WITH_VALUE = re.compile(rf"{_KEY.pattern}(?P<link>=| = | to | is set to | is )(?P<value>{_COLLECTION}|{_WORDS}|,)")
_ASSIGNMENT = re.compile(rf"'(?P<quoted>(?:{_NAMES})=[^']*)'|(?:{_NAMES})=\S+")
"""A change as it follows `--set`, perhaps quoted for a shell."""
_EXAMPLE = re.compile(rf"\b(such as|as in|or|got) ({_COLLECTION})")
_LINKS = {"=": " to ", " = ": " set to "}


def in_labels(text: str) -> str:
    """Return a message as the window shows it: with labels in place of keys, and values as the form writes them."""
    for phrase, words in _TERMINAL_PHRASES.items():
        text = text.replace(phrase, words)
    text = _ASSIGNMENT.sub(_spaced, text)
    if not _KEY.search(text):
        return text
    text = _KEY_WITH_VALUE.sub(_with_plain_value, text)
    text = _EXAMPLE.sub(lambda example: f"{example[1]} {_without_brackets(example[2])}", text)
    return _KEY.sub(lambda found: f"“{find_setting(found['key']).label}”", text)


def keys_named(text: str) -> list[str]:
    """Return the keys of the settings that a message names, in its order."""
    return _KEY.findall(_ASSIGNMENT.sub(_spaced, text))


def choice_title(choice: str) -> str:
    """Return the name under which the window lists one of a setting's choices."""
    return _CHOICE_TITLES.get(choice) or choice.replace("_", " ")


def _spaced(assignment: re.Match[str]) -> str:
    """Return an assignment without a shell's quotes, and with a space after each comma between its items."""
    return re.sub(r",(?=\w)", ", ", assignment["quoted"] or assignment[0])


def _with_plain_value(found: re.Match[str]) -> str:
    key, link, value = found.group("key", "link", "value")
    setting = find_setting(key)
    if link == " is " and not setting.choices:  # it quotes what the user gave, such as a pattern
        return found[0]
    return f"{key}{_LINKS.get(link, link)}{_plain_value(setting, value)}"


def _plain_value(setting: Setting, value: str) -> str:
    """Return a value, or several that are joined by commas and "or", as the setting's control shows them."""
    if value.startswith(("[", "{")):
        return _without_brackets(value)
    titles = _SWITCH_TITLES if setting.is_flag else {choice: choice_title(choice) for choice in setting.choices}
    titles = {choice: f"“{title}”" if "," in title else title for choice, title in titles.items()}
    if sign := next((sign for sign in ".," if sign in titles and value in (sign, f"{sign}.")), None):
        return titles[sign] + value[1:]
    return re.sub(r"\w+", lambda word: titles.get(word[0], word[0]), value)


def _without_brackets(collection: str) -> str:
    """Turn `["a", "b"]` into `a, b`, and `{a = [0], b = [1]}` into `a: 0; b: 1`."""
    if by_column := re.findall(r'"?([^{,"]+?)"? = \[([^\]]*)\]', collection):
        return "; ".join(f"{name.strip()}: {markers}" for name, markers in by_column).replace('"', "")
    inside = collection[1:-1]
    return inside if collection.startswith("{") else inside.replace('"', "") or "none"
