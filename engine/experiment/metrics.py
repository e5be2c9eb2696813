"""Every step's metrics, and a run's other arrays."""

import json
import mmap
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from safetensors.numpy import load, save

from trainreel.engine.arrays import Values

Mean = Literal["plain", "quadratic", "geometric"]
"""How values combine: an RMSE by its squares, and a perplexity by its logarithms."""

_MAPPED_BYTES = 2**18
_TRANSFORMS = {"plain": (np.positive, np.positive), "quadratic": (np.square, np.sqrt), "geometric": (np.log, np.exp)}


def mean_of(total: Values | float, weight: Values | float, mean: Mean) -> Values:
    """Return the mean that a sum of `Series.terms` and the sum of their weights stand for."""
    with np.errstate(all="ignore"):
        means: Values = _TRANSFORMS[mean][1](np.divide(total, weight))
    return means


@dataclass(frozen=True)
class Artifact:
    """JSON and numeric arrays that are stored together, such as a calibration or out-of-fold predictions."""

    values: Mapping[str, Any]
    arrays: Mapping[str, Values] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        assert "index" not in self.arrays, "that name holds the JSON"
        arrays = {name: np.asarray(array, order="C") for name, array in self.arrays.items()}
        return save(arrays | {"index": np.frombuffer(json.dumps(self.values).encode(), np.uint8)})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        arrays = load(content)
        return cls(json.loads(arrays.pop("index").tobytes()), arrays)


@dataclass(frozen=True)
class Series:
    """One metric. A step that did not record it has weight 0."""

    values: Values
    weights: Values
    mean: Mean = "plain"

    def __getitem__(self, steps: slice) -> "Series":
        return Series(self.values[steps], self.weights[steps], self.mean)

    def terms(self) -> Values:
        """Return what each step adds to a weighted sum, which `mean_of` turns into a mean."""
        with np.errstate(all="ignore"):
            return np.where(self.weights > 0, _TRANSFORMS[self.mean][0](self.values) * self.weights, 0)

    def means(self, starts: Values) -> "Series":
        """Return the weighted mean from each start to the next, and from the last to the end."""
        weights = np.add.reduceat(self.weights, starts, dtype=np.float64)
        with np.errstate(all="ignore"):
            return Series(mean_of(np.add.reduceat(self.terms(), starts), weights, self.mean), weights, self.mean)

    def overall(self) -> float:
        """Return the weighted mean over all steps."""
        return float(self.means(np.zeros(1, np.int64)).values[0])


@dataclass(frozen=True)
class MetricBlock:
    """The metrics of consecutive steps. `first` is the number of the first, counted from 1.

    An imported log may skip or repeat steps. Its rows are then counted, and its own numbers are the metric `step`.
    """

    first: int
    epoch: Values
    seconds: Values
    metrics: Mapping[str, Series]

    def __len__(self) -> int:
        return len(self.epoch)

    @property
    def last(self) -> int:
        return self.first + len(self) - 1

    def loss(self) -> Series | None:
        """Return the metric `loss` or, for a loop that has others such as `loss_g` and `loss_d`, the sum of those."""
        if "loss" in self.metrics:
            return self.metrics["loss"]
        parts = [series for name, series in self.metrics.items() if "loss" in name.lower()]
        if not parts:
            return None
        weights = np.max([series.weights for series in parts], axis=0)
        with np.errstate(all="ignore"):
            total = np.sum([np.where(series.weights > 0, series.values, 0) for series in parts], axis=0)
        return Series(np.where(weights > 0, total, np.nan), weights)

    def between(self, after: int, last: int) -> "MetricBlock":
        """Return those of its steps that are later than `after`, up to and including `last`."""
        part = slice(max(after + 1 - self.first, 0), last + 1 - self.first)
        metrics = {name: series[part] for name, series in self.metrics.items()}
        return MetricBlock(self.first + part.start, self.epoch[part], self.seconds[part], metrics)

    def to_bytes(self) -> bytes:
        arrays = {"epoch": self.epoch, "seconds": self.seconds}
        for name, series in self.metrics.items():
            arrays |= {f"values/{name}": series.values, f"weights/{name}": series.weights}
        means = {name: series.mean for name, series in self.metrics.items()}
        return Artifact({"first": self.first, "means": means}, arrays).to_bytes()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        stored = Artifact.from_bytes(content)
        arrays, means = stored.arrays, stored.values["means"]
        metrics = {name: Series(arrays[f"values/{name}"], arrays[f"weights/{name}"], means[name]) for name in means}
        return cls(stored.values["first"], arrays["epoch"], arrays["seconds"], metrics)


def joined(blocks: Sequence[MetricBlock]) -> MetricBlock:
    """Return one or more consecutive blocks as one."""
    first = blocks[0]
    if any(block.metrics.keys() != first.metrics.keys() for block in blocks):
        return MetricHistory(blocks).steps
    assert all(later.first == block.last + 1 for block, later in pairwise(blocks)), "blocks must follow one another"
    metrics = {}
    for name in first.metrics:
        parts = [block.metrics[name] for block in blocks]
        values = np.concatenate([part.values for part in parts], dtype=np.float64)
        weights = np.concatenate([part.weights for part in parts], dtype=np.float32)
        metrics[name] = Series(values, weights, parts[-1].mean)
    epoch = np.concatenate([block.epoch for block in blocks], dtype=np.float64)
    seconds = np.concatenate([block.seconds for block in blocks], dtype=np.float64)
    return MetricBlock(first.first, epoch, seconds, metrics)


class Column:
    """An array that grows at its end in amortised constant time."""

    def __init__(self, dtype: type[np.generic] = np.float64, gap: float = np.nan) -> None:
        self._room = np.empty(0, dtype)
        self._gap = gap
        self.values: Values = self._room

    def put(self, start: int, values: Values) -> None:
        """Replace everything from `start` on with `values`. Any places skipped over get the gap value."""
        stop = start + len(values)
        kept = min(start, len(self.values))
        if stop > len(self._room):
            self._room = _room_for(2 * stop, self._room.dtype)
            self._room[:kept] = self.values[:kept]
        self._room[kept:start] = self._gap
        self._room[start:stop] = values
        self.values = self._room[:stop]


def _room_for(count: int, dtype: np.dtype[Any]) -> Values:
    """Return an array to grow into. A large one takes memory only as it is filled, and gives all of it back.

    So it comes straight from the system: the allocator would keep each array that a column has outgrown.
    """
    size = count * dtype.itemsize
    if size < _MAPPED_BYTES:
        return np.empty(count, dtype)
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype)


class SeriesColumn:
    """A `Series` that grows."""

    def __init__(self) -> None:
        self._values, self._weights = Column(), Column(np.float32, 0)
        self.series = Series(self._values.values, self._weights.values)

    def put(self, start: int, series: Series) -> None:
        self._values.put(start, series.values)
        self._weights.put(start, series.weights)
        self.series = Series(self._values.values, self._weights.values, series.mean)


class MetricHistory:
    """Blocks of steps, joined as they come. Names may come and go."""

    def __init__(self, blocks: Iterable[MetricBlock] = ()) -> None:
        self._epoch, self._seconds = Column(), Column()
        self._metrics: dict[str, SeriesColumn] = defaultdict(SeriesColumn)
        self.steps = MetricBlock(1, self._epoch.values, self._seconds.values, {})
        for block in blocks:
            self.add(block)

    def add(self, block: MetricBlock) -> None:
        start = len(self.steps)
        first = self.steps.first if start else block.first
        assert block.first == first + start, "blocks must follow one another"
        self._epoch.put(start, block.epoch)
        self._seconds.put(start, block.seconds)
        for name, series in block.metrics.items():
            self._metrics[name].put(start, series)
        for name, column in self._metrics.items():
            if name not in block.metrics:
                column.put(start + len(block), column.series[:0])
        metrics = {name: column.series for name, column in self._metrics.items()}
        self.steps = MetricBlock(first, self._epoch.values, self._seconds.values, metrics)
