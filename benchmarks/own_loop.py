"""What `trainreel.watch` costs a user's own loop, beside logging each step to TensorBoard, and what a kill loses.

python benchmarks/own_loop.py [--workloads small medium] [--rounds 15] [--steps 4000] [--kills 10]

Each turn trains the same steps from the same weights, and is timed from before the log is opened until it is closed.
The loop slices its batches from memory, since a DataLoader's own time would hide the cost. Turns come in random order.
"""

import argparse
import multiprocessing
import random
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from contenders import network
from torch.utils.tensorboard import SummaryWriter
from workloads import EPSILON, RHO, WORKLOADS, Workload

import trainreel
from trainreel.engine.experiment.following import Follower, Request
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.training.serialization import weights_sha256

Log = Callable[..., None]


@contextmanager
def unwatched(folder: Path, model: Any, optimizer: Any) -> Iterator[Log]:
    yield lambda **values: None


@contextmanager
def watched(folder: Path, model: Any, optimizer: Any) -> Iterator[Log]:
    with trainreel.watch(folder / "run.reel", model, optimizer) as run:
        yield run.step


@contextmanager
def edited(folder: Path, model: Any, optimizer: Any) -> Iterator[Log]:
    """Watched, with an edit in force. It sets the rate that the loop has, so that the weights stay comparable."""
    with watched(folder, model, optimizer) as log:
        Follower(Reel(folder / "run.reel"), 1).send(Request(command="edit", setting="optimizer.learning_rate", value=1))
        yield log


@contextmanager
def tensorboard(folder: Path, model: Any, optimizer: Any) -> Iterator[Log]:
    step = 0

    def log(**values: Any) -> None:
        nonlocal step
        step += 1
        for name, value in values.items():
            writer.add_scalar(name, value.item(), step)

    with SummaryWriter(str(folder)) as writer:
        yield log


def turn(workload: Workload, logging: Callable[..., Any], steps: int, folder: Path) -> tuple[float, str]:
    """Return the steps a second, and the hash of the final weights."""
    torch.manual_seed(0)
    model = network(workload)
    optimizer = torch.optim.Adadelta(model.parameters(), rho=RHO, eps=EPSILON)
    batches = list(zip(*(torch.from_numpy(part).split(workload.batch_size) for part in workload.data()), strict=True))
    began = time.perf_counter()
    with logging(folder, model, optimizer) as log:
        for step in range(steps):
            inputs, target = batches[step % len(batches)]
            output = model(inputs)
            loss = torch.nn.functional.cross_entropy(output, target)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            log(loss=loss, accuracy=(output.argmax(1) == target).float().mean())
    return steps / (time.perf_counter() - began), weights_sha256(model.state_dict())


def compare(workload: Workload, rounds: int, steps: int) -> None:
    speeds: dict[Any, list[float]] = {logging: [] for logging in (unwatched, watched, edited, tensorboard)}
    hashes = set()
    for _ in range(rounds + 1):
        for logging in random.sample(list(speeds), len(speeds)):
            with TemporaryDirectory() as folder:
                speed, weights = turn(workload, logging, steps, Path(folder))
            speeds[logging].append(speed)
            hashes.add(weights)
    assert len(hashes) == 1, "the weights differ"
    print(f"  unwatched: {statistics.median(speeds[unwatched][1:]):,.0f} steps/s; all end with the same weights")
    for logging in (watched, edited, tensorboard):
        ratios = [ours / plain for ours, plain in zip(speeds[logging][1:], speeds[unwatched][1:], strict=True)]
        print(f"  {logging.__name__}: {statistics.median(ratios):.3f} ({min(ratios):.2f} to {max(ratios):.2f})")


def victim(folder: Path) -> None:
    @contextmanager
    def with_time(*arguments: Any) -> Iterator[Log]:
        with watched(*arguments) as log:
            yield lambda **values: log(**values, clock=time.time())

    turn(WORKLOADS["small"], with_time, 10**9, folder)


def kill(kills: int) -> None:
    context = multiprocessing.get_context("spawn")
    lost = []
    for _ in range(kills):
        with TemporaryDirectory() as folder:
            path = Path(folder, "run.reel")
            process = context.Process(target=victim, args=(Path(folder),))
            process.start()
            while not path.exists():
                time.sleep(0.05)
            time.sleep(random.uniform(2, 4))
            process.kill()
            killed_at = time.time()
            process.join()
            assert trainreel.read_summary(path)["stop_reason"] == "interrupted"
            lost.append(killed_at - trainreel.read_metrics(path)["clock"][-1])
    print(
        f"{kills} kills: every file opened, and lost {statistics.median(lost):.2f} s of curves, at most {max(lost):.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workloads", nargs="*", choices=WORKLOADS, default=["small"])
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--kills", type=int, default=10)
    given = parser.parse_args()
    torch.set_num_threads(given.threads)
    for name in given.workloads:
        print(f"{name}: speed as a share of the unwatched loop's, the median and the range", flush=True)
        compare(WORKLOADS[name], given.rounds, given.steps)
    if given.kills:
        kill(given.kills)


if __name__ == "__main__":
    main()
