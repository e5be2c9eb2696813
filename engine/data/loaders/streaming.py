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
from trainreel.engine.data.fixes import NO_FIXES, Gaps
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
        """As the data has it. Fixes apply as rows leave a buffer, so an edit throws nothing away."""
        self._fixes = NO_FIXES
        self._gaps = lru_cache(maxsize=2)(self._find_gaps)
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

    def follow(self, data: PreparedData) -> None:
        self._data, self._fixes = data, data.fixes_of("train")
        self._gaps.cache_clear()

    def gaps(self, epoch: int, shuffled: bool) -> Gaps:
        return self._gaps(epoch, shuffled)

    def get_batch(self, span: Span) -> Batch:
        batches = []
        for key, places in self._cover(span):
            buffer = self._filled(key)
            rows = buffer.order[places]
            ids = rows + buffer.id_offsets[buffer.chunk_ends.searchsorted(rows, "right")]
            target = buffer.target[rows]
            if self._fixes:
                self._fixes.relabel(target, ids)
                ids = self._fixes.excluded.closed(ids)
            batches.append(self._batch(self._train, buffer.inputs.take(rows, axis=0), target, ids))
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
        first, *later = [key for span in spans for key, _ in self._cover(span)]
        self._filled(first)
        if later:
            self._fill_fully(self._next, later[0])
        end = self._plan(first.epoch, shuffled=first.shuffled).ends[first.number]
        return int(self._gaps(first.epoch, first.shuffled).closed(end)) - spans[0].start

    def close(self) -> None:
        self._current.discard()
        self._next.discard()
        if self._pool:
            self._pool.shutdown()

    def _cover(self, span: Span) -> Iterator[tuple[BufferKey, slice | Values]]:
        """Yield the buffers that hold a span's samples, with their places in each."""
        plan, gaps = self._plan(span.epoch, shuffled=span.shuffled), self._gaps(span.epoch, span.shuffled)
        if not len(gaps):
            for number, some in plan.cover(span.start, span.stop):
                yield BufferKey(span.epoch, span.shuffled, number), some
            return
        places = gaps.opened(np.arange(span.start, span.stop))
        for number, _ in plan.cover(int(places[0]), int(places[-1]) + 1):
            start = plan.ends[number - 1] if number else 0
            if len(here := places[(start <= places) & (places < plan.ends[number])]):
                yield BufferKey(span.epoch, span.shuffled, number), here - start

    def _find_gaps(self, epoch: int, shuffled: bool) -> Gaps:
        """Work out where the excluded samples come in an epoch, a buffer at a time. No row is read."""
        excluded = self._fixes.excluded.missing
        if not len(excluded):
            return Gaps()
        plan, in_chunk = self._plan(epoch, shuffled=shuffled), self._chunk_ends.searchsorted(excluded, "right")
        places = []
        for number, (start, chunks) in enumerate(zip([0, *plan.ends], plan.chunks, strict=False)):
            if (is_here := np.isin(in_chunk, chunks)).any():
                ends, order = self._layout(BufferKey(epoch, shuffled, number))
                offsets = (self._chunk_ends[chunks] - ends)[chunks.searchsorted(in_chunk[is_here])]
                places.append(start + np.flatnonzero(np.isin(order, excluded[is_here] - offsets)))
        return Gaps(np.concatenate(places))

    def _layout(self, key: BufferKey) -> tuple[Values, Values]:
        """Return where each of a buffer's chunks ends in it, and the order in which its rows are used."""
        ends = np.cumsum(self._chunk_rows[self._plan(key.epoch, shuffled=key.shuffled).chunks[key.number]])
        random = seeded(self._seed, "window", key.epoch, key.number)
        return ends, random.permutation(int(ends[-1])) if key.shuffled else np.arange(ends[-1])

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
        ends, buffer.order = self._layout(key)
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
