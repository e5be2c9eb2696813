"""A user's own step: what it is given, what it may return, and what becomes of their model."""

import random
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
import torch
from own_code import Rows, cross_entropy_step, linear, rows, texts
from samples import npz, read_csv
from sklearn.metrics import f1_score
from torch import nn
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves, tree_structure
from torch.utils.data import TensorDataset, default_collate

from trainreel import InputError, branch, export_weights, predict, read_metrics, resume, train, verify

SHORT = {"stop.max_steps": 12, "training.batch_size": 8}
IN_ORDER = SHORT | {"training.shuffle": False, "data.validation_fraction": 0}
ADAM = {"optimizer.kind": "adam", "optimizer.learning_rate": 0.03}
Pair = namedtuple("Pair", "left right")


@pytest.mark.parametrize(
    "sample",
    [
        lambda x, y: {"x": x, "name": f"row {y}", "more": {"y": y}},
        lambda x, y: ((x, x.double()), y),
        lambda x, y: x,
        lambda x, y: (x.double(), x.bfloat16(), x.to(torch.uint8), x > 0, x.int()),
        lambda x, y: Pair(x.view(2, 2).numpy(), torch.full((3, 3), y)),
    ],
    ids=["dict", "two inputs", "no target", "types", "named tuple"],
)
def test_a_step_gets_the_batch_as_a_dataloader_would_give_it(sample):
    data, seen = Rows(sample), []

    def step(model, batch):
        seen.append((model.training, batch))
        return model(torch.ones(1, 4)).sum()

    train(data, "a.reel", IN_ORDER | {"stop.max_steps": 1}, model=linear(), training_step=step)
    expected = default_collate([data[index] for index in range(8)])
    got = [batch for is_training, batch in seen if is_training][-1]
    assert tree_structure(got) == tree_structure(expected)
    for one, other in zip(tree_leaves(got), tree_leaves(expected), strict=True):
        assert one == other if isinstance(one, str) else one.dtype == other.dtype and torch.equal(one, other)


@pytest.mark.parametrize("wrap", [lambda x, y: (x, x, y), lambda x, y: {"x": x, "y": y.numpy()}, TensorDataset])
def test_tensors_reach_a_step_in_their_structure_and_float64_keeps_its_digits(wrap):
    x, y = rows()
    x, seen = x.double() + 1e-12, []

    def step(model, batch):
        seen.append(batch)
        return F.cross_entropy(model(tree_leaves(batch)[0]), tree_leaves(batch)[-1])

    train(wrap(x, y), "a.reel", IN_ORDER, model=linear().double(), training_step=step)
    assert type(seen[0]) is {TensorDataset: list}.get(wrap, type(wrap(x, y)))
    assert torch.equal(tree_leaves(seen[0])[0], x[:8])


def test_a_steps_metrics_are_recorded_and_validation_takes_its_own_step():
    def step(model, batch):
        x, y = batch
        return {"loss": F.cross_entropy(model(x), y), "accuracy": (model(x).argmax(1) == y).float().mean(), "one": 1}

    def validation_step(model, batch):
        assert not model.training
        assert not torch.is_grad_enabled()
        return {"loss": F.cross_entropy(model(batch[0]), batch[1]).item(), "zeros": (batch[1] == 0).float().mean()}

    model, (x, y) = linear(), rows(21, seed=1)
    objects = {"model": model, "training_step": step, "validation_step": validation_step}
    run = train(rows(), "a.reel", SHORT, validation=(x, y), **objects)
    assert run["validation"] == pytest.approx(
        {"loss": F.cross_entropy(model(x), y).item(), "zeros": int((y == 0).sum()) / 21}
    )
    assert read_metrics("a.reel")["one"].tolist() == [1] * 12
    assert 0 < read_metrics("a.reel")["accuracy"].mean() <= 1


def test_a_step_that_draws_on_python_and_numpy_resumes_exactly_and_the_callers_generators_stay():
    draws = []

    def mixup(model, batch):
        draws.append((np.random.beta(1, 1), random.random()))
        return cross_entropy_step(model, (batch[0] * draws[-1][0] + draws[-1][1], batch[1]))

    def objects():
        return {"model": linear(), "training_step": mixup, "post_batch": lambda _: (random.random(), np.random.rand())}

    before = random.getstate(), np.random.get_state()[1].tolist()
    whole = train(rows(), "whole.reel", SHORT, **objects())
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before
    assert len(set(draws)) >= 12
    train(rows(), "a.reel", SHORT | {"stop.max_steps": 5}, **objects())
    assert (
        resume("a.reel", {"stop.max_steps": 12}, data=rows(), **objects())["weights_sha256"] == whole["weights_sha256"]
    )


class Tempered(nn.Module):
    def __init__(self):
        super().__init__()
        self.log_scale = nn.Parameter(torch.zeros(()))

    def forward(self, output, target):
        return F.cross_entropy(output * self.log_scale.exp(), target)


def test_a_losss_own_parameters_train_as_in_a_plain_loop_resume_and_stay_out_of_exports():
    (x, y), model, loss = rows(), linear(), Tempered()
    optimizer = torch.optim.Adam([*model.parameters(), *loss.parameters()], 0.03)
    for start in range(0, 48, 8):
        optimizer.zero_grad()
        loss(model(x[start : start + 8]), y[start : start + 8]).backward()
        optimizer.step()
    first = train((x, y), "a.reel", IN_ORDER | ADAM | {"stop.max_steps": 2}, model=linear(), loss=Tempered())
    resume("a.reel", {"stop.max_steps": 6}, data=(x, y), model=linear(), loss=(resumed := Tempered()))
    assert resumed.log_scale.item() == pytest.approx(loss.log_scale.item(), abs=1e-5)
    assert abs(loss.log_scale.item()) > 0.05
    assert "loss.log_scale" in texts(first)
    export_weights("a.reel", "w.pt", model=linear())
    assert list(torch.load("w.pt")) == ["weight", "bias"]
    with pytest.raises(InputError, match="Give the same loss"):
        resume("a.reel", {"stop.max_steps": 8}, data=(x, y), model=linear(), loss=nn.CrossEntropyLoss())


def test_parameters_that_nothing_trains_are_named():
    teacher = linear()
    run = train(rows(), "a.reel", SHORT, model=linear(), training_step=lambda m, b: F.mse_loss(m(b[0]), teacher(b[0])))
    assert "parameters outside the model, 2 in all, which will not change" in texts(run)
    assert torch.equal(teacher.weight, linear().weight)


def frozen_network():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.BatchNorm1d(4).eval().requires_grad_(False), nn.Dropout(0.5).eval(), nn.BatchNorm1d(4), linear()
    )


@pytest.mark.parametrize("comes_in_eval", [False, True])
def test_frozen_layers_stay_so_and_the_model_comes_back_in_its_modes(comes_in_eval):
    model = frozen_network().eval() if comes_in_eval else frozen_network()
    modes = [layer.training for layer in model.modules()]
    train(rows(), "a.reel", SHORT | {"stop.restore_best": False, "model.freeze": "3.bias"}, model=model)
    assert (int(model[0].num_batches_tracked), int(model[2].num_batches_tracked)) == (0, 12)
    assert model[0].weight.tolist() == [1] * 4
    assert [layer.training for layer in model.modules()] == modes
    assert [each.requires_grad for each in model.parameters()] == [False, False, True, True, True, True]


def test_a_resume_takes_the_runs_modes_and_refuses_other_frozen_layers():
    whole = train(rows(), "whole.reel", SHORT, model=frozen_network())
    train(rows(), "a.reel", SHORT | {"stop.max_steps": 5}, model=frozen_network())
    with pytest.raises(InputError, match=r"0\.bias is frozen in only one"):
        resume("a.reel", {"stop.max_steps": 12}, data=rows(), model=frozen_network().requires_grad_())
    run = resume("a.reel", {"stop.max_steps": 12}, data=rows(), model=frozen_network().eval())
    assert run["weights_sha256"] == whole["weights_sha256"]


def test_verify_leaves_the_model_the_loss_and_a_ready_made_optimizer_alone():
    model, loss = nn.Sequential(nn.BatchNorm1d(4), linear()), Tempered()
    optimizer = torch.optim.Adam([*model.parameters(), *loss.parameters()])
    objects = {"model": model, "loss": loss, "configure_optimizers": lambda model: optimizer}
    train(rows(), "a.reel", SHORT, **objects)
    branch("a.reel", 5, {"optimizer.learning_rate": 0.5}, data=rows(), **objects)

    def state():
        parts = model.state_dict(), loss.state_dict(), optimizer.state_dict()
        return [leaf.tolist() if isinstance(leaf, torch.Tensor) else leaf for leaf in tree_leaves(parts)]

    before = state()
    assert verify("a.reel", run=1, data=rows(), **objects)["verified"]
    assert state() == before


def scaled_loss(factor):
    return lambda output, target: factor * F.cross_entropy(output, target)


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


@pytest.mark.parametrize(
    ("name", "make", "other"),
    [
        ("loss", nn.CrossEntropyLoss, nn.CrossEntropyLoss(label_smoothing=0.5)),
        ("loss", lambda: nn.CrossEntropyLoss(torch.ones(3)), nn.CrossEntropyLoss(torch.arange(1.0, 4))),
        ("loss", lambda: scaled_loss(1.0), scaled_loss(2.0)),
        ("training_step", lambda: cross_entropy_step, lambda model, batch: cross_entropy_step(model, batch) + 1),
        ("model", linear, Doubled(4, 3)),
    ],
)
def test_resuming_with_other_code_says_so_and_with_the_same_does_not(name, make, other, caplog):
    train(rows(), "a.reel", SHORT, **{"model": linear(), name: make()})
    assert "other code" not in texts(
        resume("a.reel", {"stop.max_steps": 13}, data=rows(), **{"model": linear(), name: make()})
    )
    run = resume("a.reel", {"stop.max_steps": 14}, data=rows(), **{"model": linear(), name: other})
    assert f"other code or arguments in its {name}" in texts(run)
    assert f"in its {name}" in caplog.text


@pytest.mark.parametrize("name", ["split_metrics", "test_metrics"])
@pytest.mark.parametrize("step", [None, cross_entropy_step])
def test_a_macro_f1_is_that_of_the_whole_split(name, step):
    (x, y), model = rows(300), linear()
    sorted_rows = x[y.argsort()], y.sort().values
    measure = {name: lambda output, target: {"f1": f1_score(target, output.argmax(1), average="macro")}}
    settings = SHORT | ADAM | {"stop.monitor": "f1", "stop.direction": "max"}
    run = train((x, y), "a.reel", settings, validation=sorted_rows, model=model, training_step=step, **measure)
    assert run["validation"]["f1"] == pytest.approx(f1_score(y, model(x).argmax(1), average="macro"))


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ({"training_step": lambda model, x, y: 0}, r"it takes \(model, x, y\)"),
        ({"training_step": lambda model, batch: 0.5}, "it gives a float"),
        ({"training_step": lambda model, batch: model(batch[0])}, "a loss of the shape 8×3"),
        ({"training_step": lambda model, batch: {"cost": model(batch[0]).sum()}}, "a dict with no loss"),
        ({"training_step": lambda model, batch: {"loss": model(batch[0]).sum(), "x": batch[0]}}, "Return its mean"),
        ({"training_step": lambda model, batch: batch["x"]}, r"first batch of \(8×4, 8\).*test_steps.py"),
        ({"training_step": cross_entropy_step, "loss": F.cross_entropy}, "gives the loss itself"),
        ({"configure_optimizers": lambda model: None}, "gives no optimizer"),
        ({"configure_optimizers": lambda model: torch.optim.SGD(linear().parameters())}, "none of the model's"),
        ({"configure_optimizers": lambda model: 1 / 0}, "configure_optimizers failed: ZeroDivisionError"),
        ({"knobs": {"beta": "high"}}, "beta is not a finite number"),
        ({"split_metrics": lambda output, target: {"loss": 1}}, "cannot be called 'loss'"),
    ],
)
def test_what_does_not_fit_is_refused_with_the_cause_and_no_file(objects, words):
    with pytest.raises(InputError, match=words):
        train(rows(), "a.reel", SHORT, model=linear(), **objects)
    assert not Path("a.reel").exists()


NET = "import torch\nclass Net(torch.nn.Linear):\n    def __init__(self): super().__init__(4, 3)\n"


@pytest.mark.parametrize(
    "extra",
    [
        "def training_step(model, x, y, optimizer): ...",
        "def training_step(model, batch): return torch.nn.functional.cross_entropy(model(batch[0]), batch[1]).item()",
        "knobs = ['left', 'right']",
        "def configure_optimizers(model): return {'lr': 0.1}",
        "def collate_fn(samples): return samples",
        "split_metrics = True",
    ],
)
def test_a_file_whose_names_mean_something_else_trains_as_without_them_with_a_note(extra):
    Path("plain.py").write_text(NET)
    Path("net.py").write_text(NET + extra)
    plain = train(npz(), "plain.reel", SHORT | {"model.source": "plain.py"})
    run = train(npz(), "a.reel", SHORT | {"model.source": "net.py"})
    assert run["weights_sha256"] == plain["weights_sha256"]
    assert f"{extra.removeprefix('def ').split('(')[0].split()[0]} is left alone" in texts(run)
    assert verify("a.reel")["verified"]


def test_a_files_step_trains_on_a_data_file_and_its_loss_is_then_only_a_helper():
    step = "def loss(a, b, c): return c * torch.nn.functional.cross_entropy(a, b)\n"
    step += "def training_step(model, batch): return loss(model(batch[0]), batch[1], 2)\n"
    Path("plain.py").write_text(NET)
    Path("net.py").write_text(NET + step)
    for name in ("plain", "net"):
        train(npz(), f"{name}.reel", SHORT | {"model.source": f"{name}.py"})
    assert read_metrics("net.reel")["loss"][0] == pytest.approx(2 * read_metrics("plain.reel")["loss"][0])


def test_a_lazy_model_that_has_been_trained_is_not_taken_for_another():
    model = nn.LazyLinear(3)
    train(rows(), "a.reel", SHORT, model=model)
    assert "other code" not in texts(resume("a.reel", {"stop.max_steps": 13}, data=rows(), model=model))


def test_predictions_take_the_model_that_a_run_was_handed():
    (x, y), model = rows(), linear()
    train((x, y), "a.reel", SHORT, model=model)
    predict("a.reel", npz(x=x.numpy(), y=y.numpy()), "p.csv", model=linear())
    assert [int(row["prediction"]) for row in read_csv("p.csv")] == model(x).argmax(1).tolist()
