"""Runs with the tuned preset: what is stored of them, and that they never depend on its rules again."""

import json
from pathlib import Path

import torch
from samples import SMALL, blobs, npz, prose
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from trainreel.cli.main import main
from trainreel.engine import branch, train, verify
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.settings.recipe_files import save_recipe
from trainreel.engine.settings.tuned import filling

TUNED = {"training.preset": "tuned", "stop.max_steps": 12}


def stored(name="a.reel"):
    return Reel(Path(name)).run()


def test_a_stored_run_goes_by_its_recipe_whatever_later_rules_say(monkeypatch):
    first = train(npz(), "a.reel", TUNED | {"training.batch_size": 64, "model.hidden": [8]})
    header = stored().header
    assert set(header.set_by_user) == {"data.path", *TUNED, "training.batch_size", "model.hidden"}
    assert {"optimizer.kind", "schedules", "training.display_period"} <= set(header.set_by_preset)
    assert "the tuned preset chose" in stored().notes[0].text
    monkeypatch.setattr(filling, "RULES", {})
    save_recipe(stored().as_recipe(12), Path("again.toml"))
    assert train("again.toml", "b.reel")["weights_sha256"] == first["weights_sha256"]
    assert verify("a.reel")["verified"]
    assert branch("a.reel", step=5)["weights_sha256"] == first["weights_sha256"]


def test_a_users_model_optimizer_and_loader_are_left_alone():
    loader = DataLoader(TensorDataset(*map(torch.as_tensor, blobs())), batch_size=7, shuffle=True)
    own = {"model": nn.Linear(4, 3), "configure_optimizers": lambda model: torch.optim.SGD(model.parameters(), 0.1)}
    train(loader, "a.reel", TUNED, **own)
    recipe = stored().header.recipe
    assert (recipe.optimizer.kind, recipe.optimizer.learning_rate, recipe.training.batch_size) == ("own", 0.1, 7)
    assert stored().header.set_by_preset == ("training.display_period",)


def test_text_gets_general_rules_and_is_told_so():
    train(prose(), "a.reel", TUNED | {"model.hidden": [8], "training.batch_size": 4})
    assert stored().header.recipe.optimizer.kind == "adamw"
    assert "no rules for this kind of data" in stored().notes[0].text


def test_only_a_classic_run_that_was_still_improving_names_the_preset(caplog):
    summary = train(npz(), "a.reel", SMALL | {"stop.max_epochs": 5})
    assert summary["message"] == "The run reached its limit of 5 epochs."
    assert "set training.preset to tuned" in caplog.text
    assert "still improving" in summary["notes"][-1]["text"]
    train(npz(), "b.reel", SMALL | {"stop.max_epochs": 5, "optimizer.learning_rate": 0})
    assert not stored("b.reel").outcome.was_improving


def test_a_rate_that_is_edited_during_the_warm_up_is_warned_of(caplog):
    train(npz(), "a.reel", SMALL | TUNED | {"stop.max_steps": 60}, edits=[(1, "optimizer.learning_rate", 0.001)])
    assert "still warming up, and will take the learning rate from 0.001 to" in caplog.text


def test_inspect_says_what_would_train(capsys):
    assert main(["inspect", str(npz()), "--set", "training.preset=tuned", "--json"]) == 0
    said = json.loads(capsys.readouterr().out)
    train(npz(), "a.reel", TUNED | {"stop.max_steps": 1})
    header = stored().header
    assert said["model"] == {"name": header.model.name, "parameters": header.model.parameters}
    assert said["preset"]["optimizer.learning_rate"] == header.recipe.optimizer.learning_rate
