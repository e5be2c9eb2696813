"""Fitting baselines on one thread, so that they do not compete with a run."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import ThreadpoolController


@contextmanager
def on_one_thread(*, with_openmp: bool) -> Iterator[None]:
    """Limit the thread pools that NumPy and scikit-learn have loaded. Torch's decide the weights, and are spared.

    OpenMP's pool may be torch's too, but its limit holds for the calling thread alone.
    """
    pools = ThreadpoolController()
    paths = [
        pool["filepath"]
        for pool in pools.info()
        if (with_openmp if pool["user_api"] == "openmp" else not _is_torchs(pool["filepath"]))
    ]
    with pools.select(filepath=paths).limit(limits=1):
        yield


def _is_torchs(library: str) -> bool:
    return library.startswith(torch.__path__[0])
