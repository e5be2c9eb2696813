"""The base of a loader that changes another's batches."""

from trainreel.engine.data.description import SplitName
from trainreel.engine.data.fixes import Gaps
from trainreel.engine.data.loaders.base import BatchLoader
from trainreel.engine.data.prepare.prepared import PreparedData


class WrappingLoader(BatchLoader):
    """A loader that changes another's batches. The other decides which samples there are, and their order."""

    def __init__(self, loader: BatchLoader) -> None:
        self._loader = loader

    def rows(self, split: SplitName) -> int:
        return self._loader.rows(split)

    def follow(self, data: PreparedData) -> None:
        self._loader.follow(data)

    def gaps(self, epoch: int, shuffled: bool) -> Gaps:
        return self._loader.gaps(epoch, shuffled)

    def close(self) -> None:
        self._loader.close()
