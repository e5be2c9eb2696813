"""Lightning's own Trainer is watched and steered through `WatchCallback`."""

import importlib
import pickle  # noqa: TID251  as ddp_spawn does
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import pytorch_lightning
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.tuner import Tuner
from lightning_loop import QUIET, Classifier, fit
from loops import REEL, digest, edit, network
from torch.utils.data import DataLoader
from trainers import RATE, command, recorded, samples

import trainreel
from trainreel.engine.experiment.following import Request
from trainreel.lightning import WatchCallback

pytestmark = pytest.mark.filterwarnings("ignore:::.*lightning.*", "ignore:.*LeafSpec")


def at_batch(number, act):
    return lambda module: act() if len(module.losses) == number else None


def test_a_fit_is_recorded_by_optimizer_step_and_ends_with_the_same_weights(caplog):
    fit(unwatched := Classifier(), accumulate_grad_batches=4)
    trainer = fit(module := Classifier(), WatchCallback("run.reel", name="mine"), accumulate_grad_batches=4)
    last = {key: value.item() for key, value in trainer.callback_metrics.items()}
    trainer.validate(module, verbose=False)
    summary = trainreel.read_summary("run.reel")
    assert digest(unwatched) == digest(module) == summary["weights_sha256"]
    assert (summary["name"], summary["stop_reason"], REEL.run_ids()) == ("mine", "finished", [1])
    assert REEL.run().metadata.expected_steps == summary["steps"] == 4
    means = [part.mean() for part in np.split(np.array(module.losses), [4, 6, 10])]
    assert list(recorded("loss").values()) == pytest.approx(means)
    assert recorded("epoch") == pytest.approx({1: 4 / 6, 2: 1, 3: 1 + 4 / 6, 4: 2})
    assert REEL.history(1).steps.metrics.keys() == {"loss", "accuracy", "learning_rate"}
    taken = [(each.step, each.source, each.values) for each in REEL.run().measurements if each.source != "machine"]
    assert [step for step, _, _ in taken] == [2, 2, 4, 4]
    assert taken[2:] == [
        (4, "validation", {"loss": last["val_loss"], "accuracy": last["val/acc"]}),
        (4, "extension", {"train_acc_epoch": last["train_acc_epoch"]}),
    ]
    assert not [record for record in caplog.records if record.name == "trainreel"]


def test_a_logged_value_is_recorded_only_when_it_is_new_and_no_two_share_a_name():
    def log(module):
        module.log_dict({"train/f1": 1.0, "f1": 2.0, "loss": 3.0, "step": 4.0, "accuracy": 50.0})
        if module.global_step in (1, 2, 4):
            module.log("rare", 7.0)

    fit(Classifier(log), WatchCallback("run.reel"), max_epochs=1)
    assert recorded("rare") == {2: 7, 3: 7, 5: 7}
    names = ("train/f1", "f1", "loss (logged)", "step (logged)", "accuracy (logged)")
    assert [recorded(name)[6] for name in names] == [1, 2, 3, 4, 50]
    assert max(recorded("accuracy").values()) <= 1


@pytest.mark.parametrize("is_counted", [True, False])
def test_manual_optimization_gives_a_step_for_each_batch_in_which_an_optimizer_stepped(is_counted):
    class Manual(Classifier):
        def training_step(self, batch, batch_idx):
            loss, _ = self.scores(batch)
            self.log("train_loss", loss)
            self.losses.append(loss.item())
            self.manual_backward(loss)
            for optimizer in self.optimizers(is_counted) if batch_idx % 2 else ():
                optimizer.step()

        def configure_optimizers(self):
            return [torch.optim.SGD(self.network[index].parameters(), 0.1) for index in (0, 4)]

    module, callback = Manual(), WatchCallback("run.reel")
    module.automatic_optimization = False
    fit(module, callback, max_epochs=1)
    assert list(recorded("loss").values()) == pytest.approx(np.reshape(module.losses, (3, 2)).mean(1))


@pytest.mark.parametrize(
    ("monitor", "settings", "best"),
    [("val_score", None, 12), ("val_score", {"stop.monitor": "val_error"}, 6), ("train_acc", None, 18)],
)
def test_the_best_weights_are_by_the_settings_or_else_the_checkpoints_monitor_or_else_the_loss(monitor, settings, best):
    class Scored(Classifier):
        def validation_step(self, batch, batch_idx):
            scores = {"val_error": [1, 2, 3], "val_score": [1, 3, 2], "val_loss": [3, 2, 1]}
            for key, values in scores.items():
                self.log(key, float(values[self.current_epoch]), on_step=True, on_epoch=True)

    checkpoint = ModelCheckpoint(monitor=monitor, mode="max")
    fit(Scored(), WatchCallback("run.reel", settings=settings), checkpoint, max_epochs=3)
    assert REEL.run().outcome.best_step == best


def test_the_first_of_several_validation_loaders_gives_the_validation_loss():
    module = Classifier()
    module.val_dataloader = lambda: [DataLoader(samples(count), 4) for count in (8, 12)]
    logged = fit(module, WatchCallback("run.reel")).callback_metrics
    assert recorded("validation_loss")[12] == logged["val_loss/dataloader_idx_0"]
    assert recorded("validation_loss/dataloader_idx_1")[12] == logged["val_loss/dataloader_idx_1"]


@pytest.mark.parametrize("stops", [1, 2])
def test_a_stop_ends_fit_despite_min_epochs_and_a_later_fit_goes_on_with_the_trainers_step_numbers(stops):
    callback = WatchCallback("run.reel")
    module = Classifier(at_batch(8, lambda: command(callback, *["stop"] * stops)))
    trainer = fit(module, callback, min_epochs=3, min_steps=15, max_epochs=3)
    assert (trainer.global_step, REEL.run().outcome.stop_reason, trainer.min_epochs) == (8, "stopped", 3)
    trainer.save_checkpoint("stopped.ckpt")
    trainer = fit(Classifier(), callback, checkpoint="stopped.ckpt", max_epochs=3)
    assert list(recorded("step", 2).values()) == list(range(9, trainer.global_step + 1))
    assert REEL.run(2).outcome.stop_reason == "finished"


def test_knobs_are_edited_and_a_roll_back_puts_the_weights_back():
    knobs, seen = {"beta": 1.0}, {}
    callback = WatchCallback("run.reel", knobs=knobs)
    requests = {2: [edit("knobs.beta", 3), edit(RATE, 9.0)], 4: [Request(command="roll_back", step=2)]}

    def during(module):
        seen[len(module.losses)] = module.network[0].weight.sum().item(), knobs["beta"]
        command(callback, *requests.get(len(module.losses), ()))

    fit(Classifier(during), callback, max_epochs=1)
    assert (seen[3][1], seen[5]) == (3, (seen[3][0], 1))
    assert [REEL.run(number).outcome.steps for number in (1, 2)] == [4, 4]


def copy_callback(module):
    module.copied = pickle.loads(pickle.dumps(module.trainer.callbacks[0]))


def test_a_callback_that_is_pickled_while_it_records_leaves_its_run_behind():
    fit(module := Classifier(copy_callback), WatchCallback("run.reel", knobs={"beta": 2}), max_steps=1)
    fit(Classifier(), module.copied, max_steps=2)
    assert [REEL.run(number).outcome.steps for number in (1, 2)] == [1, 2]
    assert REEL.run(2).metadata.settings["knobs.beta"] == 2


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("act", "error", "reason", "steps"),
    [
        (lambda: 1 / 0, ZeroDivisionError, "failed", 2),
        (interrupt, SystemExit, "stopped", 2),
        (lambda: signal.raise_signal(signal.SIGTERM), SystemExit, "stopped", 3),
    ],
)
def test_an_error_or_a_signal_ends_the_run_with_its_reason(act, error, reason, steps):
    if sys.platform == "win32" and steps == 3:
        pytest.skip("Lightning handles SIGTERM only elsewhere")
    handler = signal.getsignal(signal.SIGINT)  # which Lightning turns off
    with pytest.raises(error):
        fit(Classifier(at_batch(3, act)), WatchCallback("run.reel"))
    signal.signal(signal.SIGINT, handler)
    assert (REEL.run().outcome.stop_reason, REEL.run().outcome.saved_step, REEL.live_runs()) == (reason, steps, [])


def test_finding_a_rate_and_a_fast_dev_run_make_no_run():
    callback, module = WatchCallback("run.reel"), Classifier()
    fit(module, callback, fast_dev_run=True)
    trainer = Trainer(callbacks=[callback], max_epochs=1, **QUIET)
    Tuner(trainer).lr_find(module, num_training=5, update_attr=False)
    assert not Path("run.reel").exists()
    trainer.fit(module)
    assert list(recorded("loss").values()) == module.losses[-6:]


def test_the_trainer_of_pytorch_lightning_takes_the_same_callback():
    class Older(pytorch_lightning.LightningModule):
        def training_step(self, batch):
            return self.network(batch["inputs"]).square().mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    module = Older()
    module.network = network()
    trainer = pytorch_lightning.Trainer(callbacks=WatchCallback("run.reel"), max_steps=3, **QUIET)
    trainer.fit(module, DataLoader(samples(), 4))
    assert (len(recorded("loss")), REEL.run().outcome.weights_sha256) == (3, digest(module))


def test_a_wrong_argument_is_refused_at_once_and_a_missing_library_names_the_extra(monkeypatch):
    with pytest.raises(trainreel.InputError, match=r"Set stop\.direction"):
        WatchCallback("run.reel", settings={"stop.monitor": "val_bleu"})
    monkeypatch.delitem(sys.modules, "trainreel.lightning")
    for package in ("lightning.pytorch", "pytorch_lightning"):
        monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=r"\.\[lightning\]"):
        importlib.import_module("trainreel.lightning")
