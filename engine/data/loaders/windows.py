"""Batches of a series' windows. The series is held once on the training device, and windows are views of it."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import Preprocessing, Scaling, SplitName
from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.data.loaders.memory import InMemoryLoader
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.data.loaders.wrapping import WrappingLoader
from trainreel.engine.data.prepare.prepared import CHUNK_VALUES, PreparedData, Split
from trainreel.engine.data.prepare.scaling import Scaler
from trainreel.engine.data.prepare.series.cutting import WindowArrays
from trainreel.engine.data.windows import filled
from trainreel.engine.progress import ProgressCallback


class WindowLoader(WrappingLoader):
    """Gives `(inputs, target)`, with the inputs as (samples, columns, history).

    The loader within holds each window's first place and, for a labelled log, its target.
    """

    def __init__(self, data: PreparedData, seed: int, device: torch.device, on_progress: ProgressCallback) -> None:
        by_home: dict[SplitName, _HeldSeries] = {}
        self._series: dict[SplitName, _HeldSeries] = {}
        samples = {}
        for name, split in data.splits.items():
            arrays, home = split.concat, split.ids.home
            assert isinstance(arrays, WindowArrays)
            if home not in by_home:
                by_home[home] = _HeldSeries(arrays, split.preprocessing, device, on_progress)
            self._series[name] = by_home[home]
            starts = arrays.starts[split.is_member]
            parts = [starts] if arrays.windows.horizon else [starts, _labels(split)]
            samples[name] = tuple(torch.from_numpy(part).to(device) for part in parts)
        super().__init__(InMemoryLoader(samples, seed))

    def get_batch(self, span: Span) -> Batch:
        return self._series["train"].windows_of(self._loader.get_batch(span))

    def batches(self, split: SplitName, size: int) -> Iterator[Batch]:
        return map(self._series[split].windows_of, self._loader.batches(split, size))


class _HeldSeries:
    """A table's scaled inputs as (columns, places), in which a missing value is the last known one before it."""

    def __init__(
        self, arrays: WindowArrays, preprocessing: Preprocessing, device: torch.device, on_progress: ProgressCallback
    ) -> None:
        series, windows, scaling = arrays.series, arrays.windows, preprocessing.input_scaling
        [columns], stored = series.table.sample_shape, series.table.input_type
        scaler = Scaler(Scaling(offset=scaling.offset, scale=scaling.scale), 1, stored, preprocessing.float_type)
        values = np.empty((columns, series.places), preprocessing.float_type)
        is_missing = np.zeros(values.shape, bool)  # which takes memory only where it is written
        rows = max(CHUNK_VALUES // columns, 1)
        for first in range(0, series.places, rows):
            on_progress("Loading the data", first / series.places)
            piece, with_last = slice(first, first + rows), slice(max(first - 1, 0), first + rows)
            values[:, piece] = scaler(series.inputs(first, min(first + rows, series.places))).T
            if (missing := np.isnan(values[:, piece])).any():
                is_missing[:, piece] = missing
                values[:, with_last] = filled(values[:, with_last])
        held = torch.from_numpy(values).to(device)
        self._inputs = held.flatten().unfold(0, windows.history, 1)
        self._columns = torch.arange(columns, device=device) * series.places
        """Where each column begins in that."""
        self._ahead = None
        if windows.horizon:  # what is forecast is the first of the inputs
            targets = held[: len(preprocessing.target), windows.history :]
            self._ahead = targets.unfold(1, windows.horizon, 1).permute(1, 2, 0)
        self._fill = torch.from_numpy(scaler(np.array([scaling.fill], np.result_type(stored, np.float32)))).to(device).T
        self._is_missing = None
        """For each window, as far from its start as missing values ever follow each other."""
        if longest := min(max(map(_longest_run, is_missing)), windows.history):
            self._is_missing = torch.from_numpy(is_missing).to(device).flatten().unfold(0, longest, 1)

    def windows_of(self, batch: Batch) -> Batch:
        """Return the batch with windows in place of their first places."""
        starts, *labels = batch.tensors
        places = starts[:, None] + self._columns
        inputs = self._inputs[places]
        if self._is_missing is not None:
            self._refill_starts(inputs, self._is_missing[places])
        target = labels[0] if self._ahead is None else self._ahead[starts].flatten(1)
        return Batch((inputs, target), batch.ids)

    def _refill_starts(self, inputs: Tensor, is_missing: Tensor) -> None:
        """Fill the missing values at the start of each window from its first known one, as `filled` does.

        The held series has values from before the window there, which an exported model would not be given.
        """
        history, start = inputs.shape[-1], inputs[..., : is_missing.shape[-1]]
        is_leading = (~is_missing).cumsum(-1) == 0
        count = is_leading.sum(-1, keepdim=True)
        first_known = torch.where(count < history, inputs.gather(-1, count.clamp(max=history - 1)), self._fill)
        start.copy_(torch.where(is_leading, first_known, start))


def _longest_run(mask: Values) -> int:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return int((edges[1::2] - edges[::2]).max(initial=0))


def _labels(split: Split) -> Values:
    chunks = split.concat.chunks(CHUNK_VALUES, CHUNK_VALUES)
    pieces = zip(chunks, split.concat.read_target(chunks), strict=True)
    return np.concatenate(
        [split.encoded(values[split.assignment[chunk.rows] == split.side]) for chunk, values in pieces]
    )
