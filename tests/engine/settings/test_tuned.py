"""How the tuned preset fills in a recipe around what is set. These hold whatever numbers its rules choose."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import pytest

from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.recipe_files import load_recipe, save_recipe
from trainreel.engine.settings.schedules import Cosine
from trainreel.engine.settings.scheduling import preview_schedule, schedule_states
from trainreel.engine.settings.tuned.filling import Filling, Own
from trainreel.engine.settings.tuned.pacing import display_period
from trainreel.engine.settings.tuned.shape import Outline, Shape

TABLE = Shape(kind="table", rows=900, validation_rows=100, input_shape=(12,), task="regression", outputs=1)
IMAGES = replace(TABLE, kind="images", input_shape=(3, 32, 32), task="classification", outputs=5)
SIGNALS = replace(IMAGES, kind="other", input_shape=(3, 100))
RATE = "optimizer.learning_rate"
CLASSIC = {"training.batch_size": 64, "data.scale": "auto", "model.kind": "auto", "training.display_period": 100}

for_each_shape = pytest.mark.parametrize("shape", [TABLE, IMAGES, SIGNALS], ids=lambda shape: shape.kind)


def tuned(settings=None):
    return Recipe().changed({"training.preset": "tuned", **(settings or {})})


def filled(settings=None, shape=TABLE, **own):
    outline = Outline(kind=shape.kind, rows=1000, input_shape=shape.input_shape)
    return Filling(tuned(settings), Own(**own)).before_scan(outline).after_scan(shape)


def rates(recipe, steps_per_epoch):
    recipe = recipe.completed(None)
    return preview_schedule(schedule_states(recipe)[RATE], recipe, Fraction(1, steps_per_epoch))[1]


def test_the_classic_preset_fills_in_nothing():
    filling = filled({"training.preset": "classic"})
    assert (filling.keys, filling.note(TABLE), filling.recipe) == ((), "", Recipe())


@for_each_shape
def test_a_value_that_equals_the_classic_default_is_kept(shape):
    filling = filled(CLASSIC | {"schedules": []}, shape)
    assert {key: filling.recipe[key] for key in CLASSIC} == CLASSIC
    assert not filling.recipe.schedules
    assert RATE in filling.keys
    assert not {*CLASSIC, "schedules", "model.hidden"} & set(filling.keys)


@pytest.mark.parametrize("way", ["json", "a.toml", "a.json"])
@pytest.mark.parametrize("schedules", [None, [], [Cosine(end=3)]])
def test_what_is_set_and_what_is_not_survives_being_written_down(way, schedules):
    recipe = tuned(CLASSIC | {"schedules": schedules, "model.dropout": 0.5}).changed({"model.dropout": None})
    if way == "json":
        read = Recipe.model_validate_json(recipe.model_dump_json(exclude_unset=True))
    else:
        save_recipe(recipe, Path(way))
        read = load_recipe(Path(way))
    assert read == recipe
    assert set(read.set_keys) == {"training.preset", *CLASSIC} | (set() if schedules is None else {"schedules"})


@for_each_shape
def test_another_optimizer_takes_its_own_defaults(shape):
    recipe = filled({"optimizer.kind": "adadelta"}, shape).recipe.completed(None)
    assert recipe.optimizer == Recipe().completed(None).optimizer
    assert max(rates(recipe, 10)) > 0.5


@for_each_shape
@pytest.mark.parametrize(
    ("settings", "steps_per_epoch"),
    [
        ({"stop.max_epochs": 7, "training.batch_size": 10}, 90),
        ({"stop.max_steps": 333, "training.batch_size": 10}, 90),
        ({"training.batch_size": 100, "training.accumulate": 3}, 3),
        ({"stop.max_epochs": 50, "training.batch_size": "auto"}, 4),
        ({"stop.max_epochs": 50, "training.batch_size": 899}, 1),  # with batch norm, the last row joins the batch
    ],
)
def test_one_cycle_spans_the_run_however_long_it_is(shape, settings, steps_per_epoch):
    recipe = filled(settings, shape).recipe
    shares = [rate / recipe[RATE] for rate in rates(recipe, steps_per_epoch)]
    assert shares[0] < 0.1
    assert shares[100] > 0.4
    assert 0 < shares[-1] < shares[-20] < 0.1
    assert {key: recipe[key] for key in settings} == settings


def test_a_limit_in_seconds_is_the_only_limit_and_no_clock_moves_the_rate():
    recipe = filled({"stop.max_seconds": 5}).recipe.completed(None)
    assert (recipe.stop.max_epochs, recipe.stop.max_steps, recipe.stop.patience) == ("off", "off", "off")
    assert [schedule.kind for schedule in recipe.schedules] == ["warmup", "plateau"]
    unvalidated = filled({"stop.max_seconds": 5}, replace(TABLE, validation_rows=0)).recipe
    assert [schedule.kind for schedule in unvalidated.schedules] == ["warmup"]


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        (IMAGES, {"model.kind": "lenet"}),
        (IMAGES, {"model.source": "net.py:Net"}),
        (TABLE, {"optimizer.kind": "quasi_newton"}),
    ],
)
def test_nothing_of_its_network_is_forced_on_another(shape, settings):
    filling = filled(settings, shape)
    assert not [key for key in filling.keys if key.startswith("model.")]
    filling.recipe.completed(None).check()


@pytest.mark.parametrize("settings", [{"stop.patience": 3}, {"stop.monitor": "accuracy"}, {"stop.max_seconds": 9}])
def test_the_best_weights_are_scored_if_the_user_counts_on_them(settings):
    assert filled(settings, IMAGES).recipe.stop.restore_best


def test_a_users_optimizer_and_loader_are_left_alone():
    assert set(filled(model=True, optimizer=True).keys) == {"stop.max_epochs", "training.display_period"}
    assert not {"training.batch_size", "training.last_batch"} & set(filled(shape=IMAGES, loader=True).keys)


@for_each_shape
def test_turning_the_steps_off_leaves_the_length_to_it(shape):
    assert filled({"stop.max_steps": "off"}, shape).recipe.stop.max_epochs == filled({}, shape).recipe.stop.max_epochs


def test_it_says_what_it_chose_and_where_it_has_no_rules():
    assert "For a table with 900 training rows, the tuned preset chose" in filled().note(TABLE)
    assert "hidden sizes (48, 48), embedding size 3, method AdamW" in filled().note(TABLE)
    assert "no rules for this kind of data" in filled(shape=SIGNALS).note(SIGNALS)
    assert "no rules for your own code" in filled(model=True).note(TABLE)


def test_the_display_period_is_a_round_number_that_gives_40_to_100_rows():
    assert [display_period(steps) for steps in (7, 100, 101, 900, 1001, 47_000)] == [1, 1, 2, 10, 20, 500]
