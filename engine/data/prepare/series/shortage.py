"""Saying why a split of a series has no window, and what would give it one."""

import numpy as np

from trainreel.engine.data.description import SplitName
from trainreel.engine.data.prepare.series.gridded import Series
from trainreel.engine.data.prepare.series.splitting import rows_needed
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.windows import Windows
from trainreel.engine.data.wording import split_title
from trainreel.engine.errors import InputError, listing


def no_windows(
    series: Series, split: SplitName, windows: Windows, settings: Reading, *, validates: bool, is_shared: bool
) -> InputError:
    """`is_shared` says that the series' rows are shared among the splits, and are not all this one's."""
    grid, origin = series.grid, series.table.shards[0].origin
    sizes = f"a history of {windows.history:,}" + (f" and a horizon of {windows.horizon:,}" if windows.horizon else "")
    keys = listing(
        ["data.history", *["data.horizon"] * (windows.horizon > 1), *["data.stride"] * (windows.stride > 1)], "or"
    )
    is_by_time = is_shared and settings.split == "ordered"
    needed = rows_needed(windows, settings, validates=validates) if is_by_time else windows.length
    by_series = np.bincount(grid.series, np.diff(grid.bounds)).astype(int)
    purpose = ", so that every split has a window" if needed > windows.length else ""
    if by_series.max() < needed:
        subject = origin if len(by_series) == 1 else f"The longest series in {origin}"
        return InputError(
            f"{subject} has {by_series.max():,} rows, and needs {needed:,} for {sizes}{purpose}. "
            f"Use a longer series, or lower {keys}."
        )
    title = split_title(split, settings)
    start = f"The {title} rows of {origin} give no window: {sizes} take {windows.length:,} rows with no gap between"
    if len(grid.series) > len(grid.names):
        return InputError(f"{start}. Lower {keys}, or set data.gaps to ignore to take the rows as evenly spaced.")
    target = f"{listing(series.table.target)} in {'every row that is forecast' if windows.horizon else 'the last'}"
    return InputError(f"{start}, all of one series, and a value of {target}. Lower {keys}, or hold out another share.")
