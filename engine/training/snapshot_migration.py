"""Reading the snapshots of format 1, which kept some state in lists by position. They stay as they are in the file."""

from collections.abc import Sequence
from typing import Any

_BY_POSITION = "layout 1"
_EXTENSIONS = ("validation", "epoch_means", "schedule/", "user/")
"""The prefixes of the names of the extensions that format 1 had."""
_RULE_STATE = {
    "sgd": (),
    "momentum": ("velocity",),
    "adadelta": ("gradient_squares", "update_squares"),
    "rmsprop": ("squares", "velocity"),
    "adam": ("mean", "squares"),
    "adamw": ("mean", "squares"),
}


def from_layout_1(tree: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a `Snapshot`."""
    updater, settings, best = tree["updater"], tree["settings"], tree["best"]
    updater["carried"] = updater.pop("memory")
    updater["position"] = dict(zip(("epoch", "row", "shuffled", "length"), updater["position"], strict=True))
    updater["optimizer"] = _optimizer(settings["live"]["optimizer.kind"], updater["optimizer"])
    settings["schedules"] = settings.pop("courses")
    best["count"], best["misses"] = best.pop("counts")
    tree["clock"] = dict(zip(("seconds", "validating"), tree["clock"], strict=True))
    tree["extensions"] = {_BY_POSITION: tree["extensions"]}
    return tree


def extensions_by_name(states: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """Return a snapshot's extension states by name. `names` are a trainer's extensions, in the order that they run.

    Format 1's list can be named only now, since its order came from the stages of the user's objects.
    """
    if _BY_POSITION not in states:
        return states
    named = dict(zip((name for name in names if name.startswith(_EXTENSIONS)), states[_BY_POSITION], strict=True))
    named["epoch_means"] = dict(zip(("losses", "sums"), named["epoch_means"], strict=True))
    return named


def _optimizer(kind: str, state: Any) -> Any:
    if kind in _RULE_STATE:
        updates, *buffers = state
        return {"updates": updates} | {name: [buffer] for name, buffer in zip(_RULE_STATE[kind], buffers, strict=True)}
    return {"damping": state} if kind == "levenberg_marquardt" else state
