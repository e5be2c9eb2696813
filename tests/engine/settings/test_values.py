import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import ROOT

from trainreel.engine import InputError
from trainreel.engine.settings.catalog import SETTINGS, reference_page
from trainreel.engine.settings.recipe import Edit, Recipe
from trainreel.engine.settings.values import spell


@pytest.mark.parametrize(
    ("key", "written", "value"),
    [
        ("optimizer.rho", ".5", 0.5),
        ("optimizer.epsilon", "1E-3", 0.001),
        ("optimizer.learning_rate", " 1 ", 1.0),
        ("model.kind", '"mlp"', "mlp"),
        ("model.kind", "MLP", "mlp"),
        ("optimizer.kind", "Levenberg-Marquardt", "levenberg_marquardt"),
        ("model.hidden", "[256, 128]", (256, 128)),
        ("model.hidden", "256, 128", (256, 128)),
        ("model.hidden", "10", (10,)),
        ("model.hidden", 10, (10,)),
        ("model.hidden", "[]", ()),
        ("training.shuffle", "False", False),
        ("training.shuffle", "yes", True),
        ("stop.max_steps", "1e3", 1000),
        ("stop.max_steps", "OFF", "off"),
        ("data.target", "1", ("1",)),
        ("data.target", "Y1,Y2", ("Y1", "Y2")),
        ("data.target", '"a,b"', ("a,b",)),
        ("data.path", "2024", "2024"),
        ("training.display_period", "50", 50),
        ("training.display_period", "0.5 epoch", "0.5 epoch"),
        ("training.validation_period", "{every = 10, after = 50}", {"every": 10, "after": 50}),
    ],
)
def test_a_value_is_read_by_its_declared_type(key, written, value):
    assert Recipe().changed({key: written})[key] == value


@pytest.mark.parametrize(
    ("key", "written", "words"),
    [
        ("optimizer.rho", "1", "at least 0 and below 1; got 1"),
        ("optimizer.epsilon", 0, "above 0"),
        ("optimizer.learning_rate", "nan", "a number"),
        ("optimizer.learning_rate", "inf", "a number"),
        ("optimizer.learning_rate", "-1", "at least 0"),
        ("optimizer.learning_rate", "0,5", "decimals with a point"),
        ("optimizer.learning_rate", True, "a number"),
        ("training.batch_size", "1.5", "a whole number"),
        ("training.batch_size", "1,000", "without a comma"),
        ("training.display_period", "0", "above 0"),
        ("training.display_period", "1,5", "decimals with a point"),
        ("training.display_period", "2.5", "steps are whole"),
        ("training.validation_period", "30 s", "only in steps or epochs"),
        ("training.validation_period", '{every = "1 epoch", after = 5}', "same unit"),
        ("model.hidden", "[" * 5000, "a list"),
        ("optimizer.learnig_rate", 1, "Did you mean optimizer.learning_rate?"),
        ("lr", 1, "Did you mean optimizer.learning_rate?"),
        ("training.epochs", 1, "Did you mean stop.max_epochs?"),
        ("schedules", '{kind = "cosin", end = 3}', "Did you mean cosine?"),
        ("schedules", '{kind = "step", gamma = 0.5}', "step needs step"),
        ("schedules", '{kind = "linear", to = 0, start = 5, end = 5}', "end must be above start"),
        ("schedules", '{kind = "cosine", end = 3, setting = "training.shuffle"}', "optimizer.learning_rate"),
    ],
)
def test_a_wrong_value_is_refused_with_what_is_allowed(key, written, words):
    with pytest.raises(InputError, match=re.escape(words)):
        Recipe().changed({key: written})


@given(st.floats(min_value=0, allow_infinity=False, allow_subnormal=False))
def test_a_number_shown_in_the_form_reads_back_exactly(value):
    assert SETTINGS["optimizer.learning_rate"].read(spell(value)) == value


def test_every_default_reads_back_from_its_spelling():
    recipe = Recipe().completed(None)
    assert recipe.changed({key: spell(recipe[key]) or None for key in SETTINGS}) == recipe


def test_changing_the_optimizer_resets_the_numbers_not_given_with_it():
    adadelta = Recipe().changed({"optimizer.kind": "adadelta", "optimizer.rho": 0.5, "optimizer.epsilon": 0.1})
    adam = adadelta.changed({"optimizer.epsilon": 0.01, "optimizer.kind": "adam"}).completed(None).optimizer
    assert (adam.learning_rate, adam.rho, adam.epsilon) == (0.001, 0.999, 0.01)


def test_a_number_that_the_optimizer_does_not_use_is_an_error():
    with pytest.raises(InputError, match="Adadelta does not use momentum"):
        Recipe().changed({"optimizer.momentum": 0.5}).completed(None)
    assert Recipe().changed({"optimizer.momentum": 0.5}).completed("language").optimizer.kind == "adam"


@pytest.mark.parametrize(
    ("given", "epochs"), [({}, 20), ({"stop.max_steps": 5}, "off"), ({"stop.max_epochs": "off"}, "off")]
)
def test_twenty_epochs_is_the_limit_only_when_none_is_given(given, epochs):
    assert Recipe().changed(given).completed(None).stop.max_epochs == epochs


def test_only_live_settings_can_be_edited():
    with pytest.raises(InputError, match="cannot change during a run"):
        Edit.read(3, "training.batch_size", 4)


def test_the_settings_page_matches_the_declarations():
    assert (ROOT / "docs" / "settings.md").read_text(encoding="utf-8") == reference_page()
