"""What a user supplies in code: objects handed to the Python API, or what their model file defines."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from types import ModuleType
from typing import Any, Self

from torch import Tensor, nn

from trainreel.engine.data.datasets.given import Collate, is_dataset
from trainreel.engine.data.description import SPLITS, SplitName
from trainreel.engine.data.source import Source
from trainreel.engine.errors import InputError, Unfit, listing
from trainreel.engine.experiment.records import Run
from trainreel.engine.models.code import user_errors
from trainreel.engine.optim.configured import Configured
from trainreel.engine.optim.torch_optimizer import TorchOptimizer
from trainreel.engine.runs.digests import differing, digest_of
from trainreel.engine.runs.signatures import NEWER_NAMES, check_fit, takes
from trainreel.engine.tasks.user_functions import UserFunctions
from trainreel.engine.training.extension import Extension

_FUNCTIONS = {each.name for each in fields(UserFunctions)}


@dataclass(frozen=True, kw_only=True)
class UserObjects:
    """The user's objects for one run. None of them is stored, so a resume needs them again."""

    data: Mapping[SplitName, Any] | Source | None = None
    """Each split as it was given, or all of them once they have been read into arrays."""
    model: nn.Module | None = None
    functions: UserFunctions = field(default_factory=UserFunctions)
    configure_optimizers: Callable[[nn.Module], Any] | None = None
    collate_fn: Collate | None = None
    extensions: Sequence[Extension] = ()
    callbacks: Mapping[type, Callable[[dict[str, Any]], object] | None] = field(default_factory=dict)
    """The callbacks `post_batch`, `post_epoch` and `post_best`, by the type of event that each is given."""
    are_left_alone: bool = False
    """Whether the model and the loss get their own weights back afterwards, rather than keep the run's."""
    module: ModuleType | None = None
    """The running model file."""
    taken: tuple[str, ...] = ()
    """Which of `NEWER_NAMES` come from that file."""
    lightning_class: type | None = None
    """The model's class, if it is a LightningModule that trains by its own step."""
    data_module: Any = None
    """The LightningDataModule or LightningModule that gave the data, if one did."""
    adapt_optimizers: Callable[[Configured, Sequence[Tensor]], TorchOptimizer] = TorchOptimizer

    @property
    def named(self) -> dict[str, Any]:
        """The objects on which the weights depend, by the names of their arguments."""
        others = {"configure_optimizers": self.configure_optimizers, "collate_fn": self.collate_fn}
        objects = {"data": self.data, "model": self.model, **vars(self.functions), **others}
        return {name: value for name, value in objects.items() if value is not None}

    @property
    def given(self) -> tuple[str, ...]:
        return tuple(self.named)

    @property
    def extension_names(self) -> tuple[str, ...]:
        return tuple(type(extension).__name__ for extension in self.extensions)

    @property
    def has_code(self) -> bool:
        """Whether any of the user's code runs during training, callbacks aside."""
        return bool(set(self.given) - {"data"} or self.extensions)

    @property
    def has_step(self) -> bool:
        return self.functions.training_step is not None or self.lightning_class is not None

    @property
    def has_own_model(self) -> bool:
        return self.model is not None or self.module is not None

    def digests(self) -> dict[str, str]:
        return {name: digest_of(name, value) for name, value in self.named.items() if name not in ("data", "knobs")}

    def check_same_as(self, run: Run, *, needs_data: bool = True) -> None:
        """Refuse to rebuild a run that was trained with other kinds of object."""
        had, has = (
            [name for name in given if needs_data or name != "data"] for given in (run.header.given, self.given)
        )
        needed = _in_words(had, run.header.extensions)
        if (has, self.extension_names) != (had, run.header.extensions):
            raise InputError(
                f"Run {run.id} needs the objects that it was trained with ({needed}), and got "
                f"{_in_words(has, self.extension_names)}. Give the same ones in Python: "
                "trainreel.show(path, ...) opens the window with them."
            )

    def code_change(self, run: Run) -> str:
        """Return a warning if any of these has other code or arguments than the run began with, and otherwise ""."""
        names = differing(run.header.digests, self.digests())
        text = f"Run {run.id} began with other code or arguments in its {listing(names)} than it has been handed now."
        return text if names else ""

    def having(self, objects: Mapping[str, Any]) -> Self:
        """Return a copy with these objects, by the names of their arguments. None takes one away."""
        functions = replace(self.functions, **{name: each for name, each in objects.items() if name in _FUNCTIONS})
        return replace(self, functions=functions, **{n: each for n, each in objects.items() if n not in _FUNCTIONS})

    def with_code(self, module: ModuleType, wanted: Container[str], *, needs_data: bool) -> tuple[Self, list[str]]:
        """Return a copy that has what the file defines where nothing else was given, and notes on what does not fit.

        Of `NEWER_NAMES`, only those that are `wanted` are looked at.
        """
        members, given = vars(module), self.named
        found: dict[str, Any] = {}
        notes = []
        for name in NEWER_NAMES:
            if name in wanted and name not in given and members.get(name) is not None:
                try:
                    found[name] = check_fit(name, members[name])
                except Unfit as unfit:
                    notes.append(unfit.note)
        taken = tuple(found)
        lightning_class = None if "training_step" in found else self.lightning_class
        has_step = self.has_step or "training_step" in found
        for name in ("loss", "metrics"):
            value = members.get(name)
            # Beside a step these may be its helpers. A loss is then kept only for its parameters.
            is_meant = not has_step or (isinstance(value, nn.Module) if name == "loss" else takes(value, 2))
            if name not in given and callable(value) and is_meant:
                found[name] = value
        if self.data is None and needs_data and callable(datasets := members.get("datasets")):
            with user_errors("datasets() failed"):
                found["data"] = by_split(datasets())
        return replace(self.having(found), module=module, taken=taken, lightning_class=lightning_class), notes


def given_objects(objects: Mapping[str, Any]) -> UserObjects:
    """Return the objects among a public function's arguments, or refuse any that does not fit its name."""
    splits = dict(zip(SPLITS, (objects["data"], objects["validation"], objects["test"]), strict=True))
    data = {split: rows for split, rows in splits.items() if rows is not None}
    if data and "train" not in data:
        raise InputError("validation and test go with tensors. For files, set data.validation_path or data.test_path.")
    named = {name: objects[name] for name in ("model", "loss", "metrics", "test_metrics")}
    named |= {name: check_fit(name, objects[name]) for name in NEWER_NAMES if objects[name] is not None}
    if "training_step" in named and not isinstance(named["loss"], nn.Module | None):
        raise InputError("training_step gives the loss itself. Call loss there, and leave the argument out.")
    return UserObjects(data=data or None, extensions=tuple(objects["extensions"])).having(named)


def require_module(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise InputError(f"The model is a {type(model).__name__}. Give an instance of nn.Module.")


def by_split(given: Any) -> Mapping[SplitName, Any]:
    """Return what `datasets()` gave as a dict of splits."""
    if isinstance(given, Mapping):
        splits: Any = {"validation" if name in ("val", "valid") else str(name): rows for name, rows in given.items()}
        if "train" not in splits or not splits.keys() <= set(SPLITS):
            raise InputError(
                f"datasets() gave {listing(given)}. Use the keys train, and validation and test if you have them."
            )
    else:
        first = given[0] if isinstance(given, tuple | list) and 0 < len(given) <= 3 else None
        is_several = isinstance(first, tuple) or is_dataset(first)
        splits = dict(zip(SPLITS, given, strict=False)) if is_several else {"train": given}
    if splits["train"] is None:
        raise InputError("datasets() gave no training data. Return a Dataset, a DataLoader or (inputs, target).")
    return {split: rows for split, rows in splits.items() if rows is not None}


def _in_words(given: Sequence[str], extensions: Sequence[str]) -> str:
    return listing([*given, *(f"the extension {name}" for name in extensions)]) or "none"
