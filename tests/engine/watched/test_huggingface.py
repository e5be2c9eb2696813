"""Hugging Face's own Trainer is watched and steered through `WatchCallback`."""

import gc
import importlib
import sys

import numpy as np
import pytest
import torch
from huggingface_loop import Classifier, make_trainer
from loops import REEL, digest, edit
from trainers import RATE, command, recorded, samples
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback

import trainreel
from trainreel.engine.experiment.following import Request
from trainreel.huggingface import WatchCallback


@pytest.fixture(autouse=True)
def _no_collecting(monkeypatch):
    """Accelerate collects garbage as each training begins, which would take most of these tests' time."""
    monkeypatch.setattr(gc, "collect", lambda: 0)


def history(trainer, key):
    return {row["step"]: row[key] for row in trainer.state.log_history if key in row}


def test_training_is_recorded_by_optimizer_step_and_ends_with_the_same_weights(caplog):
    options = {"gradient_accumulation_steps": 4, "logging_steps": 3, "eval_strategy": "epoch"}
    make_trainer(unwatched := Classifier(), **options).train()
    training_step = Trainer.training_step
    trainer = make_trainer(model := Classifier(), WatchCallback("run.reel"), **options)
    trainer.train()
    losses = history(trainer, "eval_loss")
    trainer.evaluate(samples(12))
    summary = trainreel.read_summary("run.reel")
    assert digest(unwatched) == digest(model) == summary["weights_sha256"]
    assert (REEL.run().metadata.expected_steps, summary["steps"], summary["stop_reason"]) == (4, 4, "finished")
    means = [part.mean() for part in np.split(np.array(model.losses), [4, 6, 10])]
    assert list(recorded("loss").values()) == pytest.approx(means)
    assert recorded("epoch") == pytest.approx({1: 4 / 6, 2: 1, 3: 1 + 4 / 6, 4: 2})
    assert recorded("gradient_norm") == history(trainer, "grad_norm") != {}
    assert recorded("validation_loss") == losses
    assert REEL.history(1).steps.metrics.keys() == {"loss", "gradient_norm", "learning_rate"}
    assert [list(each.values) for each in REEL.run().measurements if each.source != "machine"] == [
        ["loss", "accuracy"]
    ] * 2
    assert Trainer.training_step is training_step
    assert not [record for record in caplog.records if record.name == "trainreel"]


def test_a_language_models_loss_is_the_one_that_the_trainer_logs():
    """Its batches have their shares in a step's loss by their numbers of tokens."""
    model = GPT2LMHeadModel(GPT2Config(vocab_size=9, n_positions=6, n_embd=4, n_layer=1, n_head=1))
    trainer = make_trainer(model, WatchCallback("run.reel"), gradient_accumulation_steps=2, logging_steps=1)
    rows = torch.randint(9, (16, 6))
    trainer.train_dataset = [{"input_ids": row, "labels": row.where(row > 3, -100)} for row in rows]
    trainer.train()
    assert recorded("loss") == pytest.approx(history(trainer, "loss"))
    assert list(recorded("learning_rate").values()) == list(history(trainer, "learning_rate").values())


def test_the_best_weights_follow_the_trainers_metric_and_the_last_are_from_before_it_loads_the_best():
    class Noting(TrainerCallback):
        def on_epoch_end(self, args, state, control, model, **given):
            self.last = digest(model)

    best = {"metric_for_best_model": "b_score", "load_best_model_at_end": True, "save_strategy": "epoch"}
    sets, noting, scores = {"a": samples(8), "b": samples(12)}, Noting(), iter([9, 1, 0, 3, 9, 2])
    trainer = make_trainer(
        Classifier(),
        WatchCallback("run.reel"),
        noting,
        validation=sets,
        eval_strategy="epoch",
        num_train_epochs=3,
        **best,
    )
    trainer.compute_metrics = lambda found: {"score": next(scores)}
    trainer.train()
    best, last = (trainreel.export_weights("run.reel", "w.pt", weights=which) for which in (None, "last"))
    assert (best["step"], best["weights_sha256"], last["weights_sha256"]) == (12, digest(trainer.model), noting.last)
    assert trainreel.read_summary("run.reel")["validation"].keys() == {"a_loss", "a_score", "b_loss", "b_score"}
    assert not REEL.run().notes


def test_a_subclasss_own_step_and_logs_are_recorded_and_scoring_the_training_rows_is_no_validation():
    class Own(Trainer):
        def training_step(self, *arguments):
            self.log({"train/kl": float(self.state.global_step)})
            return super().training_step(*arguments) + 100

    class Scoring(TrainerCallback):
        def on_epoch_end(self, *_, **given):
            trainer.evaluate(trainer.train_dataset, metric_key_prefix="train")

    trainer = make_trainer(model := Classifier(), WatchCallback("run.reel"), Scoring(), kind=Own)
    trainer.train()
    assert list(recorded("loss").values()) == pytest.approx([loss + 100 for loss in model.losses])
    assert list(recorded("kl").values()) == list(range(12))
    assert recorded("extension_train_accuracy") == history(trainer, "train_accuracy")
    assert REEL.run().outcome.best_step is None


def test_a_score_that_a_subclass_logs_after_its_evaluation_joins_that_validation():
    class Own(Trainer):
        def evaluate(self, **options):
            metrics, more = super().evaluate(**options), {"eval_bleu": 1 / self.state.global_step}
            self.log(more)
            return metrics | more

    options = {"eval_strategy": "epoch", "metric_for_best_model": "eval_bleu"}
    make_trainer(Classifier(), WatchCallback("run.reel"), kind=Own, **options).train()
    summary = trainreel.read_summary("run.reel")
    assert (summary["best_step"], list(summary["validation"])) == (6, ["loss", "accuracy", "bleu"])


def test_no_step_is_lost_when_another_callback_calls_off_the_log():
    class Silencing(TrainerCallback):
        def on_step_end(self, args, state, control, **given):
            control.should_log = False

    make_trainer(model := Classifier(), WatchCallback("run.reel"), Silencing(), logging_steps=1).train()
    assert list(recorded("loss").values()) == model.losses


def test_a_trainer_whose_step_cannot_be_heard_gives_the_losses_that_it_logs():
    trainer = make_trainer(Classifier(), WatchCallback("run.reel"), logging_steps=5)
    trainer.training_step = trainer.training_step
    trainer.train()
    assert recorded("loss") == history(trainer, "loss") != {}


@pytest.mark.parametrize("logging_steps", [1, 500])
def test_a_roll_back_and_a_stop_are_obeyed_and_resuming_keeps_the_trainers_step_numbers(logging_steps):
    callback, seen = WatchCallback("run.reel"), {}
    requests = {2: [edit(RATE, 9.0)], 4: [Request(command="roll_back", step=2)], 7: ["stop"]}

    def during(model):
        seen[len(model.losses)] = model.network[0].weight.sum().item()
        command(callback, *requests.get(len(model.losses), ()))

    trainer = make_trainer(Classifier(during), callback, logging_steps=logging_steps, save_strategy="epoch")
    assert trainer.train().global_step == 7
    assert seen[5] == seen[3] != seen[4]
    assert (REEL.run(2).outcome.steps, REEL.run(2).outcome.stop_reason) == (5, "stopped")
    make_trainer(Classifier(), callback).train(resume_from_checkpoint=True)
    assert list(recorded("step", 3).values()) == [8, 9, 10, 11, 12]
    assert REEL.run(3).metadata.expected_steps == 5


@pytest.mark.parametrize(("error", "reason"), [(ValueError, "failed"), (KeyboardInterrupt, "stopped")])
def test_an_exception_ends_the_run_and_frees_the_file_for_the_next_train(error, reason):
    def during(model):
        if len(model.losses) == 3:
            raise error

    trainer = make_trainer(Classifier(during))
    trainer.add_callback(WatchCallback("run.reel"))
    with pytest.raises(error):
        trainer.train()
    assert (REEL.run().outcome.stop_reason, REEL.run().outcome.saved_step, REEL.live_runs()) == (reason, 2, [])
    trainer.train()
    assert (REEL.run(2).outcome.stop_reason, REEL.run(2).outcome.steps) == ("finished", 12)


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "trainreel.huggingface")
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ImportError, match=r"\.\[huggingface\]"):
        importlib.import_module("trainreel.huggingface")
