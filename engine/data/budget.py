"""How much data may be held in memory."""

from collections.abc import Iterable

import psutil

from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.settings.data import DataSettings


def memory_budget(settings: DataSettings) -> int:
    """In bytes. Auto goes by the installed memory, not the free, so that a machine always plans alike."""
    if settings.memory_mb == "auto":
        return psutil.virtual_memory().total // 3
    return round(settings.memory_mb * 2**20)


def exceeds_budget(concats: Iterable[ConcatArrays], settings: DataSettings) -> bool:
    """Whether the rows, as float32, are too many to hold. A stack that serves two splits counts once."""
    return sum({id(concat): 4 * concat.rows * concat.width for concat in concats}.values()) > memory_budget(settings)
