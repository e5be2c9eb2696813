"""Which of Lightning's hooks a module has written, and the data that its own hooks give."""

from collections.abc import Iterable
from types import ModuleType
from typing import Any

from trainreel.engine.data.description import SplitName
from trainreel.engine.errors import InputError, listing
from trainreel.engine.models.code import user_errors

_PACKAGES = ("lightning", "pytorch_lightning")
_LOADERS: dict[SplitName, str] = {
    "train": "train_dataloader",
    "validation": "val_dataloader",
    "test": "test_dataloader",
}
DATA_HOOKS = ("prepare_data", "setup", *_LOADERS.values())
_CALLED = ("training_step", "validation_step", "configure_optimizers")
_CALLED_AROUND = ("on_validation_epoch_start", "on_validation_epoch_end")
_NOT_HOOKS = ("forward", "train", "eval", "to", "predict_step", "predict_dataloader", "freeze", "unfreeze")


def has_written(kind: type, name: str) -> bool:
    """Say whether a class has a method of the user's own under this name."""
    owner = next((each for each in kind.__mro__ if name in vars(each)), None)
    return owner is not None and not _is_lightnings(owner)


def trains_itself(kind: Any) -> bool:
    """Say whether this is a subclass of `LightningModule` with a `training_step`."""
    bases = kind.__mro__ if isinstance(kind, type) else ()
    is_module = any(_is_lightnings(base) and base.__name__ == "LightningModule" for base in bases)
    return is_module and has_written(kind, "training_step")


def lightning_class_in(module: ModuleType, name: str) -> type | None:
    """Return the LightningModule that a model file's entry of this name is, or builds. Nothing is called."""
    members = vars(module)
    if not name:
        candidates = [each for each in members.values() if getattr(each, "__module__", None) == module.__name__]
    elif code := getattr(members.get(name), "__code__", None):
        candidates = [members.get(used) for used in code.co_names]
    else:
        candidates = [members.get(name), type(members.get(name))]
    return next(filter(trains_itself, candidates), None)


def data_module_in(module: ModuleType) -> type | None:
    """Return a model file's LightningDataModule, if it has just one."""
    classes = {each for each in vars(module).values() if isinstance(each, type) and not _is_lightnings(each)}
    found = [each for each in classes if any(map(_is_data_module, each.__mro__))]
    return found[0] if len(found) == 1 else None


def _is_data_module(kind: type) -> bool:
    return _is_lightnings(kind) and kind.__name__ == "LightningDataModule"


def uncalled_hooks(kind: type, called: Iterable[str]) -> list[str]:
    """Return the hooks that a module has written, and that Lightning would call but a run does not."""
    lightnings = {name for base in kind.__mro__ if _is_lightnings(base) for name in vars(base)}
    passed_over = {*called, *_CALLED, *_CALLED_AROUND, *_NOT_HOOKS}
    names = [name for name in sorted(lightnings - passed_over) if not name.startswith("_")]
    return [name for name in names if has_written(kind, name) and callable(getattr(kind, name))]


def gives_loaders(given: Any) -> bool:
    """Say whether this is a LightningModule or a LightningDataModule with a `train_dataloader`."""
    return any(map(_is_lightnings, type(given).__mro__)) and has_written(type(given), "train_dataloader")


def loaders_of(given: Any) -> dict[SplitName, Any]:
    """Set a module's data up as Lightning's `fit` and `test` do, and return its DataLoaders."""
    written = {split: hook for split, hook in _LOADERS.items() if has_written(type(given), hook)}
    with user_errors(f"{type(given).__name__}'s data failed"):
        given.prepare_data()
        for stage in ("fit", "test") if "test" in written else ("fit",):
            given.setup(stage=stage)
        loaders = {split: getattr(given, hook)() for split, hook in written.items()}
    if several := [written[split] for split, loader in loaders.items() if isinstance(loader, list | tuple | dict)]:
        raise InputError(f"{listing(several)} gives several DataLoaders. Return one, such as of a ConcatDataset.")
    return {split: loader for split, loader in loaders.items() if loader is not None}


def _is_lightnings(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in _PACKAGES
