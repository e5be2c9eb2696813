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
            starts = arrays.starts[split.assignment == split.side]
            parts = [starts] if arrays.windows.horizon else [starts, _labels(split)]
            samples[name] = tuple(torch.from_numpy(part).to(device) for part in parts)
        super().__init__(InMemoryLoader(samples, seed))

    def get_batch(self, span: Span) -> Batch:
        return self._series["train"].windows_of(self._loader.get_batch(span))

    def batches(self, split: SplitName, size: int) -> Iterator[Batch]:
        return map(self._series[split].windows_of, self._loader.batches(split, size))


class _HeldSeries:
    """A table's scaled inputs as (columns, places). Missing values stay so, since each window fills its own."""

    def __init__(
        self, arrays: WindowArrays, preprocessing: Preprocessing, device: torch.device, on_progress: ProgressCallback
    ) -> None:
        series, windows, scaling = arrays.series, arrays.windows, preprocessing.input_scaling
        [columns], stored = series.table.sample_shape, series.table.input_type
        scaler = Scaler(Scaling(offset=scaling.offset, scale=scaling.scale), 1, stored, preprocessing.float_type)
        values = torch.empty(columns, series.places, dtype=getattr(torch, preprocessing.float_type), device=device)
        has_missing = np.zeros(series.places, bool)
        rows = max(CHUNK_VALUES // columns, 1)
        for first in range(0, series.places, rows):
            on_progress("Loading the data", first / series.places)
            piece = scaler(series.inputs(first, min(first + rows, series.places)))
            has_missing[first : first + rows] = np.isnan(piece).any(1)
            values[:, first : first + rows] = torch.from_numpy(piece).to(device).T
        self._longest_missing = min(_longest_run(has_missing), windows.history)
        self._fill = torch.from_numpy(scaler(np.array([scaling.fill], np.result_type(stored, np.float32)))).to(device).T
        self._inputs = values.unfold(1, windows.history, 1).transpose(0, 1)
        self._ahead = None
        if windows.horizon:  # what is forecast is the first of the inputs
            targets = values[: len(preprocessing.target), windows.history :]
            self._ahead = targets.unfold(1, windows.horizon, 1).permute(1, 2, 0)

    def windows_of(self, batch: Batch) -> Batch:
        """Return the batch with windows in place of their first places."""
        starts, *labels = batch.tensors
        inputs = self._inputs[starts].contiguous()
        if self._longest_missing:
            inputs = filled_tensor(inputs, self._longest_missing)
            inputs = torch.where(inputs.isnan(), self._fill, inputs)
        target = labels[0] if self._ahead is None else self._ahead[starts].flatten(1)
        return Batch((inputs, target), batch.ids)


def filled_tensor(windows: Tensor, longest_missing: int) -> Tensor:
    """Fill missing values as `windows.filled` does, if no more than `longest_missing` of them follow each other.

    Each pass reaches twice as far as the last. It takes only operations that ONNX has too.
    """
    shifts = [1 << power for power in range(min(longest_missing, windows.shape[-1] - 1).bit_length())]
    for shift in shifts:
        earlier = torch.cat([windows[..., :shift], windows[..., :-shift]], -1)
        windows = torch.where(windows.isnan(), earlier, windows)
    for shift in shifts:
        later = torch.cat([windows[..., shift:], windows[..., -shift:]], -1)
        windows = torch.where(windows.isnan(), later, windows)
    return windows


def _longest_run(mask: Values) -> int:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return int((edges[1::2] - edges[::2]).max(initial=0))


def _labels(split: Split) -> Values:
    chunks = split.concat.chunks(CHUNK_VALUES, CHUNK_VALUES)
    pieces = zip(chunks, split.concat.read_target(chunks), strict=True)
    return np.concatenate(
        [split.encoded(values[split.assignment[chunk.rows] == split.side]) for chunk, values in pieces]
    )
