"""The processor time that it takes to open a folder of small recordings, at first and after a change of settings.

python benchmarks/recordings.py [FILES]

Each file has a time and three channels, in 100 to 300 rows. For comparison, some are also read as tables one by one.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np

from trainreel.engine.data.prepare.opening import open_data
from trainreel.engine.data.readers import table
from trainreel.engine.data.reading import Reading
from trainreel.engine.progress import ignore_progress
from trainreel.engine.settings.recipe import Recipe

CLASSES = 5
READ_ALONE = 100


def write_recordings(folder: Path, count: int) -> list[Path]:
    random = np.random.RandomState(0)
    paths = [folder / f"class {number % CLASSES}" / f"{number}.csv" for number in range(count)]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        rows = random.randint(100, 301)
        values = np.column_stack([np.arange(rows) / 50, random.randn(rows, 3)])
        np.savetxt(path, values, "%.4f", ",", header="time,x,y,z", comments="")
    return paths


def main(files: str = "2000") -> None:
    with TemporaryDirectory() as folder:
        paths = write_recordings(Path(folder), int(files))
        for title, changes in {"first": {}, "with another length": {"data.history": 128}}.items():
            start = process_time()
            open_data(Recipe().changed({"data.path": folder, **changes})).prepare(ignore_progress)
            print(f"{len(paths):,} files, {title}: {process_time() - start:.2f} s")
        start = process_time()
        for path in paths[:READ_ALONE]:
            table.read(path, Reading())
        print(f"One file as a table of its own: {1000 * (process_time() - start) / len(paths[:READ_ALONE]):.1f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
