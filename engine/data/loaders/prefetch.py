"""Batches for a GPU from rows that stay on the host: the next is pinned and copied while this one is in use."""

from collections.abc import Iterator

import torch

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.loaders.memory import Batch, BatchLoader
from trainreel.engine.data.loaders.sampler import Span


class PrefetchingLoader:
    """The copies run on a stream of their own, and the host never waits for them."""

    def __init__(self, host: BatchLoader, device: torch.device) -> None:
        self._host = host
        self._device = device
        self._streams = torch.get_device_module(device)
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else self._streams.Stream()
        self._ahead: tuple[Span, Batch] | None = None

    def rows(self, split: SplitName) -> int:
        return self._host.rows(split)

    def take(self, span: Span) -> Batch:
        ahead, self._ahead = self._ahead, None
        batch = self._arrived(ahead[1] if ahead and ahead[0] == span else self._sent(self._host.take(span)))
        if span.stop < (rows := self.rows("train")):
            following = span._replace(start=span.stop, stop=min(2 * span.stop - span.start, rows))
            self._ahead = following, self._sent(self._host.take(following))
        return batch

    def numbers(self, span: Span) -> Values:
        return self._host.numbers(span)

    def batches(self, split: SplitName, size: int) -> Iterator[Batch]:
        return (self._arrived(self._sent(batch)) for batch in self._host.batches(split, size))

    def close(self) -> None:
        self._host.close()

    def _sent(self, batch: Batch) -> Batch:
        with self._streams.stream(self._stream):
            pinned = [part.pin_memory() if self._device.type == "cuda" else part for part in batch]
            return Batch(*(part.to(self._device, non_blocking=True) for part in pinned))

    def _arrived(self, batch: Batch) -> Batch:
        stream = self._streams.current_stream(self._device)
        stream.wait_stream(self._stream)
        for part in batch if self._device.type == "cuda" else ():
            part.record_stream(stream)  # or its memory could go to the next copy while this stream still reads it
        return batch
