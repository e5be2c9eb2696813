"""How long a snapshot holds up training, against one plain copy of the same state.

python benchmarks/snapshots.py [MILLIONS OF PARAMETERS] [ROUNDS]

Each round takes a snapshot between two steps, and trains on until it is in the file.
"""

import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from trainreel.engine.runs.building import Builder
from trainreel.engine.runs.launch import Launcher
from trainreel.engine.runs.live import LiveRun
from trainreel.engine.settings.recipe_files import recipe_for
from trainreel.engine.training.commands import CommandQueue

QUIET_STEPS = 5
SETTINGS = {
    "training.batch_size": 16,
    "training.snapshot_period": "off",
    "training.validation_period": "off",
    "training.compile": "off",
    "stop.max_epochs": "off",
}


def timed(act) -> float:
    began = perf_counter()
    act()
    return perf_counter() - began


def one_round(live: LiveRun) -> dict[str, float]:
    def seconds_for_a_step() -> float:
        return timed(lambda: live.trainer.replay_block(live.step + 1, live.relay))

    live.recorder.flush()
    quiet = statistics.median(seconds_for_a_step() for _ in range(QUIET_STEPS))
    live.recorder.flush()
    tensors = [leaf for leaf in tree_leaves(vars(live.trainer.state_dict())) if isinstance(leaf, torch.Tensor)]
    copies = []
    copy = timed(lambda: copies.extend(tensor.clone() for tensor in tensors))
    copies.clear()
    pause = timed(live.checkpoints.snapshot)
    steps = [seconds_for_a_step()]
    while live.recorder.is_writing:
        steps.append(seconds_for_a_step())
    return {
        "The pause, in seconds": pause,
        "The pause ÷ a plain copy": pause / copy,
        "The time until it is in the file, in seconds": pause + sum(steps),
        "The slowest step meanwhile ÷ a usual one": max(steps) / quiet,
    }


def main(millions: float = 25, rounds: float = 5) -> None:
    with TemporaryDirectory() as folder:
        data, random = Path(folder, "data.npz"), np.random.default_rng(0)
        np.savez(data, x=random.normal(size=(200, 8)).astype(np.float32), y=np.arange(200) % 2)
        recipe = recipe_for(data, SETTINGS | {"model.hidden": [round(1000 * millions**0.5)] * 2})
        with Launcher(Builder(CommandQueue(), lambda event: None)).start(recipe, Path(folder, "a.reel")) as live:
            live.recorder.create()
            live.save()
            results = [one_round(live) for _ in range(int(rounds))]
    print(f"{live.header.model.parameters:,} parameters")
    for name in results[0]:
        values = [result[name] for result in results]
        print(f"{name}: {statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
