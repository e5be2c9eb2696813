"""Data that comes as objects: whether it is read into arrays or stays in its Datasets, and what a DataLoader sets."""

from collections.abc import Mapping
from contextlib import ExitStack

from trainreel.engine.data.datasets.given import given_split, is_dataset, is_plain_pair
from trainreel.engine.data.datasets.reading import BatchReader
from trainreel.engine.data.datasets.workers import ReaderPool, Workers, reading_errors
from trainreel.engine.data.prepare.datasets import DatasetData, DatasetScan
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.user_objects import UserObjects
from trainreel.engine.settings.recipe import Recipe

_NEED_ARRAYS = ("validation_path", "test_path", "group", "repeats", "unseen_labels", "missing", "shape", "axes")
"""The data settings that look at all rows, or change their values."""


def why_read_whole(recipe: Recipe, user: UserObjects) -> str:
    """Return what makes a run read its Datasets through once into arrays, or "" if nothing does."""
    if recipe.code_rules == 1:
        return "its plan"
    if not user.has_own_model:
        return "a built-in network"
    changed = [name for name in _NEED_ARRAYS if recipe[f"data.{name}"] != Recipe()[f"data.{name}"]]
    changed += [] if recipe.data.scale in ("auto", "none") else ["scale"]
    return f"data.{changed[0]}" if changed else ""


def stays_in_datasets(recipe: Recipe, user: UserObjects) -> bool:
    """Say whether the data is read batch by batch. Pairs in memory become arrays, unless a user's step takes them."""
    if not isinstance(user.data, Mapping) or why_read_whole(recipe, user):
        return False
    return user.has_step or user.collate_fn is not None or not all(map(is_plain_pair, user.data.values()))


def with_loader_settings(recipe: Recipe, user: UserObjects) -> tuple[Recipe, list[str]]:
    """Return a new run's recipe with what its DataLoader says, where the settings are silent, and notes on its data."""
    if not isinstance(user.data, Mapping) or recipe.code_rules == 1 or not is_dataset(given := user.data["train"]):
        return recipe, []
    split, notes = given_split(given, user.collate_fn), []
    if (reason := why_read_whole(recipe, user)) and not is_plain_pair(given):
        notes.append(f"The Dataset is read once into memory, for {reason}, so its random transforms are drawn once.")
    said = {key: value for key, value in split.settings.items() if recipe.leaves_open(key)}
    is_asked_to_shuffle = "shuffle" in recipe.training.model_fields_set
    if split.settings.get("training.shuffle") is False and not (is_asked_to_shuffle or split.is_stream):
        notes.append("The DataLoader does not shuffle, but this run does. To keep its order, turn shuffle off.")
    if split.has_own_batches and not reason:
        said["training.batch_size"] = 1
        notes.append("The DataLoader cuts its own batches, so each counts as one row.")
    return recipe.changed(said), notes


def read_datasets(
    recipe: Recipe, user: UserObjects, cleanup: ExitStack, on_progress: ProgressCallback, workers: Workers
) -> DatasetData:
    """Prepare the user's Datasets. Any worker processes end with `cleanup`."""
    assert isinstance(user.data, Mapping)
    given = {name: given_split(rows, user.collate_fn) for name, rows in user.data.items()}
    count = 0 if recipe.training.workers == "auto" or not workers.are_allowed else recipe.training.workers
    has_work = not all(split.is_tensors or split.is_stream for split in given.values())
    pool = ReaderPool(BatchReader(given), count if has_work else 0, workers.start_method)
    cleanup.callback(pool.close)
    with reading_errors():
        return DatasetScan(given, recipe, pool, on_progress, has_step=user.has_step).run()
