"""The time that a watched loop spends waiting for its DataLoader."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from time import perf_counter
from typing import Any

import torch
from torch.utils.data.dataloader import _BaseDataLoaderIter

from trainreel.engine.watched.wrapping import wrapped


class DataWait:
    """Adds up how long this thread waits for batches while gradients are on, which leaves validation out."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.seconds: float | None = None
        """None while the loop has used no DataLoader."""
        self._thread = threading.get_ident()
        cleanup.enter_context(wrapped(_BaseDataLoaderIter, "__next__", self._timed))

    def _timed(self, batches: object, fetch: Callable[[], Any]) -> Any:
        began = perf_counter()
        batch = fetch()
        if threading.get_ident() == self._thread and torch.is_grad_enabled():
            self.seconds = (self.seconds or 0.0) + perf_counter() - began
        return batch
