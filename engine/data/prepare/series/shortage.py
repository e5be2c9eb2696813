"""Saying why a split of a series has no window, and what would give it one."""

import math

import numpy as np

from trainreel.engine.data.description import SplitName
from trainreel.engine.data.findings import Finding, Question, Remedy
from trainreel.engine.data.prepare.series.gridded import Series
from trainreel.engine.data.prepare.series.splitting import held_out_rows, rows_needed
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.windows import Windows
from trainreel.engine.data.wording import split_title
from trainreel.engine.errors import InputError, listing


def no_windows(
    series: Series, split: SplitName, windows: Windows, settings: Reading, *, validates: bool, is_shared: bool
) -> InputError:
    """Return the error for a split that has no window, which says what would give it one.

    `is_shared` says that the series' rows are shared among the splits, and are not all this one's.
    """
    grid, origin = series.grid, series.table.shards[0].origin
    sizes = f"a history of {windows.history:,}" + (f" and a horizon of {windows.horizon:,}" if windows.horizon else "")
    is_by_time = is_shared and settings.split == "ordered"
    can_be_lower = {
        "data.history": True,
        "data.horizon": windows.horizon > 1,
        "data.stride": windows.stride > 1,
        "data.folds": is_by_time and settings.folds not in ("off", 2),
    }
    keys = listing((key for key, can in can_be_lower.items() if can), "or")
    needed = rows_needed(windows, settings, validates=validates) if is_by_time else windows.length
    rows = int(np.bincount(grid.series, np.diff(grid.bounds)).max())
    if rows < needed:
        subject = origin if len(grid.names) == 1 else f"The longest series in {origin}"
        purpose = ", so that every split has a window" if needed > windows.length else ""
        text = f"{subject} has {rows:,} rows, and needs {needed:,} for {sizes}{purpose}."
        way_out = f"Use a longer series, or lower {keys}."
        if not is_by_time or not (shares := _larger_shares(rows, windows, settings, validates=validates)):
            return InputError(f"{text} {way_out}")
        remedy = Remedy.model_validate({"label": "Hold out more rows", "changes": shares})
        changes = listing(f"{key} to {share:g}" for key, share in shares.items())
        return Question(Finding(kind="short series", text=text, remedies=(remedy,)), f"{way_out} Or set {changes}.")
    title = split_title(split, settings)
    start = f"The {title} rows of {origin} give no window: {sizes} take {windows.length:,} rows with no gap between"
    if len(grid.series) > len(grid.names):
        return InputError(f"{start}. Lower {keys}, or set data.gaps to ignore to take the rows as evenly spaced.")
    target = f"{listing(series.table.target)} in {'every row that is forecast' if windows.horizon else 'the last'}"
    return InputError(f"{start}, all of one series, and a value of {target}. Lower {keys}, or hold out another share.")


def _larger_shares(rows: int, windows: Windows, settings: Reading, *, validates: bool) -> dict[str, float]:
    """Return the held-out shares with which so many rows would do, if any would."""
    least = math.ceil(100 * held_out_rows(windows) / rows) / 100
    names = ("validation_fraction", "test_fraction") if validates else ("test_fraction",)
    shares = {name: least for name in names if 0 < getattr(settings, name) < least}
    larger = settings.model_copy(update=shares)
    if settings.folds != "off" or larger.validation_fraction + larger.test_fraction >= 1:
        return {}
    is_enough = rows_needed(windows, larger, validates=validates) <= rows
    return {f"data.{name}": share for name, share in shares.items() if is_enough}
