from pathlib import Path

import pytest

from trainreel.engine.errors import InputError
from trainreel.engine.settings.catalog import SETTINGS
from trainreel.engine.settings.optimizer import OPTIMIZERS
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.sweeps import Place, Sweep
from trainreel.engine.settings.tuned.filling import Filling
from trainreel.engine.settings.tuned.shape import Shape
from trainreel.engine.settings.variations import Choices, Span, offered, offered_for, read_variation

RATE = "optimizer.learning_rate"


@pytest.mark.parametrize(
    ("key", "given", "expected"),
    [
        (RATE, "0.1|1e-2| .5 ", Choices(values=(0.1, 0.01, 0.5))),
        (RATE, "1|1.0|2|", Choices(values=(1, 2))),
        (RATE, [0.1, "0.2"], Choices(values=(0.1, 0.2))),
        (RATE, "1e-4..1e-1", Span(low=1e-4, high=0.1)),
        (RATE, " 1 .. .5", Span(low=0.5, high=1)),
        ("Training.Batch-Size", "16..256", Span(low=16, high=256, is_whole=True)),
        ("training.shuffle", "yes|no", Choices(values=(True, False))),
        ("training.ema", "off|0.9", Choices(values=("off", 0.9))),
        ("model.hidden", "[64, 32]|128|8,8", Choices(values=([64, 32], [128], [8, 8]))),
        ("data.separator", '"|"|;', Choices(values=("|", ";"))),
        ("data.path", "../a.csv|b..c.csv", Choices(values=("../a.csv", "b..c.csv"))),
        ("knobs.beta", "-1..1", Span(low=-1, high=1)),
    ],
)
def test_values_are_read_as_people_write_them_and_are_spelt_back(key, given, expected):
    assert read_variation(key, given) == expected
    assert read_variation(key, expected.text) == expected


@pytest.mark.parametrize(
    ("vary", "counts", "message"),
    [
        ({}, {}, "needs something to go over"),
        ({RATE: "0.1,0.2"}, {}, r"one value. Separate values with \|"),
        ({"model.hidden": "64,32"}, {}, "one value"),
        ({RATE: "0,1..0,5"}, {"trials": 3}, "decimals with a point"),
        ({RATE: "0.1..1"}, {}, "Give the number of trials"),
        ({RATE: "0.1..0.10"}, {"trials": 3}, "begins and ends at 0.1"),
        ({RATE: "0.1...5"}, {"trials": 3}, "with two dots"),
        ({RATE: "-1|1"}, {}, "at least 0"),
        ({RATE: 0.1}, {}, "Give a list"),
        ({RATE: []}, {}, "no values"),
        ({RATE: range(2000)}, {}, "more than 1,000 values"),
        ({RATE: "1|2", RATE.upper(): "3|4"}, {}, "varied twice"),
        ({"lr": "1|2"}, {}, f"Did you mean {RATE}"),
        ({"model.hidden": "8..64"}, {"trials": 3}, "not a number"),
        ({"training.batch_size": "1.5..8"}, {"trials": 3}, "whole number"),
        ({"optimizer.momentum": "0.5|0.9"}, {}, "SGD does not use momentum"),
        ({"data.test_fraction": "0.1|0.2"}, {}, "nothing is chosen by them"),
        ({"data.fold": "1|2"}, {}, "number of folds"),
        ({"data.target": ""}, {}, "no values to offer"),
        ({}, {"folds": 1}, "number of folds must be .* at least 2"),
        ({}, {"seeds": 0}, "number of seeds"),
        ({}, {"trials": 10**6}, "at most 1,000"),
        ({key: range(1, 1000) for key in (RATE, "training.batch_size", "stop.max_steps")}, {}, "at most 10,000"),
    ],
)
def test_what_cannot_be_swept_is_refused_with_its_cause(vary, counts, message):
    with pytest.raises(InputError, match=message):
        Sweep.read(Recipe().changed({"optimizer.kind": "sgd"}), vary, **counts)


def test_a_grid_has_each_combination_once_and_gives_no_optimizer_a_number_that_it_lacks():
    sweep = Sweep.read(Recipe(), {"optimizer.kind": "sgd|adam", "optimizer.momentum": "0.5|0.9"}, folds=3, seeds=2)
    assert [list(values.values()) for values in sweep.grid()] == [["sgd"], ["adam", 0.5], ["adam", 0.9]]
    assert sweep.run_count == 3 * 3 * 2 + 1
    assert sweep.places(2, sweep.grid()[1])[2:4] == [Place(2, 0, 3), Place(2, 1, 1)]


def test_a_search_with_trials_for_every_combination_is_a_grid():
    assert not Sweep.read(Recipe(), {RATE: "1|2|3"}, trials=5).is_search
    assert Sweep.read(Recipe(), {RATE: "1|2|3"}, trials=2).is_search


def test_a_stored_sweep_keeps_open_what_the_user_left_open():
    recipe = Recipe().changed({"training.preset": "tuned", "training.batch_size": 64})
    sweep = Sweep.read(recipe, {"schedules": '[]|{kind = "cosine", end = 5}', "data.path": "a.csv|b.csv"})
    stored = Sweep.model_validate_json(sweep.model_dump_json())
    last = stored.recipe_at(Place(4, 0), stored.grid()[-1])
    assert set(last.set_keys) == {*recipe.set_keys, "training.seed", "schedules", "data.path"}
    assert (last.schedules[0].end, last.data.path) == (5, str(Path("b.csv").absolute()))


@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_all_that_is_offered_can_be_set(kind):
    recipe = Recipe().changed({"optimizer.kind": kind})
    ranges = {key: variation for key in SETTINGS if (variation := offered_for(key, recipe))}
    assert offered(recipe).keys() <= ranges.keys()
    for key, variation in ranges.items():
        assert len({str(recipe.changed({key: value})[key]) for value in variation.values}) > 1
    rate = OPTIMIZERS[kind].defaults.get("learning_rate")
    assert (ranges[RATE].low < rate < ranges[RATE].high) if rate else RATE not in ranges


@pytest.mark.parametrize(
    ("span", "drawn", "rounded"),
    [("1e-4..1", 0.00123456, 0.00123), ("0.99..0.999", 0.99512345, 0.99512), ("0.12345..9", 0.12346, 0.12345)],
)
def test_a_drawn_value_is_rounded_within_its_range(span, drawn, rounded):
    assert read_variation(RATE, span).rounded(drawn) == rounded


@pytest.mark.parametrize(("rows", "shape"), [(100, (5,)), (10**6, (5,)), (100, (1, 28, 28)), (100, (1, 50))])
def test_the_rates_on_offer_under_the_tuned_preset_have_its_own_among_them(rows, shape):
    recipe = Recipe().changed({"training.preset": "tuned"})
    kind = {1: "table", 3: "images"}.get(len(shape), "other")
    data = Shape(
        kind=kind,
        rows=rows,
        validation_rows=10,
        input_shape=shape,
        has_named_columns=False,
        categories=(),
        task="regression",
        outputs=1,
    )
    span = offered(recipe)[RATE]
    assert span.low < Filling(recipe).after_scan(data).recipe[RATE] < span.high
