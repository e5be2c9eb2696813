"""The names under which the values that a trainer logs are recorded. docs/watching.md states the rules."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_OF_TRAINING = re.compile(r"^train(ing)?[_/]|[_/](train(ing)?|step)$", re.IGNORECASE)
_SPLIT = "val|valid|validation|eval"
_OF_VALIDATION = re.compile(rf"^({_SPLIT})[_/]|[_/]({_SPLIT})$|_epoch(?=$|/)|/dataloader_idx_0$", re.IGNORECASE)
_USUAL = {"loss": "loss", "acc": "accuracy", "accuracy": "accuracy", "grad_norm": "gradient_norm"}
_OWN = ("step", "epoch", "seconds", "learning_rate")
"""The columns that Trainreel fills itself."""


def validation_name(key: str) -> str:
    """Return the name that a validation's value has if no other wants it: `loss` for `val_loss`."""
    return _plain(key, _OF_VALIDATION)


def is_of_training(key: str) -> bool:
    """Say whether a key's name tells that no validation logs it."""
    return key in _OWN or _OF_TRAINING.search(key) is not None


class LoggedNames:
    """Gives each key that a trainer logs a name of its own, which it keeps for the whole run.

    A step's value and a validation's may share a name, and then share a plot.
    """

    def __init__(self, monitor: str) -> None:
        """Start with no names. `monitor` is the key that chooses the best weights, and always gets its plain name."""
        self._monitor = monitor
        self._steps: dict[str | None, str] = {}
        """The key None is for the loss that a step gave, as against one that it logged."""
        self._validations: dict[str | None, str] = {}
        self._others: dict[str | None, str] = {}

    def is_of_steps(self, key: str) -> bool:
        return key in self._steps

    def of_step(self, logged: Mapping[str, Any], loss: Any) -> dict[str, Any]:
        if loss is not None and None not in self._steps:
            self._add(self._steps, None, "loss")
        self._add_plain(self._steps, logged, _OF_TRAINING)
        named = {self._steps[key]: value for key, value in logged.items()}
        return named if loss is None else {self._steps[None]: loss, **named}

    def of_validation(self, logged: Mapping[str, Any]) -> dict[str, Any]:
        if self._monitor in logged and self._monitor not in self._validations:
            self._add(self._validations, self._monitor, validation_name(self._monitor))
        self._add_plain(self._validations, logged, _OF_VALIDATION)
        return {self._validations[key]: value for key, value in logged.items()}

    def of_other(self, logged: Mapping[str, Any]) -> dict[str, Any]:
        """Name values from between the steps. Each has a plot to itself, where it cannot pass for a validation's."""
        plotted = {*self._steps.values(), *self._validations.values(), *_USUAL.values(), validation_name(self._monitor)}
        for key in logged.keys() - self._others.keys():
            self._add(self._others, key, f"{key} (logged)" if key in plotted else key)
        return {self._others[key]: value for key, value in logged.items()}

    def _add_plain(self, names: dict[str | None, str], logged: Mapping[str, Any], affixes: re.Pattern[str]) -> None:
        plain = {key: _plain(key, affixes) for key in logged if key not in names}
        for key in sorted(plain, key=lambda key: plain[key] != key):  # one that has its plain name keeps it
            if plain[key] == "accuracy" and _is_percentage(logged[key]):  # that plot shows a share
                self._add(names, key, f"{key} (logged)" if key == "accuracy" else key)
            else:
                self._add(names, key, plain[key])

    def _add(self, names: dict[str | None, str], key: str | None, wanted: str) -> None:
        taken = {*names.values(), *self._others.values(), *_OWN}
        name = key or wanted if wanted in taken else wanted
        while name in taken:
            name += " (logged)"
        names[key] = name


def _plain(key: str, affixes: re.Pattern[str]) -> str:
    rest = affixes.sub("", key) or key
    return _USUAL.get(rest.lower(), rest)


def _is_percentage(value: Any) -> bool:
    with suppress(TypeError, ValueError, RuntimeError):  # it is no one number, which the run remarks on
        return float(value) > 1
    return False
