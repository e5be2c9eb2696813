"""How much data may be held in memory."""

from collections.abc import Iterable

import psutil

from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.settings.data import DataSettings


def memory_budget(settings: DataSettings) -> int:
    """Return the budget in bytes. Auto goes by installed memory, not free, so that a machine always plans alike."""
    if settings.memory_mb == "auto":
        return psutil.virtual_memory().total // 3
    return round(settings.memory_mb * 2**20)


def exceeds_budget(concats: Iterable[ConcatArrays], settings: DataSettings) -> bool:
    """Return whether the rows, as float32, are too many to hold. Arrays that two splits share count once."""
    sizes = {id(concat): 4 * concat.rows * concat.width for concat in concats}
    return sum(sizes.values()) > memory_budget(settings)
