"""A forecast past the end of some data, beside the rows that it goes on from, to be drawn. No torch."""

from dataclasses import dataclass

from trainreel.engine.arrays import Values
from trainreel.engine.data.timing import Timing


@dataclass(frozen=True, kw_only=True, eq=False)
class Outlook:
    """A forecast with the rows before it. Times are shaped (series, rows), and values (series, rows, targets)."""

    timing: Timing
    series: tuple[str, ...]
    """The series' names. Data of one series has only the name ""."""
    targets: tuple[str, ...]
    past_times: Values
    past: Values
    times: Values
    predicted: Values
    margins: Values | None
    """How far the prediction intervals reach on either side, if there are any."""
    coverage: float | None
