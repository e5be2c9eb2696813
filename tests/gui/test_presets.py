"""The tuned preset in the window. These hold whatever numbers its rules choose."""

from pathlib import Path

import numpy as np
import pytest
from samples import SMALL, npz, plants

from trainreel.cli.main import main
from trainreel.engine import train
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.settings.recipe import Recipe
from trainreel.gui import app as gui_app

PRESET, RATE, BATCH, EPOCHS = "training.preset", "optimizer.learning_rate", "training.batch_size", "stop.max_epochs"
MAIN = [RATE, "optimizer.rho", "optimizer.epsilon", "optimizer.momentum", "training.shuffle", "training.display_period"]


@pytest.fixture
def preset_for_data():
    """Leave it to the window."""


def run(app, command="start"):
    app.press(command)
    app.settle()
    return app.session.selected.record


def test_own_data_trains_as_the_form_shows_and_can_go_on_for_longer(app):
    app.window.resize(1280, 720)
    app.drop(plants())
    draft, form = app.session.draft, app.window.form
    assert draft.recipe.set_keys == ("data.path", PRESET)
    assert form.fields[EPOCHS].editor.line.text() == f"{draft.shown[EPOCHS]:g}"
    assert "Chosen by the tuned preset" in form.fields[RATE].explanation
    assert draft.shown.schedules
    for field in (form.fields[key] for key in MAIN):
        assert field.editor.isEnabled()
        assert field.visibleRegion().boundingRect() == field.rect(), field.setting.key
    app.type(EPOCHS, 4)
    app.type(BATCH, 64)
    shown, model = draft.shown, app.session.previewer.preview.model
    header = run(app).header
    assert (header.recipe, header.model.parameters, draft.shown) == (shown, model.parameters, shown)
    assert set(draft.recipe.set_keys) == {"data.path", PRESET, EPOCHS, BATCH}
    app.type(EPOCHS, 6)
    assert draft.shown.schedules != shown.schedules
    record = run(app, "proceed")
    assert [(edit.setting, edit.value) for edit in record.edits] == [(EPOCHS, 6)]
    assert "outlasts its schedule" in record.notes[-1].text + record.notes[-2].text
    app.choose(PRESET, "classic")
    assert draft.shown == Recipe().changed({"data.path": plants(), EPOCHS: 6}).completed(None)


def test_its_choices_follow_the_data_and_can_be_replaced_and_given_back(app):
    app.drop(plants())
    draft, form = app.session.draft, app.window.form
    chosen = draft.shown
    assert not form.fields[RATE].give_back.isVisible()
    app.type(RATE, 0.5)
    app.choose("optimizer.kind", "sgd")
    assert draft.shown[RATE] == 0.01
    draft.set({"schedules": []})
    app.click(app.field("optimizer.kind").give_back)
    app.click(form.schedules.give_back)
    assert draft.shown == chosen
    draft.set({"data.path": npz(x=np.random.RandomState(0).rand(40, 1, 8, 8), y=np.arange(40) % 2)})
    app.settle()
    assert draft.shown.model != chosen.model


def test_the_form_shows_no_value_that_the_preset_cannot_know_or_must_leave_alone(app):
    app.drop(npz(), {"data.memory_mb": 0.0005})
    draft, line = app.session.draft, app.window.form.fields[EPOCHS].editor.line
    assert (line.text(), line.placeholderText()) == ("", "by the data, once read")
    Path("net.py").write_text("class Net: ...\ndef configure_optimizers(model): ...")
    draft.set({"data.memory_mb": None, "model.source": "net.py:Net"})
    app.settle()
    assert (draft.shown.optimizer.kind, draft.shown.schedules, draft.shown.model.hidden) == ("own", (), None)
    assert line.text()


def test_the_preset_can_be_switched_after_a_run_of_a_model_file(app):
    Path("net.py").write_text("from torch import nn\ndef net(): return nn.Linear(4, 3)")
    train(npz(), "a.reel", {"model.source": "net.py:net", "stop.max_steps": 1}, trust_code=True)
    app.drop("a.reel")
    app.choose(PRESET, "tuned")
    app.settle()
    assert (app.session.draft.shown.optimizer.kind, app.session.draft.shown["stop.max_steps"]) == ("adamw", 1)


def test_a_saved_form_keeps_what_was_set_and_the_command_line_chooses_the_preset(app, monkeypatch):
    openings = []
    monkeypatch.setattr(gui_app, "launch", lambda opening: openings.append(opening) or 0)
    Path("r.toml").write_text(f'data.path = "{plants().name}"')
    for arguments in (["plants.csv"], ["plants.csv", "--start"], ["r.toml"], ["example:digits"]):
        main(["open", *arguments])
    main(["open", "plants.csv", "--set", f"{PRESET}=classic"])
    assert [opening.recipe[PRESET] for opening in openings] == ["tuned", *["classic"] * 4]
    app.session.draft.set({"data.path": "plants.csv"})
    app.settle()
    app.type(BATCH, 64)
    app.session.experiment.save(Path("a.reel").resolve())
    app.settle()
    app.drop("a.reel")
    assert app.session.draft.recipe.set_keys == ("data.path", PRESET, BATCH)


def test_a_classic_run_that_was_still_improving_offers_the_preset(app):
    app.drop(npz(), SMALL | {PRESET: "classic", EPOCHS: 5})
    run(app)
    assert "still improving" in app.message
    assert PRESET not in app.message
    app.click(app.window.banner.offer)
    app.settle()
    recipe = app.session.selected.record.header.recipe
    assert (recipe[PRESET], recipe.optimizer.kind, recipe[EPOCHS], recipe[BATCH]) == ("tuned", "adamw", 5, 8)


def test_a_folds_run_by_other_rules_is_shown_as_it_was_but_a_new_run_is_no_fold(app, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("trainreel.engine.settings.tuned.filling.display_period", lambda steps: 7)
        train(npz(), "a.reel", SMALL | {PRESET: "tuned", "stop.max_steps": 3, "data.folds": 3, "data.fold": 2})
    app.drop("a.reel")
    draft = app.session.draft
    assert draft.shown == Reel(Path("a.reel")).run().header.recipe.without(["data.folds", "data.fold"])
    assert not draft.recipe.is_set(RATE)
    app.type("stop.max_steps", 4)
    assert run(app, "proceed").outcome.steps == 4
