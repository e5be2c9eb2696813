"""Checking that a user's object fits the name that it has, as far as that shows without calling it."""

import inspect
from collections.abc import Mapping
from typing import Any

from trainreel.engine.errors import Unfit
from trainreel.engine.settings.knobs import checked_knobs
from trainreel.engine.tasks.user_steps import takes_knobs

_PARAMETERS = {
    "split_metrics": ("outputs", "targets"),
    "training_step": ("model", "batch"),
    "validation_step": ("model", "batch"),
    "configure_optimizers": ("model",),
    "collate_fn": ("samples",),
}
NEWER_NAMES = (*_PARAMETERS, "knobs")
"""The names that a model file can define from code rules 2 on. An older file may use them for anything."""


def check_fit(name: str, value: Any) -> Any:
    """Return the value as a run takes it, or raise `Unfit`."""
    if name == "knobs":
        return checked_knobs(value)
    parameters = _PARAMETERS[name]
    advice = f"Write it as a function {name}({', '.join(parameters)})."
    if not callable(value):
        raise Unfit(name, f"it is of the type {type(value).__name__}", advice)
    keywords = {"knobs": None} if name.endswith("_step") and _has_signature(value) and takes_knobs(value) else {}
    if not takes(value, len(parameters), keywords):
        raise Unfit(name, f"it takes ({', '.join(inspect.signature(value).parameters)})", advice)
    return value


def takes(function: Any, count: int, keywords: Mapping[str, Any] | None = None) -> bool:
    """Say whether a function can be called with this many arguments, and these keywords."""
    if not _has_signature(function):
        return callable(function)
    try:
        inspect.signature(function).bind(*range(count), **(keywords or {}))
    except TypeError:
        return False
    return True


def _has_signature(function: Any) -> bool:
    try:
        inspect.signature(function)
    except (TypeError, ValueError):  # it is not callable, or is written in C
        return False
    return True
