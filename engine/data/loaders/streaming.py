"""Batches from data larger than memory: one shuffle buffer is in use while workers fill the next."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import lru_cache, partial
from threading import Event
from typing import NamedTuple

import numpy as np
import torch

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.loaders.base import Batch, BatchLoader, concatenate
from trainreel.engine.data.loaders.buffers import chunks_within, plan_buffers
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.data.prepare.prepared import PreparedData, Split
from trainreel.engine.data.seeding import seeded


class BufferKey(NamedTuple):
    """Names one filling of a shuffle buffer."""

    epoch: int
    shuffled: bool
    number: int


class ShuffleBuffer:
    """Reusable room for some chunks' rows, as stored and in file order, with the order in which they are used."""

    def __init__(self, inputs: Values, target: Values, rows: int) -> None:
        self.inputs, self.target = (np.empty((rows, *like.shape[1:]), like.dtype) for like in (inputs, target))
        self.key: BufferKey | None = None
        self.order: Values = np.zeros(0, np.int64)
        self.chunk_ends = self.id_offsets = self.order
        """For each chunk: where it ends in the buffer, and what turns its places there into sample ids."""
        self.filling: list[Future[None]] = []
        self.stale = Event()

    def wait_until_full(self) -> None:
        """Wait for the workers, and raise the error of any that failed."""
        try:
            for future in self.filling:
                future.result()
        except Exception:
            self.discard()
            raise

    def discard(self) -> None:
        """Stop the workers that are filling it, and wait for them."""
        self.stale.set()
        wait(self.filling)
        self.stale.clear()
        self.key = None
        self.filling = []


class StreamingLoader(BatchLoader):
    """A loader that reads its files as it goes. What was read ahead, and by how many workers, changes no batch."""

    def __init__(self, data: PreparedData, seed: int, device: torch.device, buffer_rows: int, workers: int) -> None:
        self._data = data
        self._train = data.splits["train"]
        self._seed = seed
        self._device = device
        self._buffer_rows = buffer_rows
        self._workers = workers
        self._pool = ThreadPoolExecutor(workers, "trainreel-prefetch") if workers else None
        self._chunks = chunks_within(self._train, buffer_rows)
        self._chunk_rows = np.array([self._train.count(chunk) for chunk in self._chunks])
        self._chunk_ends = np.cumsum(self._chunk_rows)
        shards = np.array([chunk.shard for chunk in self._chunks])
        self._plan = lru_cache(maxsize=2)(partial(plan_buffers, self._chunk_rows, shards, buffer_rows, seed))
        [(inputs, target)] = self._train.read(self._chunks[:1])
        self._current, self._next = (ShuffleBuffer(inputs, target, buffer_rows) for _ in range(2))

    def rows(self, split: SplitName) -> int:
        return self._data.description.rows[split]

    def get_batch(self, span: Span) -> Batch:
        batches = []
        for number, places in self._plan(span.epoch, shuffled=span.shuffled).cover(span.start, span.stop):
            buffer = self._filled(BufferKey(span.epoch, span.shuffled, number))
            rows = buffer.order[places]
            ids = rows + buffer.id_offsets[buffer.chunk_ends.searchsorted(rows, "right")]
            batches.append(self._batch(self._train, buffer.inputs.take(rows, axis=0), buffer.target[rows], ids))
        return concatenate(batches)

    def batches(self, split: SplitName, size: int) -> Iterator[Batch]:
        source = self._data.splits[split]
        waiting: list[Batch] = []
        done = 0
        for inputs, target in source.read(chunks_within(source, self._buffer_rows)):
            while count := min(size - done % size, len(inputs)):
                waiting.append(self._batch(source, inputs[:count], target[:count], np.arange(done, done + count)))
                inputs, target = inputs[count:], target[count:]
                done += count
                if done % size == 0:
                    yield concatenate(waiting)
                    waiting = []
        if waiting:
            yield concatenate(waiting)

    def wait_for(self, spans: Sequence[Span]) -> int:
        needed = [
            (BufferKey(span.epoch, span.shuffled, number), places)
            for span in spans
            for number, places in self._plan(span.epoch, shuffled=span.shuffled).cover(span.start, span.stop)
        ]
        key, places = needed[0]
        buffer = self._filled(key)
        if len(needed) > 1:
            self._fill_fully(self._next, needed[1][0])
        return len(buffer.order) - int(places.start)

    def close(self) -> None:
        self._current.discard()
        self._next.discard()
        if self._pool:
            self._pool.shutdown()

    def _batch(self, split: Split, stored: Values, target: Values, ids: Values) -> Batch:
        *tensors, numbers = (torch.from_numpy(a).to(self._device) for a in (split.model_inputs(stored), target, ids))
        return Batch(tuple(tensors), numbers)

    def _filled(self, key: BufferKey) -> ShuffleBuffer:
        """Return the buffer with these rows, once it is full, and start on the one after it."""
        if self._current.key == key:
            return self._current
        self._current, self._next = self._next, self._current
        self._fill_fully(self._current, key)
        if self._pool:
            is_last = key.number + 1 == len(self._plan(key.epoch, shuffled=key.shuffled).chunks)
            following = key._replace(epoch=key.epoch + 1, number=0) if is_last else key._replace(number=key.number + 1)
            self._start_filling(self._next, following)
        return self._current

    def _fill_fully(self, buffer: ShuffleBuffer, key: BufferKey) -> None:
        if buffer.key != key:
            self._start_filling(buffer, key)
        buffer.wait_until_full()

    def _start_filling(self, buffer: ShuffleBuffer, key: BufferKey) -> None:
        buffer.discard()
        chunks = self._plan(key.epoch, shuffled=key.shuffled).chunks[key.number]
        ends = np.cumsum(self._chunk_rows[chunks])
        random = seeded(self._seed, "window", key.epoch, key.number)
        buffer.order = random.permutation(int(ends[-1])) if key.shuffled else np.arange(ends[-1])
        buffer.chunk_ends = ends
        buffer.id_offsets = self._chunk_ends[chunks] - ends
        if self._pool is None:
            self._fill(buffer, chunks, ends)
        else:
            shares = zip(np.array_split(chunks, self._workers), np.array_split(ends, self._workers), strict=True)
            buffer.filling = [self._pool.submit(self._fill, buffer, *share) for share in shares]
        buffer.key = key

    def _fill(self, buffer: ShuffleBuffer, chunks: Values, ends: Values) -> None:
        for (inputs, target), end in zip(self._train.read([self._chunks[i] for i in chunks]), ends, strict=True):
            if buffer.stale.is_set():
                return
            buffer.inputs[end - len(inputs) : end] = inputs
            buffer.target[end - len(inputs) : end] = target
