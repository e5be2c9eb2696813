"""Counting windows that overlap as one, where a score is judged against chance."""

import math
from collections.abc import Iterable

from trainreel.engine.data.windows import Windows


def overlap_of(windows: Windows | None) -> float:
    """Return how many windows forecast the same row or, if they are labelled, read it. Their errors go together."""
    return max((windows.horizon or windows.history) / windows.stride, 1) if windows else 1


def separate_rows(rows: Iterable[int], overlap: float) -> list[int]:
    """Return, for each count of rows that follow each other, how many of them have nothing in common."""
    return [math.ceil(count / overlap) for count in rows]
