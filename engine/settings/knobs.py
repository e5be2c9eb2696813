"""Knobs: live settings that a user's code declares, such as a KL weight. Each has the key `knobs.NAME`."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from numbers import Real
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StrictStr
from pydantic.fields import FieldInfo

from trainreel.engine.errors import Unfit
from trainreel.engine.settings.declare import Number, phrase
from trainreel.engine.settings.values import Setting

MAX_KNOBS = 32
_KEY = r"^knobs\.\w{1,64}$"
_HELP = "A number that your code declares in its knobs, and reads at each step."

KnobKey = Annotated[StrictStr, Field(pattern=_KEY), AfterValidator(str.lower), phrase("knobs.NAME")]


def knob_key(name: str) -> str:
    """Return the key of the knob that the user's code calls `name`. Like all keys, it is in lower case."""
    return f"knobs.{name.strip().lower().replace('-', '_').replace(' ', '_')}"


def is_knob(key: str) -> bool:
    return key.startswith("knobs.") and re.fullmatch(_KEY, key) is not None


def recorded_name(key: str) -> str:
    """Return the name under which a scheduled setting is recorded with each step."""
    return key if is_knob(key) else key.partition(".")[2]


@lru_cache(maxsize=4 * MAX_KNOBS)
def knob_setting(key: str) -> Setting:
    declared = Field(None, title=key.partition(".")[2], description=_HELP)
    field = FieldInfo.from_annotated_attribute(Number | None, declared)  # type: ignore[arg-type]
    return Setting(key, field, live=True, common=True, unset="as your code has it")


def checked_knobs(knobs: Any) -> dict[str, float]:
    advice = 'Write a dict of names and numbers, such as {"beta": 1.0}.'
    if not isinstance(knobs, Mapping):
        raise Unfit("knobs", f"it is of the type {type(knobs).__name__}", advice)
    for name, value in knobs.items():
        if not isinstance(name, str) or not is_knob(knob_key(name)):
            raise Unfit("knobs", f"{name!r} is no name of up to 64 letters, digits and underscores", advice)
        if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
            raise Unfit("knobs", f"its {name} is not a finite number", advice)
    if len(knobs) > MAX_KNOBS:
        raise Unfit("knobs", f"it has {len(knobs):,} entries", f"Keep at most {MAX_KNOBS}.")
    if len(set(map(knob_key, knobs))) < len(knobs):
        raise Unfit("knobs", "two of its names differ only in their letter case", "Rename one.")
    return knobs if isinstance(knobs, dict) else dict(knobs)
