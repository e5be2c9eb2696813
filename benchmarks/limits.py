"""Goes just past each limit in docs/limits.md, which must be refused in seconds and under 2 GB above the idle process.

python benchmarks/limits.py [PART OF A NAME]...

It needs about 1.5 GB of disk. Making the two million files takes minutes.
"""

import gzip
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from processes import TRAINREEL, elsewhere, measure

MOST_SECONDS, MOST_MEGABYTES = 15, 2048  # both above the idle process
MB = 2**20
ROWS = b"1.5,2.5,3.5,4.5\n" * (MB // 16)
TRAIN = ("train", "example:spirals", "--out", "a.reel", "--set", "stop.max_steps=1")
MANY_METRICS = """
import sys, trainreel
try:
    trainreel.train("example:spirals", "a.reel", metrics=lambda output, target: {f"m{n}": 0.0 for n in range(65)})
except trainreel.InputError as error:
    print(error)
    sys.exit(2)
"""


def write_repeated(path: Path, start: bytes, piece: bytes, megabytes: int) -> None:
    with gzip.open(path, "wb", 1) if path.suffix == ".gz" else path.open("wb") as file:
        file.write(start)
        for _ in range(megabytes * MB // len(piece) + 1):
            file.write(piece)


def many_arrays(path: Path) -> None:
    import h5py
    import numpy as np

    arrays = {f"a{number}": np.zeros(2) for number in range(10_001)}
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)


def long_list(path: Path) -> None:
    path.write_text("".join(f"{number}.h5\n" for number in range(100_001)))


def large_list(path: Path) -> None:
    write_repeated(path, b"", b"folder/" * 30 + b"a.h5\n", 16)


def many_classes(path: Path) -> None:
    path.write_text("x,label\n" + "".join(f"{row % 97 / 7:.3f},c{row % 30_001}\n" for row in range(150_005)))


def large_table(path: Path) -> None:
    write_repeated(path, b"a,b,c,target\n", ROWS, 1024)


def large_zipped_table(path: Path) -> None:
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("t.csv", "w") as file,
    ):
        file.write(b"a,b,c,target\n")
        for _ in range(1025):
            file.write(ROWS)


def many_cells(path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    piece = pa.table({f"x{number}": pa.repeat(1.0, 1_000_000) for number in range(21)})
    with pyarrow.parquet.ParquetWriter(path, piece.schema) as writer:
        for _ in range(24):
            writer.write_table(piece)


def many_columns(path: Path) -> None:
    path.write_text(",".join(f"x{number}" for number in range(20_001)) + "\n" + ("1.5," * 20_000 + "2\n") * 1000)


def late_header(path: Path) -> None:
    notes = "".join(f"This is note {number} on the data\n" for number in range(1001))
    path.write_text(notes + "a,b,target\n" + "".join(f"{row / 7:.2f},{row % 9},{row % 2}\n" for row in range(3000)))


def two_classes_of_images(path: Path, below: str = "", pages: int = 1) -> None:
    from PIL import Image

    for label in "ab":
        (path / label / below).mkdir(parents=True)
        first, *others = [Image.new("L", (4, 4))] * pages
        first.save(path / label / below / "0.tif", save_all=True, append_images=others)


def many_images(path: Path) -> None:
    two_classes_of_images(path)
    for number in range(2_000_000):
        (path / "ab"[number % 2] / f"{number}.png").touch()


def deep_images(path: Path) -> None:
    two_classes_of_images(path, below="deeper/" * 8)


def many_pages(path: Path) -> None:
    two_classes_of_images(path, pages=513)


def large_text(path: Path) -> None:
    write_repeated(path, b"", b"the quick brown fox jumps over the lazy dog\n" * 1000, 256)


def large_source(path: Path) -> None:
    write_repeated(path, b"", b"# a comment\n" * 1000, 16)


def many_modules(path: Path) -> None:
    path.write_text("".join(f"import part{number}\n" for number in range(1000)))
    for number in range(1000):
        path.with_name(f"part{number}.py").touch()


def many_schedules(path: Path) -> None:
    path.write_text('[data]\npath = "example:spirals"\n' + '[[schedules]]\nkind = "cosine"\n' * 33)


def many_rows(path: Path) -> None:
    import numpy as np

    random = np.random.default_rng(0)
    np.savez(path, x=random.normal(size=(60_000, 8)), y=random.normal(size=60_000))


class Limit(NamedTuple):
    """An input just past a limit, and words that its refusal must have. Without a command, it is inspected."""

    name: str
    words: str
    file: str = ""
    make: Callable[[Path], None] | None = None
    command: tuple[str, ...] = ()


def training(*settings: str) -> tuple[str, ...]:
    return (*TRAINREEL, *TRAIN, *(part for setting in settings for part in ("--set", setting)))


LM = "optimizer.kind=levenberg_marquardt"
LIMITS = [
    Limit("arrays in a file", "10,000", "a.npz", many_arrays),
    Limit("objects in a file", "10,000", "a.h5", many_arrays),
    Limit("files in a list", "100,000", "list.txt", long_list),
    Limit("size of a list", "16.0 MB", "list.txt", large_list),
    Limit("classes", "30,000", "t.csv", many_classes),
    Limit("size of a table", "1.0 GB", "t.csv", large_table),
    Limit("size of a gzipped table", "1.0 GB", "t.csv.gz", large_table),
    Limit("size of a zipped table", "1.0 GB", "t.zip", large_zipped_table),
    Limit("cells of Parquet", "500,000,000", "t.parquet", many_cells),
    Limit("columns", "20,000", "t.csv", many_columns),
    Limit("rows above a header", "1,000", "t.csv", late_header),
    Limit("depth of image folders", "deep", "pictures", deep_images),
    Limit("pages of a TIFF", "512", "pictures", many_pages),
    Limit("size of a text", "256.0 MB", "a.txt", large_text),
    Limit("size of a recipe", "16.0 MB", "a.toml", large_source),
    Limit("schedules", "32", "a.toml", many_schedules),
    Limit("files of code", "1,000", "net.py", many_modules, training("model.source=net.py:Net")),
    Limit("size of code", "16.0 MB", "net.py", large_source, training("model.source=net.py:Net")),
    Limit("metric names", "64", command=(sys.executable, "-c", MANY_METRICS)),
    Limit(
        "Levenberg-Marquardt's parameters",
        "5,000",
        command=training(LM, "data.path=example:diabetes", "model.hidden=[70,70]"),
    ),
    Limit(
        "Levenberg-Marquardt's work",
        "parameters",
        "a.npz",
        many_rows,
        training(LM, "data.path=a.npz", "model.hidden=490"),
    ),
    Limit("files of images", "2,000,000", "pictures", many_images),
]


def main(*wanted: str) -> None:
    with TemporaryDirectory() as name:
        Path(name, "t.csv").write_text("a,target\n1,2\n3,5\n")
        inspecting, trained = measure([*TRAINREEL, "inspect", "t.csv"], Path(name)), measure(training(), Path(name))
    print(f"idle: inspect {inspecting.seconds:.1f} s and {inspecting.megabytes:.0f} MB, ", end="")
    print(f"train {trained.seconds:.1f} s and {trained.megabytes:.0f} MB. Below is what each takes more.")
    failed = []
    for limit in LIMITS:
        if wanted and not any(part in limit.name for part in wanted):
            continue
        idle = trained if limit.command else inspecting
        with TemporaryDirectory() as name:
            if limit.make:
                elsewhere(limit.make, Path(name, limit.file))
            command = limit.command or (*TRAINREEL, "inspect", limit.file)
            usage = measure(command, Path(name), idle.megabytes + MOST_MEGABYTES, idle.seconds + MOST_SECONDS)
        megabytes = usage.megabytes - idle.megabytes
        holds = usage.status == 2 and limit.words in usage.output and megabytes < MOST_MEGABYTES
        if not holds:
            failed.append(limit.name)
        message = (usage.output.strip().splitlines() or ["killed at a cap"])[-1][:150]
        cost = f"{usage.seconds - idle.seconds:5.1f} s {megabytes:5.0f} MB"
        print(f"{'refused' if holds else 'FAILED':8}{limit.name:34}{cost}  {message}", flush=True)
    if failed:
        sys.exit(f"Not refused as they should be: {', '.join(failed)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
