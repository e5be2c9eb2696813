"""Batches as tensors on the training device, from data that is held in memory."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.data.prepare.prepared import PreparedData, Split
from trainreel.engine.data.seeding import seeded
from trainreel.engine.errors import InputError
from trainreel.engine.progress import ProgressCallback

PADDING = -100
"""A target that the loss and the metrics skip."""

_SCORING_STREAMS = 32
_SCORING_STREAM_TOKENS = 1024


class Batch(NamedTuple):
    inputs: Tensor
    target: Tensor


class BatchLoader(Protocol):
    def rows(self, split: SplitName) -> int: ...

    def take(self, span: Span) -> Batch:
        """Training rows, which are the caller's to change."""

    def numbers(self, span: Span) -> Values:
        """Which of the training split's rows those are."""

    def batches(self, split: SplitName, size: int) -> Iterator[Batch]:
        """All of a split, in order, without disturbing `take`."""

    def close(self) -> None: ...


def joined(batches: list[Batch]) -> Batch:
    return Batch(*map(torch.cat, zip(*batches, strict=True))) if batches[1:] else batches[0]


class InMemoryLoader:
    def __init__(self, splits: Mapping[SplitName, Batch], seed: int) -> None:
        self._splits = splits
        self.train = splits["train"]
        self._seed = seed
        self._order_of: tuple[int, bool] | None = None
        self._order = torch.empty(0)

    def rows(self, split: SplitName) -> int:
        return len(self._splits[split].inputs) if split in self._splits else 0

    def order(self, epoch: int, shuffled: bool) -> Tensor:
        """The training rows of one pass, in the order in which they are used."""
        if self._order_of != (epoch, shuffled):
            rows = len(self.train.target)
            order = seeded(self._seed, "order", epoch).permutation(rows) if shuffled else np.arange(rows)
            self._order_of, self._order = (epoch, shuffled), torch.from_numpy(order).to(self.train.target.device)
        return self._order

    def take(self, span: Span) -> Batch:
        chosen = self.order(span.epoch, span.shuffled)[span.start : span.stop]
        return Batch(self.train.inputs.index_select(0, chosen), self.train.target.index_select(0, chosen))

    def numbers(self, span: Span) -> Values:
        return self.order(span.epoch, span.shuffled)[span.start : span.stop].cpu().numpy()

    def batches(self, split: SplitName, size: int) -> Iterator[Batch]:
        inputs, target = self._splits[split]
        for start in range(0, len(inputs), size):
            # Copies, since a model may work on its input in place.
            yield Batch(inputs[start : start + size].clone(), target[start : start + size].clone())

    def close(self) -> None:
        """There is nothing to release but memory."""


def in_memory_loader(
    data: PreparedData, seed: int, device: torch.device, on_progress: ProgressCallback
) -> InMemoryLoader:
    splits = {
        name: _loaded(split, data.description.rows[name], device, on_progress) for name, split in data.splits.items()
    }
    return InMemoryLoader(splits, seed)


def text_loader(data: PreparedData, streams: int, window: int, device: torch.device) -> InMemoryLoader:
    """A row is one position in all the parallel streams, so batches are (window, streams)."""
    tokens = len(data.tokens["train"])
    length = (tokens - 1) // streams
    if length < window:
        raise InputError(
            f"The text has {tokens:,} tokens to train on, too few for {streams:,} streams with a window of "
            f"{window:,}. Use a longer text, or lower training.batch_size or data.window."
        )
    splits = {
        name: _streams(own[: streams * length + 1], streams, device)
        if name == "train"
        else _streams(own, min(max(len(own) // _SCORING_STREAM_TOKENS, 1), _SCORING_STREAMS), device)
        for name, own in data.tokens.items()
    }
    return InMemoryLoader(splits, seed=0)


def _streams(tokens: Values, count: int, device: torch.device) -> Batch:
    extra = -(len(tokens) - 1) % count
    padded = np.pad(tokens[:-1], (0, extra)), np.pad(tokens[1:], (0, extra), constant_values=PADDING)
    return Batch(*(torch.from_numpy(own).view(count, -1).T.contiguous().to(device) for own in padded))


def _loaded(split: Split, rows: int, device: torch.device, on_progress: ProgressCallback) -> Batch:
    whole: list[Tensor] = []
    done = 0
    for stored, target in split.read(split.chunks(at_most=split.stack.rows)):
        on_progress("Loading the data", done / rows)
        pieces = torch.from_numpy(split.model_inputs(stored)), torch.from_numpy(target)
        whole = whole or [piece.new_empty(rows, *piece.shape[1:], device=device) for piece in pieces]
        for tensor, piece in zip(whole, pieces, strict=True):
            tensor[done : done + len(piece)] = piece
        done += len(stored)
    return Batch(*whole)
