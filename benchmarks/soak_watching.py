"""Kills a user's own loop under `trainreel.watch` at random moments, and checks what it leaves in the file.

python benchmarks/soak_watching.py [KILLS] [SEED]

The loop takes a snapshot every few steps, so that many kills land in the middle of a write. After each kill, every run
in a copy of the file must have the losses and the snapshots of a loop that was never watched, as far as it got, and
its weights must export. The next victim then adds its run to the original.
"""

import random
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterator
from multiprocessing.synchronize import Event
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import torch
from soak_training import run_and_kill
from torch import nn

import trainreel
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.training.serialization import weights_sha256
from trainreel.engine.watched.snapshot import LoopSnapshot

STEPS = 600
STEP_SECONDS = 0.002
VALIDATION_PERIOD = 25
LONGEST_LIFE_SECONDS = 2.0
RUNS_IN_A_FILE = 5


class Unwatched(NamedTuple):
    """What the loop gives by itself: each step's loss, and the hash of the weights after each, from step 0."""

    losses: list[float]
    hashes: list[str]


def model_and_optimizer() -> tuple[nn.Module, torch.optim.Optimizer]:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(20, 96), nn.BatchNorm1d(96), nn.ReLU(), nn.Dropout(0.2), nn.Linear(96, 4))
    return model, torch.optim.Adam(model.parameters())


def losses_of(model: nn.Module, optimizer: torch.optim.Optimizer) -> Iterator[float]:
    """Train the model, and yield the loss after each step."""
    for _ in range(STEPS):
        inputs = torch.randn(16, 20)
        loss = nn.functional.cross_entropy(model(inputs), inputs[:, :4].argmax(1))
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        yield loss.item()


def train_unwatched() -> Unwatched:
    model, optimizer = model_and_optimizer()
    unwatched = Unwatched([], [weights_sha256(model.state_dict())])
    for loss in losses_of(model, optimizer):
        unwatched.losses.append(loss)
        unwatched.hashes.append(weights_sha256(model.state_dict()))
    return unwatched


def victim(path: Path, killable: Event) -> None:
    model, optimizer = model_and_optimizer()
    settings = {"training.snapshot_period": 10, "training.snapshot_budget_mb": 1}
    killable.set()  # the file must survive a kill while the run is being added, too
    with trainreel.watch(path, model, optimizer, settings=settings) as run:
        for step, loss in enumerate(losses_of(model, optimizer), 1):
            run.step(loss=loss)
            if step % VALIDATION_PERIOD == 0:
                run.validation(loss=loss)
            time.sleep(STEP_SECONDS)


def check(path: Path, unwatched: Unwatched, earlier: list[int], seen: Counter[str]) -> list[int]:
    """Check a copy of the file, and return the steps of each run. `earlier` has those from before this victim."""
    with TemporaryDirectory() as copies:
        shutil.copytree(path.parent, copies, dirs_exist_ok=True)
        seen["left a commit half done"] += any(Path(copies).glob("*-journal"))
        reel = Reel(Path(copies, path.name))
        runs = reel.runs() if reel.path.exists() else []
        for run in runs:
            steps = run.outcome.steps
            assert run.outcome.stop_reason in ("interrupted", "finished"), run.outcome.message
            assert run.outcome.stop_reason == "interrupted" or steps == STEPS, f"run {run.id} finished early"
            losses = trainreel.read_metrics(reel.path, run=run.id).get("loss", [])
            np.testing.assert_equal(np.asarray(losses), unwatched.losses[:steps])
            snapshot_steps = reel.snapshot_steps(run.id)
            for step in snapshot_steps:
                weights = LoopSnapshot.read(reel, run.id, step).weights
                assert weights_sha256(weights) == unwatched.hashes[step], f"run {run.id} differs at step {step}"
            if snapshot_steps:
                trainreel.export_weights(reel.path, Path(copies, "weights.safetensors"), run=run.id)
            seen["snapshots checked"] += len(snapshot_steps)
    lengths = [run.outcome.steps for run in runs]
    assert lengths[: len(earlier)] == earlier, "an earlier run has changed"
    return lengths


def main(kills: str = "50", seed: str = "0") -> None:
    chance, seen = random.Random(int(seed)), Counter[str]()
    unwatched = train_unwatched()
    while seen["kills"] < int(kills):
        with TemporaryDirectory() as folder:
            path = Path(folder, "watched.reel")
            lengths: list[int] = []
            while seen["kills"] < int(kills) and len(lengths) < RUNS_IN_A_FILE:
                seen["kills"] += run_and_kill(victim, [path], chance.uniform(0, LONGEST_LIFE_SECONDS))
                lengths = check(path, unwatched, lengths, seen)
    counts = ", ".join(f"{count} {what}" for what, count in seen.items())
    print(f"Every watched run matched the unwatched loop: {counts}")


if __name__ == "__main__":
    main(*sys.argv[1:])
