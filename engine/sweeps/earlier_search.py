"""Finding out whether a search in the same file has already chosen by the rows that a new sweep is scored on."""

from collections.abc import Iterable

from trainreel.engine.data.seeding import split_seed
from trainreel.engine.experiment.sweep_record import EarlierSearch
from trainreel.engine.monitoring.sweeps import SweepReport
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.sweeps import Sweep, Values
from trainreel.engine.settings.values import spell


def earlier_search(new: Sweep, stored: Iterable[SweepReport]) -> EarlierSearch | None:
    """Return what the stored grids and searches of the new sweep's data mean for it, or None if there are none."""
    recipe = new.recipe
    searches = [each for each in stored if each.sweep.vary and each.best and each.recipe.data.path == recipe.data.path]
    if not searches:
        return None
    test_shares = {share for sweep in (new, *(each.sweep for each in searches)) for share in _test_shares(sweep)}
    return EarlierSearch(
        tried_the_settings=any(_has(recipe, each.settings) for search in searches for each in search.candidates),
        used_test_rows=bool(recipe.data.test_fraction) and len(test_shares) > 1,
    )


def _has(recipe: Recipe, values: Values) -> bool:
    return all(key in recipe.settings and spell(recipe[key]) == spell(value) for key, value in values.items())


def _test_shares(sweep: Sweep) -> set[tuple[object, ...]]:
    """Return what decides each test share that a sweep's runs have. Equal ones are the same rows."""
    recipes = (sweep.recipe_at(place, {}) for place in sweep.places(1, {}) if place.fold <= 1)
    return {
        (each.data.test_fraction, each.data.split, each.data.group, each.data.split == "ordered" or split_seed(each))
        for each in recipes
    }
