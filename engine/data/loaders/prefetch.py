"""Batches for a GPU from rows that stay on the host: the next is copied while this one is in use."""

from collections.abc import Iterator, Sequence

from trainreel.engine.data.description import SplitName
from trainreel.engine.data.loaders.base import Batch, BatchLoader
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.data.loaders.wrapping import WrappingLoader
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.devices.kind import Copier


class PrefetchingLoader(WrappingLoader):
    """Wraps a loader on the host, and starts to copy the next batch to the GPU before it is asked for."""

    def __init__(self, host: BatchLoader, copier: Copier) -> None:
        super().__init__(host)
        self._copier = copier
        self._ahead: tuple[Span, Batch] | None = None
        self._read_to: Span | None = None
        """The rows that the host's loader last said it can give without waiting for a file."""

    def follow(self, data: PreparedData) -> None:
        self._ahead = self._read_to = None
        super().follow(data)

    def get_batch(self, span: Span) -> Batch:
        ahead, self._ahead = self._ahead, None
        batch = self._copier.receive(ahead[1] if ahead and ahead[0] == span else self._send(span))
        following = span._replace(start=span.stop, stop=min(2 * span.stop - span.start, self.rows("train")))
        # Rows that are still to be read could fail, and that must not happen in the middle of a step.
        read = self._read_to
        if read and read.epoch == span.epoch and following.start < following.stop <= read.stop:
            self._ahead = following, self._send(following)
        return batch

    def batches(self, split: SplitName, size: int) -> Iterator[Batch]:
        return (self._copier.receive(self._copier.send(batch)) for batch in self._loader.batches(split, size))

    def wait_for(self, spans: Sequence[Span]) -> int:
        rows = self._loader.wait_for(spans)
        self._read_to = spans[0]._replace(stop=spans[0].start + rows)
        return rows

    def _send(self, span: Span) -> Batch:
        return self._copier.send(self._loader.get_batch(span))
