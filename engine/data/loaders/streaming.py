"""Batches from data larger than memory: one window is in use while workers fill the next."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import lru_cache
from threading import Event

import numpy as np
import torch

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.loaders.buffers import BufferKey, BufferPlan, chunks_within, deal
from trainreel.engine.data.loaders.memory import Batch, joined
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.data.prepare.prepared import PreparedData, Split
from trainreel.engine.data.seeding import seeded


@dataclass
class ShuffleBuffer:
    """Reusable room for one window's rows, as stored and in file order."""

    inputs: Values
    target: Values
    window: BufferKey | None = None
    order: Values = field(default_factory=lambda: np.zeros(0, np.int64))
    filling: list[Future[None]] = field(default_factory=list)
    stale: Event = field(default_factory=Event)

    def discard(self) -> None:
        self.stale.set()
        wait(self.filling)
        self.stale.clear()
        self.window, self.filling = None, []


class StreamingLoader:
    """A batch depends only on its span, never on what was read ahead or on the number of workers."""

    def __init__(self, data: PreparedData, seed: int, device: torch.device, window_rows: int, workers: int) -> None:
        self._data = data
        self._train = data.splits["train"]
        self._seed = seed
        self._device = device
        self._window_rows = window_rows
        self._workers = workers
        self._pool = ThreadPoolExecutor(workers, "trainreel-prefetch") if workers else None
        self._chunks = chunks_within(self._train, window_rows)
        self._chunk_rows = np.array([self._train.count(chunk) for chunk in self._chunks])
        self._parts = np.array([chunk.part for chunk in self._chunks])
        self._deal = lru_cache(maxsize=2)(self._new_deal)
        [(inputs, target)] = self._train.read(self._chunks[:1])
        self._current, self._next = (
            ShuffleBuffer(_room(inputs, window_rows), _room(target, window_rows)) for _ in range(2)
        )

    def rows(self, split: SplitName) -> int:
        return self._data.description.rows[split]

    def take(self, span: Span) -> Batch:
        batches = []
        for number, places in self._deal(span.epoch, span.shuffled).cover(span.start, span.stop):
            buffer = self._filled(BufferKey(span.epoch, span.shuffled, number))
            rows = buffer.order[places]
            batches.append(self._batch(self._train, buffer.inputs.take(rows, axis=0), buffer.target[rows]))
        return joined(batches)

    def numbers(self, span: Span) -> Values:
        dealt, ends, found = self._deal(span.epoch, span.shuffled), np.cumsum(self._chunk_rows), []
        for number, places in dealt.cover(span.start, span.stop):
            rows = np.concatenate([np.arange(ends[i] - self._chunk_rows[i], ends[i]) for i in dealt.chunks[number]])
            found.append(rows[self._filled(BufferKey(span.epoch, span.shuffled, number)).order[places]])
        return np.concatenate(found)

    def batches(self, split: SplitName, size: int) -> Iterator[Batch]:
        own = self._data.splits[split]
        waiting: list[Batch] = []
        room = size
        for inputs, target in own.read(chunks_within(own, self._window_rows)):
            while len(inputs):
                waiting.append(self._batch(own, inputs[:room], target[:room]))
                inputs, target, room = inputs[room:], target[room:], room - len(waiting[-1].inputs)
                if not room:
                    yield joined(waiting)
                    waiting, room = [], size
        if waiting:
            yield joined(waiting)

    def close(self) -> None:
        self._current.discard()
        self._next.discard()
        if self._pool:
            self._pool.shutdown()

    def _batch(self, split: Split, stored: Values, target: Values) -> Batch:
        return Batch(*(torch.from_numpy(own).to(self._device) for own in (split.model_inputs(stored), target)))

    def _new_deal(self, epoch: int, shuffled: bool) -> BufferPlan:
        return deal(self._chunk_rows, self._parts, self._window_rows, self._seed, epoch, shuffled=shuffled)

    def _filled(self, window: BufferKey) -> ShuffleBuffer:
        if self._current.window == window:
            return self._current
        self._current, self._next = self._next, self._current
        if self._current.window != window:
            self._start_filling(self._current, window)
        for task in self._current.filling:
            task.result()  # a worker's error surfaces here
        if self._pool:
            is_last = window.number + 1 == len(self._deal(window.epoch, window.shuffled).chunks)
            following = BufferKey(window.epoch + is_last, window.shuffled, 0 if is_last else window.number + 1)
            self._start_filling(self._next, following)
        return self._current

    def _start_filling(self, buffer: ShuffleBuffer, window: BufferKey) -> None:
        buffer.discard()
        hand = self._deal(window.epoch, window.shuffled).chunks[window.number]
        ends = np.cumsum(self._chunk_rows[hand])
        random = seeded(self._seed, "window", window.epoch, window.number)
        buffer.window = window
        buffer.order = random.permutation(int(ends[-1])) if window.shuffled else np.arange(ends[-1])
        if self._pool is None:
            self._fill(buffer, hand, ends)
            return
        shares = zip(np.array_split(hand, self._workers), np.array_split(ends, self._workers), strict=True)
        buffer.filling = [self._pool.submit(self._fill, buffer, *share) for share in shares]

    def _fill(self, buffer: ShuffleBuffer, hand: Values, ends: Values) -> None:
        for (inputs, target), end in zip(self._train.read([self._chunks[i] for i in hand]), ends, strict=True):
            if buffer.stale.is_set():
                return
            buffer.inputs[end - len(inputs) : end] = inputs
            buffer.target[end - len(inputs) : end] = target


def _room(like: Values, rows: int) -> Values:
    return np.empty((rows, *like.shape[1:]), like.dtype)
