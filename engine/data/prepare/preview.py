"""A first look at data, which reads no rows: what each column or array holds."""

from dataclasses import dataclass

from trainreel.engine.data.recording_rule import RECORDINGS
from trainreel.engine.data.source import Source
from trainreel.engine.errors import listing, shape_text

_CHANNELS_NAMED = 6
_MOST_PARTS = 200


@dataclass(frozen=True)
class ArrayPreview:
    """One column or array, with what it holds in words."""

    name: str
    holds: str
    shape: str
    """Empty for a table's column."""
    parts: tuple[str, ...] = ()
    """The names of its columns or channels, if it has several and they are few enough to choose among."""


def array_previews(source: Source) -> tuple[ArrayPreview, ...]:
    previews = []
    for name, array in source.shards[0].arrays.items():
        holds: str = array.column.holds if array.column else "text"
        parts: tuple[str, ...] = ()
        if not source.is_table:
            holds = f"{shape_text(array.shape)} {array.dtype.name if array.is_numeric else holds}"
        if source.recording and name == RECORDINGS:
            parts = source.recording.channels
            holds = f"{shape_text(array.shape)}: {listing(parts, most=_CHANNELS_NAMED)}"
        elif len(array.shape) == 2 and 1 < array.width <= _MOST_PARTS:
            parts = tuple(f"{name}[{place}]" for place in range(array.width))
        previews.append(ArrayPreview(name, holds, "" if source.is_table else shape_text(array.shape), parts))
    return tuple(previews)
