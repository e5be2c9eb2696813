"""A LightningModule trains by its own step, optimizers and log, as Lightning's own Trainer would train it."""

import warnings

import pytest
import torch
from own_code import cross_entropy_step, linear, rows, texts
from sklearn.metrics import f1_score
from torch.utils.data import DataLoader, TensorDataset

from trainreel import InputError, read_metrics, resume, train

lightning = pytest.importorskip("lightning")
torchmetrics = pytest.importorskip("torchmetrics")

IN_ORDER = {"training.shuffle": False, "stop.max_epochs": 3, "stop.restore_best": False}


def loader(count=40):
    return DataLoader(TensorDataset(*rows(count)), batch_size=8)


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = linear()
        self.f1 = torchmetrics.F1Score("multiclass", num_classes=3, average="macro")
        self.sizes = []

    def training_step(self, batch, batch_idx):
        weight = 1 + self.current_epoch + batch_idx / 10 + self.global_step / 100
        loss = weight * cross_entropy_step(self.net, batch)
        self.log("train_loss", loss)
        self.log("epoch", float(self.current_epoch))
        return {"loss": loss, "inputs": batch[0]}

    def validation_step(self, batch, batch_idx):
        self.f1(self.net(batch[0]), batch[1])
        self.sizes.append(len(batch[0]))
        self.log_dict({"val_loss": cross_entropy_step(self.net, batch), "val_f1": self.f1})

    def on_validation_epoch_end(self):
        self.log("val_rows", float(sum(self.sizes)))
        self.sizes.clear()

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters())
        steps = self.trainer.estimated_stepping_batches
        scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


class Adversaries(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False
        self.generator, self.critic = linear(), torch.nn.Sequential(torch.nn.ConstantPad1d((0, 1), 0), linear())

    def training_step(self, batch):
        for optimizer, sign in zip(self.optimizers(), (1, -1), strict=True):
            self.toggle_optimizer(optimizer)
            loss = sign * (self.critic(self.generator(batch[0])) - self.critic(batch[0][:, :3])).tanh().mean()
            optimizer.zero_grad()
            self.manual_backward(loss)
            self.clip_gradients(optimizer, gradient_clip_val=0.2, gradient_clip_algorithm="norm")
            optimizer.step()
            self.untoggle_optimizer(optimizer)
        self.lr_schedulers().step()

    def configure_optimizers(self):
        first, second = (torch.optim.Adam(part.parameters(), 0.02) for part in (self.generator, self.critic))
        return [first, second], [torch.optim.lr_scheduler.ExponentialLR(first, 0.9)]


def fitted_by_lightning(model):
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    with warnings.catch_warnings(action="ignore"):
        lightning.Trainer(max_epochs=3, accelerator="cpu", **quiet).fit(model, loader())
    return model


@pytest.mark.parametrize("kind", [Classifier, Adversaries])
def test_it_ends_with_the_weights_that_lightning_gives_it(kind):
    train(
        loader(),
        "a.reel",
        IN_ORDER | {"stop.max_steps": 15},
        edits=[(7, "stop.max_steps", 7)],
        validation=loader(),
        model=kind(),
    )
    run = resume("a.reel", {"stop.max_steps": 15}, data=loader(), validation=loader(), model=(model := kind()))
    torch.testing.assert_close(model.state_dict(), fitted_by_lightning(kind()).state_dict(), atol=1e-6, rtol=0)
    assert (run["recipe"]["optimizer"]["kind"], run["notes"]) == ("own", [])
    assert "log" not in vars(model)


def test_what_it_logs_is_recorded_and_a_metric_object_covers_the_whole_split():
    model, (x, y) = Classifier(), rows(50)
    run = train(loader(), "a.reel", IN_ORDER, validation=loader(50), model=model)
    loss = cross_entropy_step(model.net, (x, y)).item()
    f1 = f1_score(y, model.net(x).argmax(1), average="macro")
    assert run["validation"] == pytest.approx({"loss": loss, "val_loss": loss, "val_f1": f1, "val_rows": 50})
    metrics = read_metrics("a.reel")
    assert metrics["train_loss"].tolist() == metrics["loss"].tolist()
    assert metrics["logged_epoch"].tolist() == [0] * 5 + [1] * 5 + [2] * 5


def test_hooks_that_are_not_called_are_named_before_the_first_step(caplog):
    class Hooked(Classifier):
        def on_train_epoch_end(self):
            raise AssertionError

        def optimizer_step(self, *args):
            raise AssertionError

        def helper(self): ...

    seen = []
    train(loader(), "a.reel", IN_ORDER, model=Hooked(), post_batch=lambda facts: seen.append(caplog.text))
    assert "hooks of Hooked are not called: on_train_epoch_end and optimizer_step." in seen[0]


def test_a_data_module_gives_the_splits_and_a_modules_knobs_are_settings():
    class Data(lightning.LightningDataModule):
        def setup(self, stage):
            self.loaders = loader(24), loader(10)

        def train_dataloader(self):
            return self.loaders[0]

        def val_dataloader(self):
            return self.loaders[1]

    class Knobbed(Classifier):
        def training_step(self, batch, batch_idx):
            self.log("beta", self.knobs["beta"])
            return super().training_step(batch, batch_idx)

    model = Knobbed()
    model.knobs = {"beta": 1.0}
    run = train(Data(), "a.reel", IN_ORDER, edits=[(8, "knobs.beta", 2)], model=model)
    assert (run["steps"], run["validation"]["val_rows"]) == (9, 10)
    assert read_metrics("a.reel")["beta"].tolist() == [1] * 8 + [2]


def test_beside_a_loss_it_is_a_plain_module_as_before_with_a_note():
    class Forwarding(Classifier):
        def forward(self, x):
            return self.net(x)

    run = train(rows(), "a.reel", IN_ORDER, model=Forwarding(), loss=torch.nn.CrossEntropyLoss())
    assert run["recipe"]["optimizer"]["kind"] == "adadelta"
    assert "own training_step and optimizers are not used" in texts(run)


def test_what_the_stand_in_for_the_trainer_lacks_is_named():
    class Asking(Classifier):
        def training_step(self, batch):
            return self.trainer.strategy

    with pytest.raises(InputError, match=r"has no trainer\.strategy"):
        train(loader(), "a.reel", model=Asking())
