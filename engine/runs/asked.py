"""Getting back from a run's completed recipe to what its user asked for. This loads no torch."""

from contextlib import suppress

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.records import Header
from trainreel.engine.runs.tuning import Subject
from trainreel.engine.settings.recipe import LIMIT_KEYS, Recipe
from trainreel.engine.settings.tuned.filling import Own

FOLD_KEYS = ("data.folds", "data.fold")
_KIND = "optimizer.kind"


def subject_of(header: Header) -> Subject:
    """Return the facts that a run's preset chose its settings from, as far as the header has them."""
    has_own_model = bool({"model", "loss", "training_step"} & set(header.given))
    return Subject.of(header.data, has_own_model=has_own_model)


def as_asked(header: Header, settings: Recipe) -> Recipe:
    """Return a run's first or edited settings, with those that its user never set left unset again.

    What the preset would now fill in differently stays set, so a new run from the result trains as this one did.
    Only its fold is left out: that is a sweep's to set.
    """
    first = header.recipe
    typed = without_defaults(first).set_keys if header.set_by_user is None else header.set_by_user
    edited = {key for key in _keys(first) if settings.is_set(key) and settings[key] != first[key]}
    keys = {*_keeping(first, typed, subject_of(header)).set_keys, *edited}
    if _KIND not in header.set_by_preset and any(key.startswith("optimizer.") for key in edited):
        keys.add(_KIND)  # a number means something only for one optimizer
    if edited & set(LIMIT_KEYS):  # one that is set turns off those that are not
        keys.update(key for key in LIMIT_KEYS if key == "stop.max_epochs" or settings[key] != "off")
    return settings.without({*FOLD_KEYS, *(key for key in _keys(settings) if key not in keys)})


def without_defaults(recipe: Recipe) -> Recipe:
    """Return the recipe with only the settings that differ from the classic defaults."""
    usual = Recipe().changed({_KIND: recipe[_KIND]}).completed(None)
    keys = {key for key in _keys(recipe) if recipe.is_set(key) and recipe[key] != usual[key]}
    if recipe.method != Recipe().method or any(key.startswith("optimizer.") for key in keys):
        keys.add(_KIND)
    if keys & set(LIMIT_KEYS):
        keys.add("stop.max_epochs")
    return recipe.without(set(_keys(recipe)) - keys)


def _keeping(first: Recipe, keys: tuple[str, ...], subject: Subject) -> Recipe:
    """Return the recipe with only these keys set, and any others that the preset would now fill in differently."""
    asked = first.without(set(_keys(first)) - set(keys))
    with suppress(InputError):
        filled = subject.fill(asked, Own(optimizer=first.method.is_users)).recipe.completed(subject.task)
        if differing := [key for key in _keys(first) if key not in keys and filled[key] != first[key]]:
            return _keeping(first, (*keys, *differing), subject)
    return asked


def _keys(recipe: Recipe) -> list[str]:
    return [*recipe.settings, "schedules"]
