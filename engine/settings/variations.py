"""The values that a sweep tries for one setting: a list of choices or a range, as users write them or as offered."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from trainreel.engine.errors import InputError
from trainreel.engine.settings.catalog import find_setting, read_schedules
from trainreel.engine.settings.declare import Section
from trainreel.engine.settings.knobs import is_knob
from trainreel.engine.settings.optimizer import KINDS
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.values import spell

MAX_CHOICES = 1000
_LOGARITHMIC_RATIO = 10
_NUMBER = r"\s*([-−+]?[\d.,_]*\d(?:[eE][-−+]?\d+)?)\s*"
_RANGE = re.compile(rf"{_NUMBER}(?:\.\.|…){_NUMBER}")
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'[^']*')"""
_CHOICE = re.compile(rf"(?:^|\|)((?:{_QUOTED}|[^|])*)")

_OFFERED = {
    "optimizer.weight_decay": "1e-6..0.1",
    "optimizer.rho": "0.9..0.999",
    "optimizer.epsilon": "1e-9..1e-4",
    "optimizer.momentum": "0.5..0.95",
    "optimizer.clip_norm": "0.1..10",
    "optimizer.kind": "adadelta|momentum|rmsprop|adamw",
    "model.dropout": "0..0.5",
    "model.hidden": "[32, 32]|[64, 64]|[128, 128]|[64, 64, 64]",
    "model.activation": "relu|gelu|silu|tanh",
    "training.batch_size": "32|64|128|256",
    "training.ema": "off|0.99|0.999",
    "stop.max_epochs": "10|30|100",
}
_FACTORS = (0.5, 1, 2)
_TUNED_RATE = 0.005
"""A learning rate within a factor of ten of the tuned preset's, which is known only once the data is read."""
_USUALLY_SEARCHED = ("optimizer.learning_rate", "optimizer.weight_decay", "model.dropout")


class Choices(Section):
    """A list of values to try, each as JSON."""

    values: tuple[JsonValue, ...]

    @property
    def text(self) -> str:
        """The list as a user would type it."""
        return "|".join(spell(value, nested=isinstance(value, str) and "|" in value) for value in self.values)


class Span(Section):
    """A range of numbers to search, with both ends in it."""

    low: float
    high: float
    is_whole: bool = False

    @property
    def is_logarithmic(self) -> bool:
        """Whether each factor of the range gets the same share of the search, rather than each stretch."""
        return self.low > 0 and self.high / self.low >= _LOGARITHMIC_RATIO * (1 - 1e-9)

    @property
    def values(self) -> tuple[JsonValue, ...]:
        """The two ends."""
        return self.rounded(self.low), self.rounded(self.high)

    @property
    def text(self) -> str:
        """The range as a user would type it."""
        return f"{spell(self.low)}..{spell(self.high)}"

    def rounded(self, value: float) -> float:
        """Return a value of the range with no more digits than a person would type."""
        if self.is_whole:
            return round(value)
        size = value if self.is_logarithmic else self.high - self.low
        return min(max(round(value, 2 - math.floor(math.log10(size))), self.low), self.high)


Variation = Choices | Span


def varied_key(key: str) -> str:
    """Return the key in its usual spelling, or raise `InputError` with the nearest one."""
    return "schedules" if key.strip().lower() == "schedules" else find_setting(key).key


def read_variation(key: str, given: Any) -> Variation:
    """Return what `given` stands for: a list of values, or a text such as `a|b|c` or `low..high`."""
    key = varied_key(key)
    if isinstance(given, Choices | Span):
        return given
    if isinstance(given, str):
        if key != "schedules" and (ends := _RANGE.fullmatch(given)):
            if "..." in given:  # 0.1...5 could end at 5 or at 0.5
                raise InputError(f"{key} is varied over {given[:80]}. Write a range with two dots, as in 0.1..0.5.")
            return _span(key, *ends.groups())
        given = _listed(key, given)
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise InputError(f'{key} is varied over {spell(given)[:80]}. Give a list, or a range such as "0.1..1".')
    values: list[JsonValue] = []
    for count, item in enumerate(given, 1):
        if count > MAX_CHOICES:
            raise InputError(f"{key} is varied over more than {MAX_CHOICES:,} values. Give fewer, or a range.")
        value = read_schedules(item) if key == "schedules" else find_setting(key).read(item)
        if (plain := to_jsonable_python(value, exclude_none=True)) not in values:
            values.append(plain)
    if not values:
        raise InputError(f"{key} is varied over no values. Give some, or leave it out.")
    return Choices(values=tuple(values))


def offered(recipe: Recipe) -> dict[str, Variation]:
    """Return sensible values to try for the settings that matter to this recipe, the most useful first."""
    keys = dict.fromkeys([*_USUALLY_SEARCHED, *_OFFERED, *filter(is_knob, recipe.settings)])
    return {key: variation for key in keys if (variation := offered_for(key, recipe))}


def usual_search(recipe: Recipe) -> dict[str, Variation]:
    """Return what a search varies if the user names nothing."""
    return {key: variation for key, variation in offered(recipe).items() if key in _USUALLY_SEARCHED}


def offered_for(key: str, recipe: Recipe) -> Variation | None:
    """Return sensible values to try for one setting, or None if it does not apply or only the user can know them."""
    if key == "schedules" or (key.startswith("model.") and recipe.model.source is not None):
        return None
    setting, value = find_setting(key), recipe[key]
    is_tuned = recipe.is_left_to_tuned and recipe.optimizer.kind in (None, "adamw")
    kind = "adamw" if is_tuned else recipe.completed(None).optimizer.kind or "adadelta"
    if key == "optimizer.learning_rate" and value is None and is_tuned and not recipe.model.is_pretrained:
        value = _TUNED_RATE
    if key.startswith("optimizer.") and key != "optimizer.kind" and value is None:
        value = KINDS[kind].defaults.get(key.partition(".")[2])
        if value is None:
            return None
    if key == "optimizer.learning_rate" or is_knob(key):
        return read_variation(key, f"{value / 10:.3g}..{value * 10:.3g}") if value and value > 0 else None
    if key == "optimizer.weight_decay" and kind == "adamw":  # which multiplies it by the learning rate
        return read_variation(key, "0.001..1")
    if key == "model.hidden" and value:
        return read_variation(key, [[max(round(size * factor), 1) for size in value] for factor in _FACTORS])
    if key == "stop.max_epochs" and isinstance(value, float):
        return read_variation(key, [value * factor for factor in _FACTORS])
    if key in _OFFERED:
        return read_variation(key, _OFFERED[key])
    if setting.is_flag:
        return Choices(values=(False, True))
    choices = tuple(choice for choice in setting.choices if choice != "auto")
    return Choices(values=choices) if len(choices) > 1 else None


def _span(key: str, *ends: str) -> Span:
    low, high = (find_setting(key).read(end) for end in ends)
    if isinstance(low, bool) or not isinstance(low, int | float) or not isinstance(high, int | float):
        raise InputError(f"{key} is not a number, so it has no range. List its values, as in a|b|c.")
    if low == high:
        raise InputError(f"The range of {key} begins and ends at {spell(low)}. Give two different ends.")
    return Span(low=min(low, high), high=max(low, high), is_whole=isinstance(low, int) and isinstance(high, int))


def _listed(key: str, text: str) -> list[str]:
    """Split a text at each | that is not within quotes."""
    items = [item.strip() for item in _CHOICE.findall(text) if item.strip()]
    if len(items) == 1 and "," in items[0] and not items[0].startswith(("[", "{", '"', "'")):
        raise InputError(
            f"{key} is varied over {text[:80]}, which is one value. "
            "Separate values with |, as in a|b|c, and write decimals with a point."
        )
    return items
