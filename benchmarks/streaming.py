"""Shuffled streaming against h5py's sequential read, on gzip HDF5 ten times the memory budget.

python benchmarks/streaming.py [BUDGET IN MB] [ROUNDS]
"""

import os
import statistics
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
import psutil
import torch

from trainreel.engine import train
from trainreel.engine.data.loaders.buffers import rows_per_buffer
from trainreel.engine.data.loaders.sampler import BatchSampler, Position
from trainreel.engine.data.loaders.streaming import StreamingLoader
from trainreel.engine.data.prepare.opening import open_data
from trainreel.engine.progress import ignore_progress
from trainreel.engine.settings.recipe_files import recipe_for

CHUNK, BATCH, SIDE = 256, 128, 28
SMALL_MODEL = {"model.kind": "mlp", "model.hidden": [16], "training.batch_size": BATCH, "stop.max_epochs": 1}


def write_files(folder: Path, megabytes: int) -> list[Path]:
    """Two files of 8-bit images, half of each blank, and one class in each."""
    random, rows = np.random.default_rng(0), megabytes * 2**20 // SIDE**2 // 2
    paths = [folder / f"{label}.h5" for label in range(2)]
    for label, path in enumerate(paths):
        with h5py.File(path, "w") as file:
            images = file.create_dataset(
                "data", (rows, SIDE, SIDE), "u1", chunks=(CHUNK, SIDE, SIDE), compression="gzip"
            )
            for start in range(0, rows, 16 * CHUNK):
                block = np.zeros((min(16 * CHUNK, rows - start), SIDE, SIDE), "u1")
                block[:, 4:24, 4:24] = random.integers(0, 64, (len(block), 20, 20)) + 100 * label
                images[start : start + len(block)] = block
            file["label"] = np.full(rows, label, "u1")
    (folder / "list.txt").write_text("0.h5\n1.h5\n")
    return paths


def read_in_order(paths: list[Path]) -> None:
    for path in paths:
        with h5py.File(path) as file:
            images, labels = file["data"], file["label"]
            for start in range(0, len(images), 16 * CHUNK):
                images[start : start + 16 * CHUNK], labels[start : start + 16 * CHUNK]


def stream_epoch(listing: Path, budget: int, epoch: int) -> tuple[float, list[float]]:
    """The seconds for all rows as scaled float32 batches, and each batch's share of class 1."""
    data = open_data(recipe_for(listing, {"data.memory_mb": budget, "data.validation_fraction": 0})).prepare(
        ignore_progress
    )
    window_rows, shares = rows_per_buffer(data.splits["train"].concat, budget * 2**20), []
    start = time.perf_counter()
    with closing(StreamingLoader(data, 0, torch.device("cpu"), window_rows, workers=1)) as loader:
        order, position = BatchSampler(loader.rows("train"), BATCH), Position(epoch)
        while position.epoch == epoch:
            [span], position = order.next_batch(position, shuffle=True)
            shares.append(loader.get_batch(span).tensors[1].numpy().mean())
        return time.perf_counter() - start, shares


def print_growth(listing: str, budget: str) -> None:
    """In a fresh process: a whole run, with its scan, validation and scoring, after a tiny one has loaded torch."""
    process, out, done = psutil.Process(), Path(listing).with_name("run.reel"), threading.Event()
    train((np.zeros((300, SIDE, SIDE), "u1"), np.arange(300) % 2), out, SMALL_MODEL)
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    train(listing, out, SMALL_MODEL | {"data.memory_mb": budget})
    done.set()
    growth = (max(sizes) - sizes[0]) / 2**20
    print(f"a run grows the process by {growth:.0f} MB: {growth / int(budget):.2f} of the budget")


def main(budget: str = "64", rounds: str = "5") -> None:
    torch.set_num_threads(1)
    with TemporaryDirectory() as name:
        os.environ["XDG_CACHE_HOME"] = name
        paths, listing = write_files(Path(name), 10 * int(budget)), Path(name, "list.txt")
        subprocess.run([sys.executable, __file__, "growth", listing, budget], check=True)
        ratios, shares = [], []
        for epoch in range(int(rounds)):
            start = time.perf_counter()
            read_in_order(paths)
            sequential = time.perf_counter() - start
            streamed, own = stream_epoch(listing, int(budget), epoch)
            ratios.append(sequential / streamed)
            shares += own[:-1]
            print(f"h5py in order {sequential:.2f} s, shuffled batches {streamed:.2f} s: {ratios[-1]:.2f}", flush=True)
    spread = f"from {min(ratios):.2f} to {max(ratios):.2f}"
    print(f"shuffled ÷ sequential speed: median {statistics.median(ratios):.2f}, {spread}")
    print(f"the share of one file's rows in a batch lies between {min(shares):.2f} and {max(shares):.2f}")


if __name__ == "__main__":
    print_growth(*sys.argv[2:]) if sys.argv[1:2] == ["growth"] else main(*sys.argv[1:])
