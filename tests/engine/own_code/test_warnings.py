"""Code that could be taken otherwise than its author meant is taken rightly, or the run says how it is taken."""

from pathlib import Path

import onnxruntime
import pytest
import torch
from own_code import Rows, cross_entropy_step, linear, rows, texts
from samples import npz
from torch import nn, optim
from torch.nn.utils.rnn import pad_sequence

from trainreel import InputError, export_weights, predict, read_metrics, resume, train

SHORT = {"stop.max_steps": 4, "training.batch_size": 8}


@pytest.mark.parametrize("change", [lambda x: x, lambda x: (x - 1) * 5])
def test_a_step_that_changes_the_inputs_is_pointed_out_wherever_they_are_not_changed(change):
    def step(model, batch):
        return cross_entropy_step(model, (change(batch[0]), batch[1]))

    run = train(npz(), "a.reel", SHORT, model=linear(), training_step=step)
    said = [
        texts(run),
        str(export_weights("a.reel", "w.pt", model=linear())["warnings"]),
        str(predict("a.reel", "data.npz", "p.csv", model=linear())["warnings"]),
    ]
    assert ["changes the inputs" in text for text in said] == [change(0) != 0] * 3


def test_the_target_is_the_part_that_the_model_was_not_given_and_is_named():
    (x, y), model = rows(), linear()
    objects = {"model": model, "training_step": lambda model, batch: cross_entropy_step(model, batch[::-1])}
    hits = {"metrics": lambda output, target: {"hits": (output.argmax(1) == target).float().mean()}}
    run = train((y, x), "a.reel", SHORT, validation=(y, x), **objects, **hits)
    assert run["validation"]["hits"] == pytest.approx((model(x).argmax(1) == y).float().mean().item())
    assert "Your metrics get batch[0] as the target" in texts(run)


def test_a_step_that_differentiates_is_validated_too():
    def slope_step(model, batch):
        x = batch.requires_grad_()
        [slope] = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        return (slope - 1).square().mean()

    model = linear()
    run = train(rows()[0], "a.reel", SHORT, model=model, training_step=slope_step)
    assert run["validation"]["loss"] == pytest.approx((model.weight.sum(0) - 1).square().mean().item())


def test_a_step_that_takes_its_own_backward_pass_is_refused_before_it_changes_the_weights():
    model = linear()

    def step(model, batch):
        (loss := cross_entropy_step(model, batch)).backward()
        optim.SGD(model.parameters(), 1).step()
        return loss

    with pytest.raises(InputError, match="it calls backward itself"):
        train(rows(), "a.reel", SHORT, model=model, training_step=step)
    assert torch.equal(model.weight, linear().weight)


def test_a_plateau_scheduler_that_looks_the_other_way_and_several_optimizers_are_pointed_out():
    def configure(model):
        first, second = optim.SGD([model.weight], 0.1), optim.SGD([model.bias], 0.1)
        return [first, second], [optim.lr_scheduler.ReduceLROnPlateau(first, "max")]

    objects = {"model": linear(), "configure_optimizers": configure}
    said = texts(train(rows(), "a.reel", SHORT, **objects))
    assert "has the mode max, but is given the validation loss" in said
    assert "All the optimizers step on the one loss" in said
    assert "has the mode" not in texts(train(rows(), "a.reel", SHORT | {"stop.monitor": "accuracy"}, **objects))


def test_a_run_longer_than_its_one_cycle_is_refused():
    def configure(model):
        optimizer = optim.SGD(model.parameters(), 0.1)
        return optimizer, optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=4)

    objects = {"model": linear(), "configure_optimizers": configure}
    with pytest.raises(InputError, match=r"The run has 5 steps\. OneCycleLR ends after 4"):
        train(rows(), "a.reel", SHORT | {"stop.max_steps": 5}, **objects)
    assert train(rows(), "a.reel", SHORT, **objects)["steps"] == 4
    with pytest.raises(InputError, match="OneCycleLR ends after 4"):
        resume("a.reel", {"stop.max_steps": 5}, data=rows(), **objects)


def test_an_optimizer_and_a_loss_that_are_not_where_a_run_looks_are_named():
    Path("net.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def configure_optimizers(self, decay): ...\n"
        "model = Net(4, 3)\n"
        "criterion, optimizer = torch.nn.CrossEntropyLoss(), torch.optim.SGD(model.parameters())\n"
    )
    said = texts(train(npz(), "a.reel", SHORT | {"model.source": "net.py:model"}))
    assert all(f"{name} is not used" in said for name in ("method configure_optimizers", "criterion", "'s optimizer"))


def test_a_knob_that_changes_warns_once_that_the_best_loss_may_mislead():
    objects = {"model": linear(), "training_step": cross_entropy_step, "knobs": {"beta": 1.0}}
    assert "best step" not in texts(train(rows(), "a.reel", SHORT, **objects))
    run = train(rows(), "a.reel", SHORT, edits=[(1, "knobs.beta", 2), (2, "knobs.beta", 3)], **objects)
    assert texts(run).count("If knobs.beta weights the loss") == 1


def test_padded_sequences_with_the_built_in_step_export_for_any_length():
    def collate(samples):
        sequences, labels = zip(*samples, strict=True)
        return pad_sequence(sequences, batch_first=True), torch.tensor(labels)

    data, model = Rows(lambda x, y: (torch.arange(2 + int(4 * x[3].abs())) % 5, y)), nn.EmbeddingBag(5, 3)
    train(data, "a.reel", SHORT, model=model, collate_fn=collate)
    export_weights("a.reel", "m.onnx", model=model)
    tokens = torch.arange(26).view(2, 13) % 5
    [output] = onnxruntime.InferenceSession("m.onnx").run(None, {"input": tokens.numpy()})
    torch.testing.assert_close(torch.from_numpy(output), model(tokens))


def test_a_lightning_modules_logged_loss_counts_whatever_its_validation_step_returns():
    pytest.importorskip("lightning")
    Path("lit.py").write_text(
        "import lightning, torch\n"
        "class Data(lightning.LightningDataModule):\n"
        "    def train_dataloader(self):\n"
        "        return torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.rand(20, 4)), 5, True)\n"
        "class Lit(lightning.LightningModule):\n"
        "    def __init__(self): super().__init__(); self.net = torch.nn.Linear(4, 1)\n"
        "    def training_step(self, batch): return self.net(batch[0]).square().mean()\n"
        "    def validation_step(self, batch):\n"
        "        self.log('val_loss', self.training_step(batch))\n"
        "        return torch.ones(())\n"
    )
    train("lit.py", "a.reel", {"stop.max_steps": 4})
    metrics = read_metrics("a.reel")
    assert metrics["validation_loss"][-1] == metrics["validation_val_loss"][-1] != 1
