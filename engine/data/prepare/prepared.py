"""Data that is ready to train on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from itertools import accumulate, groupby, islice

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import Chunk, ConcatArrays
from trainreel.engine.data.description import DataDescription, FloatType, Preprocessing, SplitName
from trainreel.engine.data.ids import ArrayIds, SampleIds
from trainreel.engine.data.names import class_codes
from trainreel.engine.data.prepare.scaling import Scaler, input_preparer
from trainreel.engine.data.target_layout import squeezed

CHUNK_VALUES = 2**18  # the values that are read in one go
TARGET_VALUES = 2**16  # the same, when only the target is read


def scan_chunks(concat: ConcatArrays, budget: int) -> list[Chunk]:
    """Return the chunks for a pass over all the rows. The last digits of a scaling depend on their size."""
    return concat.chunks(CHUNK_VALUES // concat.width, budget // (4 * concat.width * concat.input_type.itemsize))


@dataclass(frozen=True)
class Split:
    """The training, validation or test rows: those of `concat` whose entry in `assignment` is `side`."""

    concat: ConcatArrays
    assignment: Values
    side: int
    preprocessing: Preprocessing
    _: KW_ONLY
    ids: ArrayIds
    """Names the rows of `concat`."""

    def count(self, chunk: Chunk) -> int:
        return int(np.count_nonzero(self.assignment[chunk.rows] == self.side))

    def chunks(self, at_most: int, rows: int | None = None) -> list[Chunk]:
        """Return the chunks that hold any of this split's rows. See `ConcatArrays.chunks` for the sizes."""
        chunks = self.concat.chunks(rows or CHUNK_VALUES // self.concat.width, at_most)
        return [chunk for chunk in chunks if self.count(chunk)]

    def read(self, chunks: Sequence[Chunk]) -> Iterator[tuple[Values, Values]]:
        """Yield this split's rows of each chunk: the inputs as stored, and the targets as the loss takes them."""
        inputs = self._select(chunks, self.concat.read_inputs(chunks))
        # Targets are encoded many chunks at a time: each small NumPy call waits for the GIL while a run trains.
        rows = max(TARGET_VALUES // self.concat.target_width, 1)
        ends = accumulate(chunk.rows.stop - chunk.rows.start for chunk in chunks)
        for _, grouped in groupby(zip(chunks, ends, strict=True), lambda pair: (pair[0].shard, pair[1] // rows)):
            group = [chunk for chunk, _ in grouped]
            target = self._encode_target(np.concatenate(list(self._select(group, self.concat.read_target(group)))))
            for piece in islice(inputs, len(group)):
                yield piece, target[: len(piece)]
                target = target[len(piece) :]

    def _select(self, chunks: Sequence[Chunk], pieces: Iterator[Values]) -> Iterator[Values]:
        for chunk, piece in zip(chunks, pieces, strict=True):
            selected = self.assignment[chunk.rows] == self.side
            yield piece if selected.all() else piece[selected]

    @cached_property
    def model_inputs(self) -> Callable[[Values], Values]:
        """The function that turns the stored inputs that `read` yields into the model's inputs."""
        return input_preparer(self.preprocessing, self.concat.input_type)

    def _encode_target(self, target: Values) -> Values:
        preprocessing = self.preprocessing
        if preprocessing.classes is not None:
            return class_codes(target, self._class_index)
        kind, layout = preprocessing.traits.target, preprocessing.target_layout
        if kind == "class maps" or (kind == "as stored" and target.dtype.kind in "iu"):
            encoded = target.astype(np.int64)
        else:
            encoded = Scaler(preprocessing.target_scaling, 1, target.dtype, preprocessing.float_type)(target)
        if preprocessing.verbatim:
            return encoded.reshape(-1, *self.concat.arrays(self.concat.target)[0].shape[1:])
        is_flat = layout is None or len(squeezed(layout.shape)) == 1  # Caffe stores columns as (K, 1, 1)
        return encoded if layout is None or is_flat else layout.arranged(encoded)

    @cached_property
    def _class_index(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.preprocessing.classes or ())}


@dataclass(frozen=True)
class PreparedData:
    """Data that is ready for a loader: rows of arrays, or a text's tokens."""

    description: DataDescription
    splits: Mapping[SplitName, Split] = field(default_factory=dict)
    """The splits that have rows. A text has only `tokens`."""
    tokens: Mapping[SplitName, Values] = field(default_factory=dict)
    ids: Mapping[SplitName, SampleIds] = field(default_factory=dict, kw_only=True)
    """For the training data, and for any validation or test data that came apart from it."""


@dataclass(frozen=True)
class RowsToScore(PreparedData):
    """New data as a test split. Nothing trains on it, but it stands in for the training rows to try the model on."""


def with_float_type(data: PreparedData, float_type: FloatType) -> PreparedData:
    """Return the data with its batches in this type, which is that of the model's parameters. No row is read."""
    preprocessing = data.description.preprocessing.model_copy(update={"float_type": float_type})
    splits = {name: replace(split, preprocessing=preprocessing) for name, split in data.splits.items()}
    return replace(
        data, description=data.description.model_copy(update={"preprocessing": preprocessing}), splits=splits
    )
