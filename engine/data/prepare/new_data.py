"""New data for a trained model: its inputs, found and read as in training. It needs no target."""

from math import prod
from pathlib import Path

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.names import split_and_words
from trainreel.engine.data.prepare.text import read_tokens
from trainreel.engine.data.readers import read_source
from trainreel.engine.data.readers.images import read_unlabelled
from trainreel.engine.data.source import Source
from trainreel.engine.data.tables.columns import as_trained
from trainreel.engine.errors import InputError, listing, shape_text
from trainreel.engine.progress import ignore_progress
from trainreel.engine.settings.sections import DataSettings


def new_rows(location: str, preprocessing: Preprocessing, settings: DataSettings) -> tuple[ConcatArrays, list[str]]:
    """Return the rows, and warnings. `settings.inputs` can say which arrays they are."""
    if not preprocessing.traits.answers_rows:
        raise InputError("A language model writes text; it has no rows to predict. Export it instead.")
    if preprocessing.image is not None:
        if not Path(location).exists():
            raise InputError(f"There is no file or folder {location}. Check the path.")
        return ConcatArrays(read_unlabelled(Path(location), preprocessing.image).shards, preprocessing.inputs, ()), []
    is_table = preprocessing.is_table and settings.format == "auto" and Path(location).suffix.lower() == ".txt"
    source = read_source(location, settings.model_copy(update={"format": "table"}) if is_table else settings)
    origin = source.shards[0].origin
    if preprocessing.is_table:
        if not source.is_table:
            raise InputError(
                f"The model reads a table with {listing(preprocessing.inputs)}, which {origin} is not. Save it as CSV."
            )
        return ConcatArrays(
            as_trained(source, preprocessing.inputs, preprocessing.categories).shards, preprocessing.inputs, ()
        ), [
            *source.warnings,
            *_unseen(source, preprocessing),
        ]
    rows = ConcatArrays(source.shards, settings.inputs or _inputs(source, preprocessing), ())
    is_flat = len(rows.sample_shape) == 1 and rows.width == prod(preprocessing.raw_shape)
    if not (is_flat or _squeezed(rows.sample_shape) == _squeezed(preprocessing.raw_shape)):
        raise InputError(
            f"A row of {listing(rows.inputs)} in {origin} is {shape_text(rows.sample_shape)}, but the model "
            f"was trained on {shape_text(preprocessing.raw_shape)}. Store it in the same way, or set data.inputs."
        )
    return rows, list(source.warnings)


def first_rows(preprocessing: Preprocessing, settings: DataSettings, count: int) -> Values:
    """Return the start of a run's own data, as it is stored."""
    if settings.path is None:
        raise InputError("The data was given in code.")
    if preprocessing.tokens:
        tokens = read_tokens(settings, ignore_progress).tokens["train"][: count * settings.window]
        samples: Values = np.resize(tokens, (count, settings.window)) % preprocessing.outputs
        return samples
    rows, _ = new_rows(settings.path, preprocessing, settings.model_copy(update={"inputs": preprocessing.inputs}))
    return next(rows.read_inputs(rows.chunks(count, count)[:1]))


def _inputs(source: Source, preprocessing: Preprocessing) -> tuple[str, ...]:
    arrays, [first, *_] = source.shards[0].arrays, source.files or [Path()]
    if source.is_table:
        return tuple(arrays)
    if (
        first.suffix.lower() == ".npy"
        and len(preprocessing.inputs) == 1
        and arrays[first.stem].width == prod(preprocessing.raw_shape)
    ):
        return (first.stem,)
    wanted = [split_and_words(name)[1] for name in preprocessing.inputs]
    alike = [[name for name in arrays if split_and_words(name)[1] == words] for words in wanted]
    if len(preprocessing.inputs) == 1 and not alike[0]:
        alike = [
            [
                name
                for name, array in arrays.items()
                if array.is_numeric and array.width == prod(preprocessing.raw_shape)
            ]
        ]
    if all(len(names) == 1 for names in alike):
        return tuple(names[0] for names in alike)
    shapes = listing(f"{name} ({shape_text(array.shape)})" for name, array in arrays.items())
    raise InputError(f"{source.shards[0].origin} holds {shapes}. Say which rows to predict, with data.inputs.")


def _unseen(source: Source, preprocessing: Preprocessing) -> list[str]:
    arrays = as_trained(source, (), {}, tuple(preprocessing.categories)).shards[0].arrays
    unseen = {
        name: sorted(set((arrays[name].as_text or arrays[name]).head().tolist()) - {"", *known}, key=str)
        for name, known in preprocessing.categories.items()
    }
    return [
        f"{name} has {listing(values)}, which training never saw; they count as missing."
        for name, values in unseen.items()
        if values
    ]


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]
