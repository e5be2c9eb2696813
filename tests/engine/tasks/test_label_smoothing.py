"""Label smoothing changes what a step minimises, and not the loss that is shown."""

from pathlib import Path

import numpy as np
import pytest
import torch
from samples import blobs, npz
from torch import nn
from torch.nn.functional import cross_entropy

from trainreel.engine import InputError, train
from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.tasks.base import make_task
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.step import StepContext

SMOOTHED = {"training.label_smoothing": 0.2, "stop.max_steps": 1}


def test_a_step_minimises_torchs_smoothed_loss_and_records_the_plain_one():
    train(npz(x=np.random.RandomState(0).rand(30, 4), y=np.arange(30) % 3), "a.reel", SMOOTHED)
    header = Reel(Path("a.reel")).run().header
    task, logits, target = make_task(header.data, header.recipe), 3 * torch.randn(9, 3), torch.arange(9) % 3
    for purpose, smoothing in (("train", 0.2), ("validate", 0.0)):
        metrics = Metrics()
        loss = task.step(nn.Identity(), Batch((logits, target), target), metrics, StepContext(purpose)).loss
        metrics.end_step()
        assert loss.item() == pytest.approx(cross_entropy(logits, target, label_smoothing=smoothing).item())
        assert metrics.means()["loss"] == pytest.approx(cross_entropy(logits, target).item())


def test_it_is_refused_where_there_are_no_logits_of_classes():
    with pytest.raises(InputError, match="label_smoothing is for classification"):
        train(blobs(), "a.reel", SMOOTHED | {"data.task": "regression"})
    data = npz(x=np.random.RandomState(0).rand(30, 4), y=np.arange(30) % 2)
    with pytest.raises(InputError, match="a logit for each class"):
        train(data, "a.reel", SMOOTHED, model=nn.Linear(4, 1))
