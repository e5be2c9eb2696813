"""Batches for a GPU from rows that stay on the host: the next is pinned and copied while this one is in use."""

from collections.abc import Iterator

import torch
from torch.utils._pytree import tree_leaves, tree_map

from trainreel.engine.data.description import SplitName
from trainreel.engine.data.loaders.base import Batch, BatchLoader
from trainreel.engine.data.loaders.sampler import Span


class PrefetchingLoader(BatchLoader):
    """Wraps a loader on the host. The copies run on a stream of their own, and the host never waits for them."""

    def __init__(self, host: BatchLoader, device: torch.device) -> None:
        self._host = host
        self._device = device
        self._streams = torch.get_device_module(device)
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else self._streams.Stream()
        self._ahead: tuple[Span, Batch] | None = None

    def rows(self, split: SplitName) -> int:
        return self._host.rows(split)

    def get_batch(self, span: Span) -> Batch:
        ahead, self._ahead = self._ahead, None
        batch = self._arrived(ahead[1] if ahead and ahead[0] == span else self._sent(self._host.get_batch(span)))
        if span.stop < (rows := self.rows("train")):
            following = span._replace(start=span.stop, stop=min(2 * span.stop - span.start, rows))
            self._ahead = following, self._sent(self._host.get_batch(following))
        return batch

    def batches(self, split: SplitName, size: int) -> Iterator[Batch]:
        return (self._arrived(self._sent(batch)) for batch in self._host.batches(split, size))

    def close(self) -> None:
        self._host.close()

    def _sent(self, batch: Batch) -> Batch:
        with self._streams.stream(self._stream):
            pinned = tree_map(torch.Tensor.pin_memory, batch) if self._device.type == "cuda" else batch
            return Batch(*tree_map(lambda leaf: leaf.to(self._device, non_blocking=True), pinned))

    def _arrived(self, batch: Batch) -> Batch:
        stream = self._streams.current_stream(self._device)
        stream.wait_stream(self._stream)
        for leaf in tree_leaves(batch) if self._device.type == "cuda" else ():
            leaf.record_stream(stream)  # or its memory could go to the next copy while this stream still reads it
        return batch
