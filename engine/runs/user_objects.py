"""What a user supplies in code: objects handed to the Python API, or what their model file defines."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from trainreel.engine.data.description import SPLITS
from trainreel.engine.data.source import NUMERIC, Array, Shard, Source, in_memory_array
from trainreel.engine.errors import InputError, listing
from trainreel.engine.experiment.records import Run
from trainreel.engine.models.code import user_errors
from trainreel.engine.tasks.user_functions import UserFunctions
from trainreel.engine.training.extension import Extension


@dataclass(frozen=True, kw_only=True)
class UserObjects:
    """The user's objects for one run. None of them is stored, so a resume needs them again."""

    data: Source | None = None
    model: nn.Module | None = None
    functions: UserFunctions = field(default_factory=UserFunctions)
    extensions: Sequence[Extension] = ()
    callbacks: Mapping[type, Callable[[dict[str, Any]], object] | None] = field(default_factory=dict)
    """`post_batch` and its kin, by the type of event that each is told of."""
    module: ModuleType | None = None
    """The running model file."""

    @property
    def given(self) -> tuple[str, ...]:
        """The names of the arguments that hold an object on which the weights depend."""
        objects = {"data": self.data, "model": self.model, **vars(self.functions)}
        return tuple(name for name, value in objects.items() if value is not None)

    @property
    def extension_names(self) -> tuple[str, ...]:
        return tuple(type(extension).__name__ for extension in self.extensions)

    @property
    def has_code(self) -> bool:
        """Whether any of the user's code runs during training, callbacks aside."""
        return bool(set(self.given) - {"data"} or self.extensions)

    def check_same_as(self, run: Run) -> None:
        """Refuse to rebuild a run that was trained with other kinds of object."""
        needed = _in_words(run.header.given, run.header.extensions)
        if (self.given, self.extension_names) != (run.header.given, run.header.extensions):
            raise InputError(
                f"Run {run.id} needs the objects that it was trained with ({needed}), and got "
                f"{_in_words(self.given, self.extension_names)}. Use trainreel from Python, with the same objects."
            )

    def with_code(self, module: ModuleType, *, needs_data: bool) -> "UserObjects":
        """Return these with the file's `loss`, `metrics` and `datasets()`, where nothing else was given."""
        defined = {name: value for name in ("loss", "metrics", "datasets") if callable(value := vars(module).get(name))}
        data, given = self.data, self.functions
        if data is None and needs_data and "datasets" in defined:
            with user_errors("datasets() failed"):
                data = source_of(_by_split(defined["datasets"]()))
        functions = replace(
            given, loss=given.loss or defined.get("loss"), metrics=given.metrics or defined.get("metrics")
        )
        return replace(self, data=data, functions=functions, module=module)


def source_of(splits: Mapping[str, Any]) -> Source | None:
    """Return the splits as one source. Each is None, `(inputs, target)`, or a Dataset of such pairs."""
    arrays = {
        name if split == "train" else f"{split}_{name}": array
        for split, rows in splits.items()
        if rows is not None
        for name, array in zip(("inputs", "target"), _arrays(rows), strict=True)
    }
    if arrays and "inputs" not in arrays:
        raise InputError("validation and test go with tensors. For files, set data.validation_path or data.test_path.")
    return Source([Shard("the given data", arrays)]) if arrays else None


def _in_words(given: Sequence[str], extensions: Sequence[str]) -> str:
    return listing([*given, *(f"the extension {name}" for name in extensions)]) or "none"


def _by_split(given: Any) -> Mapping[str, Any]:
    """Return what `datasets()` gave as a dict of splits."""
    if isinstance(given, Mapping):
        splits = {"validation" if name in ("val", "valid") else str(name): rows for name, rows in given.items()}
        if "train" not in splits or not splits.keys() <= set(SPLITS):
            raise InputError(
                f"datasets() gave {listing(given)}. Use the keys train, and validation and test if you have them."
            )
        return splits
    is_several = isinstance(given, tuple | list) and len(given) <= 3 and isinstance(given[0], tuple | Dataset)
    return dict(zip(SPLITS, given, strict=False)) if is_several else {"train": given}


def _arrays(rows: Any) -> list[Array]:
    if isinstance(rows, Dataset):
        batches = list(DataLoader(rows, batch_size=256))
        if not batches or not isinstance(batches[0], tuple | list):
            raise InputError("A Dataset must give (input, target) pairs, and at least one.")
        rows = [np.concatenate([_values(piece) for piece in pieces]) for pieces in zip(*batches, strict=True)]
    if not isinstance(rows, tuple | list) or len(rows) != 2 or not all(_values(part).ndim for part in rows):
        raise InputError(
            f"The data is a {type(rows).__name__}. Give (inputs, target) as tensors or arrays, or a Dataset."
        )
    return [
        in_memory_array(values if values.dtype.kind in NUMERIC else values.astype(str)) for values in map(_values, rows)
    ]


def _values(given: Any) -> np.ndarray:
    return given.numpy(force=True) if isinstance(given, Tensor) else np.asarray(given)
