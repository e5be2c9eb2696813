"""`trainreel inspect` on a CSV of 30 columns, against a process that only reads it with pyarrow.

python benchmarks/inspecting.py [ROWS] [ROUNDS]

The targets, for a million rows, are 4 times the time and 1.5 times the peak memory.
"""

import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from processes import TRAINREEL, elsewhere, measure

COLUMNS = 30
ONLY_READ = (sys.executable, "-c", "import pyarrow.csv; pyarrow.csv.read_csv('table.csv')")


def write_table(path: Path, rows: int, has_text: bool) -> None:
    """Numbers with four decimals. With text, three inputs are categories and the target is a class's name."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    random = np.random.default_rng(0)
    columns = {f"x{number}": random.normal(number, 10, rows).round(4) for number in range(1, COLUMNS)}
    columns["target"] = (columns["x1"] + columns["x2"] + random.normal(0, 5, rows)).round(4)
    if has_text:
        for name, count in (("x27", 3), ("x28", 5), ("x29", 12)):
            columns[name] = random.choice([f"kind_{letter}" for letter in "abcdefghijkl"[:count]], rows)
        columns["target"] = np.where(columns["target"] > 3, "high", "low")
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def main(rows: str = "1000000", rounds: str = "5") -> None:
    for title, has_text in (("numbers", False), ("with text", True)):
        with TemporaryDirectory() as name:
            path = Path(name, "table.csv")
            elsewhere(write_table, path, int(rows), has_text)
            print(f"{title}: {int(rows):,} rows, {path.stat().st_size / 2**20:.0f} MB", flush=True)
            ratios = []
            for _ in range(int(rounds)):
                read, ours = measure(ONLY_READ, path.parent), measure([*TRAINREEL, "inspect", path.name], path.parent)
                if read.status or ours.status:
                    sys.exit(read.output + ours.output)
                for who, usage in (("pyarrow", read), ("inspect", ours)):
                    times = f"{usage.seconds:.2f} s ({usage.processor_seconds:.2f} s of processor)"
                    print(f"  {who} {times}, {usage.megabytes:.0f} MB", end="", flush=True)
                print()
                ratios.append([own / bare for own, bare in zip(ours[:3], read[:3], strict=True)])
        for what, values in zip(("time", "processor time", "peak memory"), zip(*ratios, strict=True), strict=True):
            spread = f"from {min(values):.2f} to {max(values):.2f}"
            print(f"{title}: inspect ÷ pyarrow, {what}: median {statistics.median(values):.2f}, {spread}")


if __name__ == "__main__":
    main(*sys.argv[1:])
