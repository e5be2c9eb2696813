"""The engine's messages, as the window words them."""

import ast
import re
from pathlib import Path

import pytest

from trainreel.engine.settings.catalog import SETTINGS
from trainreel.engine.settings.labels import in_labels, keys_named

ROOT = Path(__file__).parents[3]
KEY = re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, SETTINGS))})\b|--set\b|--trust-code")
# These are read in a terminal or in a script, and never in the window.
NOT_FOR_THE_WINDOW = ("`trainreel settings` prints this page", "Give watch settings=")


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Lower training.batch_size or data.memory_mb.", "Lower “Batch size” or “Memory (MB)”."),
        ("Set model.kind to cnn or mlp, or data.task to auto.", "Set “Network” to CNN or MLP, or “Task” to auto."),
        ("Or --set model.hidden=[64, 32].", "Or set “Hidden sizes” to 64, 32."),
        ("Branch with training.batch_size = 32.", "Branch with “Batch size” set to 32."),
        ("set data.inputs=a,b and data.companions=false.", "set “Inputs” to a, b and “Find splits” to off."),
        ("""set 'data.target=["pm2.5", "a b"]'.""", "set “Target” to pm2.5, a b."),
        ("""set 'data.missing={"pm2.5" = [0], b = [1, 2]}'.""", "set “Missing values” to pm2.5: 0; b: 1, 2."),
        ("set 'data.inputs=wind dir,pm2.5,rain'.", "set “Inputs” to wind dir, pm2.5, rain."),
        ("Set model.hidden, as in [64, 64].", "Set “Hidden sizes”, as in 64, 64."),
        ("To read them, set data.decimal=,.", "To read them, set “Decimal sign” to comma."),
        ("Set data.date_order to dmy or mdy.", "Set “Date order” to “day, month, year” or “month, day, year”."),
        ("data.group is [a-z]+,x, which is no column.", "“Group” is [a-z]+,x, which is no column."),
        ("knobs.beta has a schedule.", "“beta” has a schedule."),
    ],
)
def test_a_message_names_controls_and_values_as_the_form_does(message, shown):
    assert in_labels(message) == shown


@pytest.mark.parametrize(
    "text", ["data.path.csv", "/x/model.source", r"C:\x\data.time", "“data.time”", '"data.time"', "self.model.output"]
)
def test_a_users_text_that_looks_like_a_key_is_left_alone(text):
    message = f"There is no {text} or [1, 2]."
    assert in_labels(message) == message
    assert keys_named(f"{message} Check data.path, or set 'data.inputs=[]'.") == ["data.path", "data.inputs"]


def test_no_two_settings_share_a_label_so_that_a_label_names_one_control():
    assert len({setting.label for setting in SETTINGS.values()}) == len(SETTINGS)


def test_no_message_in_the_source_keeps_a_key_or_a_flag_in_the_window():
    sources = [path.read_text("utf-8") for folder in ("engine", "gui") for path in (ROOT / folder).rglob("*.py")]
    texts = [text for source in sources if KEY.search(source) for text in _texts(ast.parse(source))]
    messages = [text for text in texts if " " in text and KEY.search(text)]
    shown = [in_labels(text) for text in messages if not any(words in text for words in NOT_FOR_THE_WINDOW)]
    assert len(shown) > 150
    assert [text for text in shown if KEY.search(text)] == []


def _texts(node):
    """Yield the string literals under a node, but for docstrings. An f-string has X for each of its fields."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "X" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from _texts(child)
