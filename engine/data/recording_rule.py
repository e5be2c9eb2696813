"""The one form to which a run brings every recording."""

import numpy as np
from pydantic import BaseModel

from trainreel.engine.arrays import Values
from trainreel.engine.data.timing import Timing
from trainreel.engine.errors import listing
from trainreel.engine.settings.sections import GapHandling, Resize

RECORDINGS = "recordings"
"""The name of the array that holds them."""


class RecordingRule(BaseModel, frozen=True):
    """The columns that are taken from every recording's file, and the length to which they are brought."""

    channels: tuple[str, ...]
    length: int
    resize: Resize
    time: tuple[str, ...] = ()
    """The columns that put a file's rows in order. With none, they stay as they are."""
    gaps: GapHandling = "auto"
    timing: Timing | None = None
    """How most training files tell the time, with their step, if they do."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.channels), self.length

    def applied(self, channel: Values) -> Values:
        """Return one channel of a recording, with its missing values filled, in the rule's length."""
        places, is_known = np.arange(len(channel)), ~np.isnan(channel)
        if is_known.any() and not is_known.all():
            channel = np.interp(places, places[is_known], channel[is_known])
        if self.resize == "stretch" and len(channel) != self.length:
            return np.interp(np.linspace(0, len(channel) - 1, self.length), places, channel)
        return np.resize(channel[: self.length], self.length)

    def in_words(self) -> str:
        """Describe the conversion exactly enough for someone to repeat it outside Trainreel."""
        order = f"Put a recording's rows in the order of {listing(self.time)}. " if self.time else ""
        if self.timing is not None:
            gaps = "; fill a short gap with rows of missing values" if self.gaps == "auto" else ""
            step = self.timing.steps_in_words() if self.timing.kind == "dates" else f"{self.timing.step:g}"
            order += f"They should be {step} apart{gaps}. "
        how = f"Keep the first {self.length} rows, and repeat a shorter recording from its start (numpy.resize)"
        if self.resize == "stretch":
            how = f"Interpolate linearly at {self.length} evenly spaced places, from the first row to the last"
        return (
            f"{order}Take the columns {listing(self.channels, most=len(self.channels))}. Fill each missing value "
            f"linearly from its neighbours, and at either end with the nearest (numpy.interp). {how}. "
            f"Channels come first: ({len(self.channels)}, {self.length})."
        )
