"""The views of a run on a user's own code: they work where they make sense, say why where not, and change nothing."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from own_code import Rows, cross_entropy_step, linear, rows
from samples import builder, npz
from torch import nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset

from trainreel import InputError, train
from trainreel.engine.analysis.inspector import RunInspector
from trainreel.engine.analysis.reasons.explaining import explain
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.report import export_report
from trainreel.engine.runs.launch import Launcher
from trainreel.engine.runs.user_objects import UserObjects
from trainreel.engine.settings.recipe import Recipe

SHORT = {"stop.max_steps": 12, "training.batch_size": 8}


def with_objects(data, **objects):
    return replace(builder(), user=UserObjects(data=data and {"train": data}).having(objects))


def trained_inspector(data, settings=SHORT, **objects):
    train(data, "a.reel", settings, **objects)
    return RunInspector(
        with_objects(None if isinstance(data, str | Path) else data, **objects), Reel(Path("a.reel")), 1
    )


def test_results_give_each_samples_loss_and_its_index_in_the_dataset():
    data, model = Rows(lambda x, y: {"x": x, "y": y, "name": f"<b>{y}"}), linear()
    inspector = trained_inspector(data, model=model, training_step=lambda m, b: cross_entropy_step(m, (b["x"], b["y"])))
    found = inspector.results("validation", "best")
    index = int(found.worst[0].place.rpartition("index ")[2])
    assert found.worst[0].loss == pytest.approx(F.cross_entropy(model(data.x[index]), data.y[index]).item())
    assert found.worst[0].loss == found.losses.max()
    assert dict(found.worst[0].columns)["batch['name']"] == f"<b>{data.y[index]}"
    export_report(inspector.builder, inspector.reel, 1, Path("r.html"), None)
    assert f"&lt;b&gt;{data.y[index]}" in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize("objects", [{}, {"training_step": cross_entropy_step}])
def test_a_dataset_of_pairs_has_a_confusion_matrix_whose_cells_give_its_samples(objects):
    data, model = Rows(), linear()
    inspector = trained_inspector(data, SHORT | {"data.task": "classification"}, model=model, **objects)
    found = inspector.results("train", "best")
    for sample in inspector.samples(found, np.array([7, 2])):
        index = int(sample.place.rpartition("index ")[2])
        assert (sample.actual, sample.predicted) == (str(int(data.y[index])), str(int(model(data.x[index]).argmax())))
    assert inspector.baselines_to_fit()(lambda activity, share: None) == {}


IMAGES = torch.rand(20, 1, 8, 8, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("data", "channels", "step", "titles"),
    [
        (TensorDataset(IMAGES, (IMAGES[:, 0] * 3).long()), 3, cross_entropy_step, ["input", "target", "output"]),
        (TensorDataset(IMAGES), 1, lambda model, batch: F.mse_loss(model(*batch), *batch), ["input", "output"]),
        (None, 1, lambda model, batch: F.mse_loss(model(batch[0]), batch[0]), ["input", "output"]),
    ],
    ids=["masks", "no target", "a file"],
)
def test_image_like_outputs_are_shown_beside_their_inputs_and_targets(data, channels, step, titles):
    data = data or npz(x=IMAGES.numpy(), y=np.arange(20) % 2)
    inspector = trained_inspector(data, model=nn.Conv2d(1, channels, 1), training_step=step)
    pictures = inspector.results("train", "last").worst[0].pictures
    assert {title: picture.shape for title, picture in pictures.items()} == dict.fromkeys(titles, (8, 8, 3))


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_a_spike_is_traced_to_its_sample(reduction):
    x, _ = rows(200)
    target = x[:, :3].clone()
    target[150] = 300
    settings = SHORT | {"stop.max_steps": 25, "training.shuffle": False, "data.validation_fraction": 0}

    def step(model, batch):
        return F.mse_loss(model(batch[0]), batch[1], reduction=reduction)

    explained = trained_inspector(TensorDataset(x, target), settings, model=linear(), training_step=step).explain_step(
        19
    )
    assert (explained.cause, explained.culprits, explained.samples[0].name) == ("samples", 1, "row 151")


def test_a_loss_that_compares_a_batchs_samples_says_why_it_has_no_results():
    def contrastive(model, batch):
        embedded = model(batch[0])
        return F.cross_entropy(embedded @ embedded.T, torch.arange(len(embedded)))

    with pytest.raises(InputError, match="compares those of a batch"):
        trained_inspector(Rows(), model=linear(), training_step=contrastive).results("train", "last")


class Tempered(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, output, target):
        return F.cross_entropy(output * self.scale, target)


@pytest.mark.parametrize("own_optimizer", [False, True])
def test_looking_at_a_run_with_workers_an_average_and_a_losss_parameter_changes_nothing(own_optimizer):
    def objects():
        model, loss = nn.Sequential(nn.Dropout(0.2), linear()), Tempered()

        def configure(model):
            optimizer = torch.optim.Adam([*model.parameters(), loss.scale], 0.05)
            return optimizer, {"scheduler": torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9), "interval": "step"}

        def step(model, batch):
            return loss(model(batch[0]), batch[1])

        own = {"configure_optimizers": configure, "training_step": step} if own_optimizer else {}
        return {"model": model, "loss": loss, **own}

    data = Rows(lambda x, y: (x + torch.randn(4), y))
    settings = SHORT | {"training.workers": 1, "training.ema": 0.5, "training.validation_period": 4}
    unseen = train(data, "unseen.reel", settings, **objects())
    watching = with_objects(data, **objects())
    with Launcher(watching).start(Recipe().changed(settings), Path("a.reel")) as live:
        inspector, seen = RunInspector(watching, Reel(Path("a.reel")), 1, live), []

        def look():
            with live.held():
                seen.append((inspector.results("validation", "last"), inspector.layers(with_history=False)))
                if live.step == 4:
                    assert inspector.range_test().suggestion > 0
                    assert inspector.explain_step(3).cause == "none"
                    assert own_optimizer or explain(inspector, seen[-1][0], "last", columns=True).curves

        watching.commands.between_blocks = look
        run = live.train()
    assert (run.outcome.weights_sha256, run.outcome.scores["train"]) == (unseen["weights_sha256"], unseen["train"])
    assert seen[-1][1][0].layers[-1].measures["update_ratio"] > 0
