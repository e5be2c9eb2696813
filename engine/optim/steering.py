"""The window's optimizer settings, found under a torch optimizer's own names and written into its groups."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from trainreel.engine.errors import InputError
from trainreel.engine.settings.catalog import SETTINGS
from trainreel.engine.settings.optimizer import OptimizerSettings

Group = dict[str, Any]

_KEYS: dict[str, tuple[tuple[str, int | None], ...]] = {
    "learning_rate": (("lr", None),),
    "rho": (("betas", 1), ("rho", None), ("alpha", None)),
    "epsilon": (("eps", None),),
    "momentum": (("betas", 0), ("momentum", None)),
    "nesterov": (("nesterov", None),),
    "weight_decay": (("weight_decay", None),),
}
"""For each setting, the keys of a parameter group that may hold it, with its place if the key holds several."""
_SCALED = ("learning_rate", "weight_decay")
"""The settings in which parameter groups differ on purpose, so that an edit keeps their ratios."""


class _Place(NamedTuple):
    """Where one group keeps one setting."""

    group: Group
    key: str
    slot: int | None

    def read(self) -> Any:
        value = self.group[self.key] if self.slot is None else self.group[self.key][self.slot]
        return value.item() if isinstance(value, Tensor) else value

    def write(self, value: Any) -> None:
        held = self.group[self.key]
        if self.slot is not None:
            self.group[self.key] = (*held[: self.slot], value, *held[self.slot + 1 :])
        elif isinstance(held, Tensor):
            held.fill_(value)
        else:
            self.group[self.key] = value


class Steering:
    """Writes edited settings over the values that the user's code gives the groups, and can take them out again.

    A scaled setting multiplies each group's own value by the setting ÷ its anchor. The anchor is the leading group's
    own value at the last edit, so that the run goes on from what was typed. Any other replaces the groups' values.
    """

    def __init__(self, groups: list[Group]) -> None:
        self.found = {name: value for name in _KEYS if (value := _first_value(name, groups)) is not None}
        """The settings that the optimizer has, as its code gave them."""
        self._anchors = dict(self.found)
        self._edited: list[str] = []
        self._wanted: dict[str, Any] = {}
        """The settings that differ from the code's, or have been edited."""
        self._laid: list[tuple[_Place, Any, Any]] = []
        """Each place that has been written to, with its own value and that written."""

    @property
    def is_active(self) -> bool:
        return bool(self._wanted)

    def set(self, groups: list[Group], settings: OptimizerSettings, edited: set[str]) -> None:
        """Take new settings and write them into the groups. `edited` names those that the user has just changed."""
        self.lift()
        for name in sorted(edited & self.found.keys()):
            self._edited = list(dict.fromkeys([*self._edited, name]))
            if name in _SCALED:  # where a scheduler has it at 0, what was typed takes the place of the code's value
                self._anchors[name] = _leading(name, groups).read() or self.found[name]
        values = {name: getattr(settings, name) for name in self.found}
        self._wanted = {name: v for name, v in values.items() if v != self.found[name] or name in self._edited}
        self.lay(groups)

    def lay(self, groups: list[Group]) -> None:
        """Write the settings over the groups' own values, remembering those for `lift`."""
        self.lift()
        for name, value in self._wanted.items():
            for place in _places(name, groups):
                own, anchor = place.read(), self._anchors[name]
                place.write(value * (own / anchor) if name in _SCALED and anchor else value)
                self._laid.append((place, own, place.read()))

    def lift(self) -> None:
        """Give the groups their own values back. One that the user's code has written meanwhile stays."""
        for place, own, written in self._laid:
            if place.read() == written:
                place.write(own)
        self._laid = []

    def overwritten(self, groups: list[Group]) -> dict[str, Any]:
        """Return the scaled settings to which the user's code has given new values since `lay`, with those values."""
        present = set(map(id, groups))
        keys = {
            place.key
            for place, own, written in self._laid
            if id(place.group) not in present or not (place.read() == written or place.read() is own)
        }
        return {name: self.present(name, groups) for name in _SCALED if _KEYS[name][0][0] in keys}

    def present(self, name: str, groups: list[Group]) -> Any:
        """Return the value that the leading group would take the next step with."""
        return _leading(name, groups).read() if name in self.found else None

    def leading_group(self, name: str, groups: list[Group]) -> int | None:
        """Return the number of the group whose value stands for all, or None if the optimizer lacks the setting."""
        return [id(group) for group in groups].index(id(_leading(name, groups).group)) if name in self.found else None

    def state_dict(self) -> dict[str, Any]:
        return {"found": self.found, "anchors": self._anchors, "edited": self._edited}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.found, self._anchors, self._edited = dict(state["found"]), dict(state["anchors"]), list(state["edited"])
        self._wanted = {}


def allow_momentum(optimizers: Iterable[torch.optim.Optimizer], settings: OptimizerSettings) -> None:
    """Give RMSprop the buffers that it lacks if it began without momentum."""
    for optimizer in optimizers:
        if isinstance(optimizer, torch.optim.RMSprop) and settings.momentum:
            for state in filter(None, optimizer.state.values()):
                state.setdefault("momentum_buffer", torch.zeros_like(state["square_avg"]))


def _places(name: str, groups: list[Group]) -> list[_Place]:
    places = []
    for group in groups:
        for key, slot in _KEYS[name]:
            is_meant = key != "alpha" or "centered" in group  # only RMSprop's alpha is a decay rate
            if key in group and is_meant and isinstance((place := _Place(group, key, slot)).read(), int | float):
                places.append(place)
                break
    return places


def _base(place: _Place) -> Any:
    """Return a group's value before any scheduler has scaled it."""
    if place.key != "lr":
        return place.read()
    return float(place.group.get("max_lr") or place.group.get("initial_lr", place.read()))


def _leading(name: str, groups: list[Group]) -> _Place:
    """Return the place whose value stands for all groups: the first that is not 0."""
    places = _places(name, groups)
    return next((place for place in places if _base(place)), places[0])


def _first_value(name: str, groups: list[Group]) -> Any:
    """Return a setting as the groups have it, or None if they have none that is within the setting's range."""
    try:
        return SETTINGS[f"optimizer.{name}"].read(_base(_leading(name, groups))) if _places(name, groups) else None
    except InputError:
        return None
