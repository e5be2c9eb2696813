"""Finding out whether a search in the same file has already chosen by the rows that new runs are scored on."""

from collections.abc import Iterable
from pathlib import PurePath

from trainreel.engine.data.seeding import split_seed
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.sweep_record import EarlierSearch, SweepRecord, defines_sweep
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.sweeps import Sweep, Values
from trainreel.engine.settings.values import spell

USED_TEST_ROWS = (
    "An earlier search did not set these test rows aside, so whatever it chose flatters the test score a little."
)


def earlier_search(new: Sweep, stored: Iterable[SweepRecord]) -> EarlierSearch | None:
    """Return what the stored grids and searches of the new sweep's data mean for it, or None if there are none."""
    recipe = new.recipe
    searches = [each for each in stored if each.sweep.vary and _data_name(each.sweep.recipe) == _data_name(recipe)]
    if not searches:
        return None
    test_shares = {share for sweep in (new, *(each.sweep for each in searches)) for share in _test_shares(sweep)}
    return EarlierSearch(
        tried_the_settings=any(_has(recipe, values) for search in searches for values in search.candidates()),
        used_test_rows=bool(recipe.data.test_fraction) and len(test_shares) > 1,
    )


def warning_for_run(recipe: Recipe, reel: Reel) -> str:
    """Return what a single new run has to be told of the file's searches, or "" if nothing."""
    if not recipe.data.test_fraction:
        return ""
    stored = (SweepRecord.of(group, {}) for group in reel.groups().values() if defines_sweep(group))
    found = earlier_search(Sweep(recipe=recipe), stored)
    return USED_TEST_ROWS if found and found.used_test_rows else ""


def _data_name(recipe: Recipe) -> str:
    """Return the data's name without its folder, which may have moved since."""
    return PurePath(recipe.data.path or "").name


def _has(recipe: Recipe, values: Values) -> bool:
    return all(key in recipe.settings and spell(recipe[key]) == spell(value) for key, value in values.items())


def _test_shares(sweep: Sweep) -> set[tuple[object, ...]]:
    """Return what decides each test share that a sweep's runs have. Equal ones are the same rows."""
    recipes = (sweep.recipe_at(place, {}) for place in sweep.places(1, {}) if place.fold <= 1)
    return {
        (each.data.test_fraction, each.data.split, each.data.group, each.data.split == "ordered" or split_seed(each))
        for each in recipes
    }
