"""Loading torch quickly, in a process that ends with its command."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing_torch() -> Iterator[None]:
    """Keep the garbage collector away from what the block imports, then and afterwards.

    Its passes over torch's objects, during the import and at the exit, would take a fifth of a short command's time.
    """
    if "torch" in sys.modules or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
