from pathlib import Path

import numpy as np
from samples import EDITS, SMALL, npz
from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer

from trainreel.cli.main import main
from trainreel.engine import read_metrics, train


def test_tensorboards_own_reader_gives_back_each_runs_values():
    Path("logs").mkdir()
    for seed, out in enumerate(("logs", "logs/other/events.tfevents")):
        train(npz(), "a.reel", SMALL | {"stop.max_steps": 30, "training.seed": seed}, edits=EDITS[1:])
        assert main(["export", "a.reel", out]) == 0
    logs = EventMultiplexer().AddRunsFromDirectory("logs").Reload()
    for run, name in enumerate(("a-run1", "other"), 1):
        stored = read_metrics("a.reel", run=run)
        for metric in ("loss", "accuracy", "learning_rate", "gradient_norm"):
            events = logs.Scalars(name, f"train/{metric}")
            assert [(one.step, one.value) for one in events] == list(
                zip(range(1, 31), np.float32(stored[metric]), strict=True)
            )
        validations = {one.step: one.value for one in logs.Scalars(name, "validation/loss")}
        assert list(validations) == [0, 7, 14, 21, 28, 30]
        assert validations[14] == np.float32(stored["validation_loss"][13])
        edits = [(one.step, one.tensor_proto.string_val[0].decode()) for one in logs.Tensors(name, "edits")]
        assert edits == [(10, "learning rate → 0.01"), (16, "shuffle → false")]
