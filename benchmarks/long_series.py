"""The memory that a whole run on a long series takes, against that of its table.

python benchmarks/long_series.py [ROWS] [HISTORY ...]
"""

import logging
import subprocess
import sys
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv

from trainreel.engine import train

COLUMNS = 10
FORECAST = {"data.task": "forecast", "data.target": ["c0"], "data.horizon": 10, "training.preset": "tuned"}


def write_log(path: Path, rows: int, *, is_untidy: bool) -> None:
    """Noisy waves, a minute apart. An untidy log has the newest row first, and lacks a thousandth of its rows."""
    random = np.random.default_rng(0)
    minutes = np.arange(rows + (rows // 1000 if is_untidy else 0))
    if is_untidy:
        minutes = np.sort(random.choice(minutes, rows, replace=False))[::-1]
    columns = {"time": np.datetime64("2020-01-01T00:00:00") + 60 * minutes}
    for number in range(COLUMNS):
        columns[f"c{number}"] = (np.sin(minutes / (20 + number)) + 0.1 * random.standard_normal(rows)).round(5)
    pyarrow.csv.write_csv(pa.table(columns), path)


def print_growth(path: str, rows: str, history: str) -> None:
    """In a fresh process: reading, training, validating and scoring, after a tiny run has loaded the libraries."""
    logging.disable(logging.WARNING)  # the verdicts on the baselines
    process, done = psutil.Process(), threading.Event()
    tiny, out = Path(path).with_name("tiny.csv"), Path(path).with_name("run.reel")
    write_log(tiny, 500, is_untidy=False)
    train(tiny, out, FORECAST | {"data.history": 20, "stop.max_steps": 5})
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.002):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    start = time.perf_counter()
    try:
        run = train(path, out, FORECAST | {"data.history": int(history)})
    finally:
        done.set()
    growth, table = max(sizes) - sizes[0], 8 * COLUMNS * int(rows)
    print(
        f"{Path(path).stem}, history {history}: {run['steps']:,} steps in {time.perf_counter() - start:.0f} s, "
        f"validation RMSE {run['validation']['rmse']:.3f}; the process grew by {growth / 1e6:.0f} MB at most, "
        f"which is {growth / table:.2f} times the {table / 1e6:.0f} MB of the values as float64"
    )


def main(rows: str = "1000000", *histories: str) -> None:
    with TemporaryDirectory() as name:
        for title in ("tidy", "untidy"):
            path = Path(name, f"{title}.csv")
            write_log(path, int(rows), is_untidy=title == "untidy")
            for history in histories or ("50", "500"):
                subprocess.run([sys.executable, __file__, "growth", path, rows, history], check=True)


if __name__ == "__main__":
    print_growth(*sys.argv[2:]) if sys.argv[1:2] == ["growth"] else main(*sys.argv[1:])
