"""A user's own step, Dataset, optimizer and scheduler: in Trainreel, in their plain loop, and in Lightning.

pip install ".[benchmark]"
python benchmarks/own_code.py

They take turns in one process, in a new order each round, and each ratio is between two turns of one round. The plain
loop has a turn on each of one thread and torch's default, and the faster counts. Then a Dataset that reads a file of
2 GB is trained on for an epoch, in a process of its own, whose growth is taken.
"""

import argparse
import logging
import random
import statistics
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import lightning
import numpy as np
import psutil
import torch
from contenders import network
from torch.utils.data import DataLoader, Dataset
from workloads import WORKLOADS, Workload

import trainreel

SAMPLE_VALUES, FILE_SAMPLES = 2**14, 2**15


class Rows(Dataset):
    def __init__(self, workload: Workload, augments: bool) -> None:
        self.inputs, self.target = map(torch.from_numpy, workload.data())
        self.augments = augments

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, index: int) -> Any:
        inputs = self.inputs[index]
        if self.augments:
            inputs = inputs + 0.1 * torch.randn_like(inputs)
        return inputs, self.target[index]


def training_step(model: Any, batch: Any) -> Any:
    return torch.nn.functional.cross_entropy(model(batch[0]), batch[1])


def configure_optimizers(model: Any) -> Any:
    optimizer = torch.optim.AdamW(model.parameters())
    return [optimizer], [{"scheduler": torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9999), "interval": "step"}]


def in_plain_loop(model: Any, loader: DataLoader, epochs: int, threads: int) -> float:
    [optimizer], [scheduled] = configure_optimizers(model)
    usual, losses = torch.get_num_threads(), []
    torch.set_num_threads(threads)
    start = perf_counter()
    for _ in range(epochs):
        for batch in loader:
            optimizer.zero_grad()
            loss = training_step(model, batch)
            loss.backward()
            optimizer.step()
            scheduled["scheduler"].step()
            losses.append(loss.item())
    seconds = perf_counter() - start
    torch.set_num_threads(usual)
    return epochs * len(loader.dataset) / seconds


def in_lightning(model: Any, loader: DataLoader, epochs: int) -> float:
    times = []

    class Module(lightning.LightningModule):
        def training_step(self, batch: Any) -> Any:
            return training_step(self.model, batch)

        def configure_optimizers(self) -> Any:
            return configure_optimizers(self)

        def on_train_start(self) -> None:
            times.append(perf_counter())

        on_train_end = on_train_start

    module = Module()
    module.model = model
    bare = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    with warnings.catch_warnings(action="ignore"):
        lightning.Trainer(max_epochs=epochs, accelerator="cpu", **bare).fit(module, loader)
    return epochs * len(loader.dataset) / (times[1] - times[0])


def in_trainreel(model: Any, loader: DataLoader, epochs: int) -> float:
    """Return the run's own figure, which counts its recording and snapshots, but not its start or its final scores."""
    settings = {"stop.max_epochs": epochs, "data.validation_fraction": 0, "training.device": "cpu"}
    own = {"training_step": training_step, "configure_optimizers": configure_optimizers}
    with TemporaryDirectory() as folder:
        return trainreel.train(loader, Path(folder, "a.reel"), settings, model=model, **own)["samples_per_second"]


def compare(workload: Workload, augments: bool, rounds: int, seconds: float) -> None:
    loader = DataLoader(Rows(workload, augments), workload.batch_size, shuffle=True)
    turns: dict[str, Callable[..., float]] = {"trainreel": in_trainreel, "lightning": in_lightning}
    plain = {f"plain {count}": partial(in_plain_loop, threads=count) for count in {1, torch.get_num_threads()}}
    turns |= plain
    first = {name: turn(network(workload), loader, 1) for name, turn in turns.items()}
    epochs, chance = max(round(seconds * first["trainreel"] / workload.rows), 1), random.Random(0)
    orders = [chance.sample(list(turns), len(turns)) for _ in range(rounds)]
    speeds = [{name: turns[name](network(workload), loader, epochs) for name in order} for order in orders]
    fastest = max(plain, key=lambda name: statistics.median(one[name] for one in speeds))
    for peer in (fastest, "lightning"):
        ratios = [one["trainreel"] / one[peer] for one in speeds]
        print(f"  ÷ {peer:<12}{statistics.median(ratios):.2f}   {min(ratios):.2f} to {max(ratios):.2f}", flush=True)


class FromFile(Dataset):
    def __init__(self, path: Path, samples: int) -> None:
        self.path, self.samples = path, samples

    def __len__(self) -> int:
        return self.samples

    def __getitem__(self, index: int) -> Any:
        return np.fromfile(self.path, np.float32, SAMPLE_VALUES, offset=4 * SAMPLE_VALUES * index), index % 2


def growth(path: Path, objects: dict[str, Any]) -> float:
    """Return the megabytes by which an epoch over the file grows a process that has trained on a little of it."""
    settings = {"stop.max_epochs": 1, "training.device": "cpu"}
    train = partial(trainreel.train, out=path.with_suffix(".reel"), settings=settings, **objects)
    train(FromFile(path, 8), model=torch.nn.Linear(SAMPLE_VALUES, 2))
    process, is_done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not is_done.wait(0.01):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    try:
        train(FromFile(path, FILE_SAMPLES), model=torch.nn.Linear(SAMPLE_VALUES, 2))
    finally:
        is_done.set()
    return (max(sizes) - sizes[0]) / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workloads", nargs="*", choices=WORKLOADS, default=["small", "medium", "lenet"])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=2, help="of each turn, in whole epochs")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in given.workloads:
        for augments in (False, True):
            print(f"{name}, {'with' if augments else 'without'} augmentation: Trainreel's speed", flush=True)
            compare(WORKLOADS[name], augments, given.rounds, given.seconds)
    with TemporaryDirectory() as folder:
        path = Path(folder, "samples.bin")
        with path.open("wb") as file:
            for _ in range(FILE_SAMPLES // 256):
                np.random.default_rng().random(256 * SAMPLE_VALUES, np.float32).tofile(file)
        for title, objects in {"its own step": {"training_step": training_step}, "the built-in step": {}}.items():
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                print(
                    f"A lazy Dataset of 2 GB, with {title}: {pool.submit(growth, path, objects).result():.0f} MB more"
                )


if __name__ == "__main__":
    main()
