"""Tables of times, laid out on their grids."""

import csv
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import mkdtemp

from trainreel.engine.data.readers import read_source
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.times.columns import find_time_columns
from trainreel.engine.data.times.grid import lay_out


def moments(count=30, start="2024-03-10T22:00", **step):
    """Return evenly spaced datetimes, an hour apart unless told otherwise."""
    return [datetime.fromisoformat(start) + timedelta(**step or {"hours": 1}) * row for row in range(count)]


def seconds(times):
    return [(time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp() for time in times]


def saved(columns):
    """Save columns as CSV, followed by one that has another value in each row. A list is the column `time`."""
    columns = columns if isinstance(columns, dict) else {"time": columns}
    count = len(next(iter(columns.values())))
    columns = columns if "value" in columns else {**columns, "value": [row * 7.25 % 101 for row in range(count)]}
    path = Path(mkdtemp(dir=".")) / "log.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


def table(data):
    path = data if isinstance(data, Path) else saved(data)
    return read_source(str(path.resolve()), Reading(header_row=1 if path.suffix == ".csv" else "auto")).shards[0]


def grid(data, known=None, **settings):
    """Lay out a file, or what `saved` takes. The time columns are found, unless the settings name them."""
    shard = table(data)
    if "time" not in settings:
        settings["time"] = find_time_columns(shard) or (("time",) if "time" in shard.arrays else None)
    return lay_out(shard, Reading(**settings), known)


def findings(laid_out):
    return {finding.kind: finding for finding in laid_out.findings}


def texts(laid_out):
    return laid_out.timing.texts(laid_out.times).tolist()


def next_texts(laid_out, count=2):
    return laid_out.timing.texts(laid_out.timing.later(laid_out.times[-1], count)).tolist()
