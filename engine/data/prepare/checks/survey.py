"""What the checks know of the values, in bounded memory: each channel's exact range, and a seeded sample of rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import Chunk, ConcatArrays
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.prepare.prepared import scan_chunks
from trainreel.engine.data.seeding import seeded
from trainreel.engine.errors import listing
from trainreel.engine.progress import ProgressCallback

_SAMPLE_ROWS = 20_000
_FEWEST_SAMPLE_VALUES, _MOST_SAMPLE_VALUES = 2**15, 2**21
_SAMPLE_POSITIONS = 64
_MOST_COLUMNS = 4096  # a wider array is checked as one channel
_MOST_TALLIED = 2000
_ROWS_IN_GROUP = 64


class Channel(NamedTuple):
    """A column, or a channel of a signal or an image: values that are on one scale."""

    title: str
    """What a message calls it."""
    arrays: tuple[str, ...]
    """The columns or arrays that it comes from, as settings name them."""


@dataclass
class Tally:
    """The values of one channel that lie outside some bounds: how often each occurs, and where it first does."""

    counts: Counter[float] = field(default_factory=Counter)
    places: dict[float, str] = field(default_factory=dict)
    """In the order of the rows."""

    @property
    def is_full(self) -> bool:
        """Whether there were so many different values that later ones were not kept."""
        return len(self.places) >= _MOST_TALLIED


class Survey:
    """The range and a sample of either the numeric inputs or the target, gathered chunk by chunk."""

    def __init__(
        self,
        concat: ConcatArrays,
        channels: Sequence[Channel],
        read: Callable[[Sequence[Chunk]], Iterator[Values]],
        by_channel: Callable[[Values], Values],
        budget: int,
    ) -> None:
        """Begin an empty survey.

        `by_channel` shapes what `read` yields as (rows, channels, positions). `budget` is the data's memory, in bytes.
        """
        self.concat = concat
        self.channels = channels
        self.low, self.high = np.full(len(channels), np.inf), np.full(len(channels), -np.inf)
        self.deciding_ends = self.low, self.high
        """The same among the rows that are not set aside for a test, if any are."""
        self.rows = _sampled_rows(concat, budget)
        """The numbers of the sampled rows, ascending. They are the same for the inputs and the target."""
        self.sample = np.empty((len(self.rows), len(channels), 0))
        """Shaped (rows, channels, positions). A column has one position; of an image's, a few are kept."""
        self._positions: Values | None = None
        self._read, self._by_channel, self._budget = read, by_channel, budget

    def add(self, chunk: Chunk, stored: Values, deciding: Values | None = None) -> None:
        """Take in a chunk. `deciding` is the mask of its rows that count for `deciding_ends`."""
        if not self.channels:
            return
        values = self._by_channel(stored)
        self.low = np.fmin(self.low, _reduced(np.fmin, values))
        self.high = np.fmax(self.high, _reduced(np.fmax, values))
        if deciding is not None and deciding.any():
            low, high = self.deciding_ends
            self.deciding_ends = (
                np.fmin(low, _reduced(np.fmin, values[deciding])),
                np.fmax(high, _reduced(np.fmax, values[deciding])),
            )
        if self._positions is None:
            self._positions = _spread_over(values.shape[2], _SAMPLE_POSITIONS)
            self.sample = np.empty((len(self.rows), len(self.channels), len(self._positions)))
        start, stop = np.searchsorted(self.rows, [chunk.rows.start, chunk.rows.stop])
        self.sample[start:stop] = values[self.rows[start:stop] - chunk.rows.start][:, :, self._positions]

    def tally_outside(
        self, bounds: Mapping[int, tuple[float, float]], tallies: Mapping[int, Tally], on_progress: ProgressCallback
    ) -> None:
        """Read the rows again, and add to each of these channels' tallies its values outside its bounds."""
        numbers = [
            number for number, (low, high) in bounds.items() if self.low[number] < low or self.high[number] > high
        ]
        if not numbers:
            return
        low, high = np.array([bounds[number] for number in numbers]).T[:, :, None]
        chunks = scan_chunks(self.concat, self._budget)
        for chunk, stored in zip(chunks, self._read(chunks), strict=True):
            on_progress("Checking unusual values", chunk.rows.start / self.concat.rows)
            values = self._by_channel(stored)[:, numbers]
            outside = (values < low) | (values > high)
            for index in np.flatnonzero(outside.any(axis=(0, 2))).tolist():
                rows, positions = np.nonzero(outside[:, index])
                self._count(values[rows, index, positions], rows, chunk, tallies[numbers[index]])

    def _count(self, values: Values, rows: Values, chunk: Chunk, tally: Tally) -> None:
        distinct, first, counts = np.unique(values.astype(np.float64), return_index=True, return_counts=True)
        order = np.argsort(first)
        if tally.is_full:  # a value that is new now is not kept, and one that comes once cannot matter
            order = order[counts[order] > 1]
        for value, row, count in zip(distinct[order].tolist(), rows[first[order]], counts[order].tolist(), strict=True):
            if value not in tally.places and not tally.is_full:
                tally.places[value] = self.concat.place(chunk, int(row))
            if value in tally.places:
                tally.counts[value] += count


def input_survey(concat: ConcatArrays, preprocessing: Preprocessing, budget: int) -> Survey:
    """Return an empty survey of the `input_channels`."""
    channels, by_channel = input_channels(concat, preprocessing)
    return Survey(concat, channels, concat.read_inputs, by_channel, budget)


def input_channels(
    concat: ConcatArrays, preprocessing: Preprocessing
) -> tuple[list[Channel], Callable[[Values], Values]]:
    """Return the inputs' channels, and what shapes stored rows as (rows, channels, positions).

    The one-hot categories are left out, and verbatim data has no channels.
    """
    shape = preprocessing.input_shape
    if preprocessing.verbatim:
        channels = []
    elif preprocessing.recording:
        channels = [Channel(name, (name,)) for name in preprocessing.recording.channels]
    elif len(shape) > 1:
        name = listing(concat.inputs, most=3)
        titles = [f"channel {number + 1} of {name}" for number in range(shape[0])] if shape[0] > 1 else [name]
        channels = [Channel(title, concat.inputs) for title in titles]
    else:
        channels = _columns(concat, [name for name in concat.inputs if name not in preprocessing.categories])

    def by_channel(stored: Values) -> Values:
        values = preprocessing.arranged(stored)
        numeric = values[:, : prod(preprocessing.raw_shape)] if preprocessing.categories else values
        return numeric.reshape(len(values), len(channels), -1)

    return channels, by_channel


def target_survey(concat: ConcatArrays, preprocessing: Preprocessing, budget: int) -> Survey:
    """Return an empty survey of the target. Text, one-hot rows, images and verbatim data get no channels."""
    is_numeric = all(shard.arrays[name].is_numeric for shard in concat.shards for name in concat.target)
    is_one_hot = preprocessing.classes is not None and concat.target_width > 1
    layout = preprocessing.target_layout
    is_map = preprocessing.traits.target == "class maps" or (layout is not None and layout.is_image)
    is_surveyed = is_numeric and not (is_one_hot or is_map or preprocessing.verbatim)
    channels = _columns(concat, concat.target) if is_surveyed else []
    return Survey(concat, channels, concat.read_target, lambda y: y.reshape(len(y), len(channels), -1), budget)


def distinct_values(values: Values) -> tuple[Values, Values]:
    """Return the different values that are not missing, ascending, and how often each occurs."""
    return np.unique(values[~np.isnan(values)], return_counts=True)


def leeway(counts: Values) -> float:
    """Return by what factor to widen a channel's range before anything counts as far from it.

    `counts` has the count of each different value. A few values say little about what else may come, and a few
    rare ones beside a common one, as in a pixel at an image's edge, say next to nothing.
    """
    if len(counts) >= 30:
        return 1.0
    if counts.max() > 0.8 * counts.sum():
        return 200.0
    return 1.0 if len(counts) >= 5 else 10.0


def _reduced(operation: np.ufunc, values: Values) -> Values:
    """Reduce (rows, channels, positions) to one value a channel. NumPy is slow on short rows, so they go in groups."""
    grouped = len(values) - len(values) % _ROWS_IN_GROUP
    if grouped and values.flags.c_contiguous:
        groups = values[:grouped].reshape(-1, _ROWS_IN_GROUP, *values.shape[1:])
        values = np.concatenate([operation.reduce(groups), values[grouped:]])
    reduced: Values = operation.reduce(values, axis=(0, 2))
    return reduced


def _columns(concat: ConcatArrays, names: Sequence[str]) -> list[Channel]:
    widths = dict(zip(names, (array.width for array in concat.arrays(names)), strict=True))
    if max(widths.values(), default=0) > _MOST_COLUMNS:
        return [Channel(listing(names, most=3), tuple(names))]
    return [
        Channel(name if width == 1 else f"column {number + 1} of {name}", (name,))
        for name, width in widths.items()
        for number in range(width)
    ]


def _sampled_rows(concat: ConcatArrays, budget: int) -> Values:
    values = min(max(budget // 64, _FEWEST_SAMPLE_VALUES), _MOST_SAMPLE_VALUES)
    return _spread_over(concat.rows, min(max(values // concat.width, 30), _SAMPLE_ROWS))


def _spread_over(size: int, count: int) -> Values:
    """Return `count` ascending numbers below `size`, one from each equal stretch; or all, if there are no more."""
    if size <= count:
        return np.arange(size)
    edges = np.arange(count + 1) * size // count
    return seeded(0, "survey").randint(edges[:-1], edges[1:])
