"""The loader that suits some data and a plan."""

import torch

from trainreel.engine.data.loaders.base import Batch, BatchLoader
from trainreel.engine.data.loaders.datasets import DatasetLoader
from trainreel.engine.data.loaders.memory import in_memory_loader
from trainreel.engine.data.loaders.streaming import StreamingLoader
from trainreel.engine.data.loaders.text import text_loader
from trainreel.engine.data.loaders.windows import WindowLoader
from trainreel.engine.data.prepare.datasets import DatasetData
from trainreel.engine.data.prepare.prepared import PreparedData, RowsToScore
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.settings.plan import Plan
from trainreel.engine.settings.recipe import Recipe

_NEW_VALUES = 2**23
"""The size of the shuffle buffer for new data. It is never filled, and only sets how much is read at once."""


def make_loader(
    data: PreparedData, recipe: Recipe, plan: Plan, device: torch.device, on_progress: ProgressCallback
) -> BatchLoader:
    """Return the loader that suits the data: a user's Datasets, a text, or rows that are held in memory or streamed."""
    if isinstance(data, DatasetData):
        return DatasetLoader(data, device)
    if isinstance(data, RowsToScore):
        rows = max(_NEW_VALUES // data.splits["test"].concat.width, 1)
        return StreamingLoader(data, recipe.training.seed, device, rows, workers=0)
    if data.tokens:
        return text_loader(data, plan.batch_size, recipe.data.window, device)
    if plan.window_rows is None:
        held = in_memory_loader if data.description.preprocessing.windows is None else WindowLoader
        return held(data, recipe.training.seed, device, on_progress)
    # h5py reads under one lock, so more than one worker seldom helps.
    workers = 1 if recipe.training.workers == "auto" else recipe.training.workers
    return StreamingLoader(data, recipe.training.seed, device, plan.window_rows, workers)


def example_batch(data: PreparedData, size: int, device: torch.device) -> Batch:
    """Return the first training samples, for trying a model before there is a plan and a loader.

    A user's Datasets give a batch of the size that the run will have, since their code may take no other.
    """
    if isinstance(data, DatasetData):
        first = data.datasets["train"].first_batch(data.batch_size)
        return next(DatasetLoader(data, device).read("train", [first]))
    if data.tokens:
        [window] = data.description.preprocessing.input_shape
        tokens = torch.tensor(data.tokens["train"][: window + 1], device=device)[:, None]
        return Batch((tokens[:-1].repeat(1, size), tokens[1:].repeat(1, size)), torch.arange(window))
    train = data.splits["train"]
    [(stored, target)] = train.read(train.chunks(at_most=train.concat.rows)[:1])
    ids = [row % len(target) for row in range(size)]
    arrays = train.model_inputs(stored[ids]), target[ids]
    return Batch(tuple(torch.from_numpy(array).to(device) for array in arrays), torch.tensor(ids))
