"""New data for a trained model: its inputs, found and read as in training. It needs no target."""

from math import prod
from pathlib import Path

from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.names import split_and_words
from trainreel.engine.data.readers import read_source
from trainreel.engine.data.readers.images import read_unlabelled
from trainreel.engine.data.source import Source
from trainreel.engine.data.tables.columns import as_trained
from trainreel.engine.errors import InputError, listing, shape_text
from trainreel.engine.settings.data import DataSettings


def new_rows(location: str, steps: Preprocessing, settings: DataSettings) -> tuple[ConcatArrays, list[str]]:
    """The rows, and warnings. `settings.inputs` can say which arrays they are."""
    if steps.task == "language":
        raise InputError("A language model writes text; it has no rows to predict. Export it instead.")
    if steps.image is not None:
        if not Path(location).exists():
            raise InputError(f"There is no file or folder {location}. Check the path.")
        return ConcatArrays(read_unlabelled(Path(location), steps.image).parts, steps.inputs, ()), []
    is_table = steps.is_table and settings.format == "auto" and Path(location).suffix.lower() == ".txt"
    source = read_source(location, settings.model_copy(update={"format": "table"}) if is_table else settings)
    origin = source.parts[0].origin
    if steps.is_table:
        if not source.is_table:
            raise InputError(
                f"The model reads a table with {listing(steps.inputs)}, which {origin} is not. Save it as CSV."
            )
        return ConcatArrays(as_trained(source, steps.inputs, steps.categories).parts, steps.inputs, ()), [
            *source.warnings,
            *_unseen(source, steps),
        ]
    stack = ConcatArrays(source.parts, settings.inputs or _inputs(source, steps), ())
    is_flat = len(stack.sample_shape) == 1 and stack.width == prod(steps.raw_shape)
    if not (is_flat or _squeezed(stack.sample_shape) == _squeezed(steps.raw_shape)):
        raise InputError(
            f"A row of {listing(stack.inputs)} in {origin} is {shape_text(stack.sample_shape)}, but the model "
            f"was trained on {shape_text(steps.raw_shape)}. Store it in the same way, or set data.inputs."
        )
    return stack, list(source.warnings)


def _inputs(source: Source, steps: Preprocessing) -> tuple[str, ...]:
    arrays, [first, *_] = source.parts[0].arrays, source.files or [Path()]
    if source.is_table:
        return tuple(arrays)
    if first.suffix.lower() == ".npy" and len(steps.inputs) == 1 and arrays[first.stem].width == prod(steps.raw_shape):
        return (first.stem,)
    wanted = [split_and_words(name)[1] for name in steps.inputs]
    alike = [[name for name in arrays if split_and_words(name)[1] == words] for words in wanted]
    if len(steps.inputs) == 1 and not alike[0]:
        alike = [[name for name, array in arrays.items() if array.is_numeric and array.width == prod(steps.raw_shape)]]
    if all(len(names) == 1 for names in alike):
        return tuple(names[0] for names in alike)
    shapes = listing(f"{name} ({shape_text(array.shape)})" for name, array in arrays.items())
    raise InputError(f"{source.parts[0].origin} holds {shapes}. Say which rows to predict, with data.inputs.")


def _unseen(source: Source, steps: Preprocessing) -> list[str]:
    arrays = as_trained(source, (), {}, tuple(steps.categories)).parts[0].arrays
    unseen = {
        name: sorted(set((arrays[name].as_text or arrays[name]).head().tolist()) - {"", *known}, key=str)
        for name, known in steps.categories.items()
    }
    return [
        f"{name} has {listing(own)}, which training never saw; they count as missing."
        for name, own in unseen.items()
        if own
    ]


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]
