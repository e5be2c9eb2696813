"""A sweep: one recipe trained over several seeds, folds or values of its settings.

One set of values is a candidate. It has a run for each seed and fold, and each run's `Place` says which it is.
"""

import json
import math
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, JsonValue, field_serializer
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from trainreel.engine.errors import InputError
from trainreel.engine.settings.catalog import PATH_KEYS
from trainreel.engine.settings.declare import Count, Section
from trainreel.engine.settings.monitor import monitor_sign
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.recipe_files import anchored
from trainreel.engine.settings.sections import FoldCount
from trainreel.engine.settings.values import Setting
from trainreel.engine.settings.variations import (
    Span,
    Variation,
    offered_for,
    read_variation,
    usual_search,
    varied_key,
)

MAX_RUNS = 10_000
SEED = "training.seed"
_SEEDS = 2**32
NEVER_VARIED = {
    "data.folds": "Give the number of folds instead",
    "data.fold": "Give the number of folds instead",
    "data.test_fraction": "The test rows must be the same for all runs, so that nothing is chosen by them",
}

_Jobs: Any = Annotated[Count, Field(le=256)]
Values = dict[str, JsonValue]
"""A candidate's settings, by key."""


class Place(NamedTuple):
    """Which run of a sweep this is. Candidates and folds count from 1, and without folds `fold` is 0."""

    candidate: int
    seed: int
    fold: int = 0
    final: bool = False
    """Whether it is the model on all rows that follows a cross-validation."""

    @classmethod
    def from_header(cls, stored: Mapping[str, int]) -> Self:
        return cls(stored.get("candidate", 1), stored.get("seed", 0), stored.get("fold", 0), bool(stored.get("final")))

    def for_header(self) -> dict[str, int]:
        return {name: int(value) for name, value in self._asdict().items() if value or name == "seed"}


class Sweep(Section):
    """What a user asked to have trained. `read` makes a checked one."""

    recipe: Recipe
    vary: dict[str, Variation] = Field(default_factory=dict)
    trials: Annotated[Count, Field(le=1000)] | None = None
    """The number of candidates that a search draws. With None, every combination of the lists is one."""
    folds: FoldCount | None = None
    seeds: Annotated[Count, Field(le=1000)] = 1
    first: Values = Field(default_factory=dict)
    """What a search begins with: the values that the recipe would train with, or the nearest that it may try."""

    @field_serializer("recipe")
    def _as_set(self, recipe: Recipe) -> dict[str, Any]:
        """Store only the settings that are set, so that the preset and the user's code can still give the others."""
        return recipe.model_dump(mode="json", exclude_unset=True)

    @classmethod
    def read(
        cls,
        recipe: Recipe,
        vary: Mapping[str, Any] | None = None,
        *,
        trials: Any = None,
        folds: Any = None,
        seeds: Any = None,
        shown: Recipe | None = None,
    ) -> Self:
        """Check what a user gave. A setting with no values takes those on offer, as does a search with no `vary`.

        `shown` is the recipe with what its preset and its defaults would fill in, if that is known.
        """
        given = {"trials": trials, "folds": folds, "seeds": seeds}
        counts = {
            name: Setting(f"The number of {name}", cls.model_fields[name]).read(count)
            for name, count in given.items()
            if count is not None
        }
        variations = _read_variations(shown or recipe, vary or {})
        if "trials" in counts and not variations:
            variations = usual_search(shown or recipe)
            if not variations:
                raise InputError("There is no range to offer for these settings. Say which to vary.")
        if not variations and not counts:
            raise InputError("A sweep needs something to go over: settings to vary, folds or seeds. Give one of them.")
        if "folds" in counts:
            recipe = recipe.changed({"data.folds": None, "data.fold": None})
        first = _nearest(shown or recipe, variations) if "trials" in counts else {}
        sweep = cls(recipe=recipe, vary=variations, first=first, **counts)
        sweep._check()
        return sweep

    @property
    def kind(self) -> Literal["seeds", "folds", "sweep"]:
        return "sweep" if self.vary else "folds" if self.folds else "seeds"

    @property
    def is_search(self) -> bool:
        """Whether Optuna draws the candidates. If there are trials enough for every combination, it need not."""
        return self.trials is not None and self.trials < self._combinations

    @property
    def pinned(self) -> Values:
        """The split seed that all runs share, if they need one so that none chooses by another's test rows."""
        data = self.recipe.data
        is_needed = data.test_fraction and data.split_seed is None and self.kind != "seeds"
        return {"data.split_seed": self.recipe.training.seed} if is_needed else {}

    @property
    def candidate_count(self) -> int:
        """The most candidates that there will be."""
        if self.is_search:
            return self.trials or 0
        return len(self.grid()) if self._combinations <= MAX_RUNS else int(self._combinations)

    @property
    def run_count(self) -> int:
        """The most runs that there will be, with any final one."""
        return self.candidate_count * self.seeds * (self.folds or 1) + (1 if self.folds else 0)

    def combinations(self) -> Iterator[Values]:
        """Yield every combination of the lists, and of the ranges' ends. The last setting changes fastest."""
        for values in product(*(variation.values for variation in self.vary.values())):
            yield self.applicable(dict(zip(self.vary, values, strict=True)))

    def grid(self) -> list[Values]:
        """Return the candidates of a sweep that is no search."""
        return list({json.dumps(values): values for values in self.combinations()}.values())

    def applicable(self, values: Values) -> Values:
        """Return these values without those that their own optimizer does not use."""
        if "optimizer.kind" not in values:
            return values
        recipe = Recipe().changed({"optimizer.kind": values["optimizer.kind"]})
        return {key: value for key, value in values.items() if not recipe.why_unused(key)}

    def places(self, candidate: int, values: Values) -> list[Place]:
        """Return the runs that a candidate needs, in the order in which they are trained."""
        first = values.get(SEED, self.recipe.training.seed)
        assert isinstance(first, int)
        folds = range(1, self.folds + 1) if self.folds else [0]
        return [Place(candidate, (first + offset) % _SEEDS, fold) for offset in range(self.seeds) for fold in folds]

    def recipe_at(self, place: Place, values: Values) -> Recipe:
        """Return the recipe of the run at this place, for a candidate with these values."""
        changes: dict[str, Any] = {**values, **self.pinned, SEED: place.seed}
        if place.fold:
            changes |= {"data.folds": self.folds, "data.fold": place.fold}
        return self.recipe.changed(changes)

    def to_repeat(self, values: Values) -> Values:
        """Return what to change in the recipe, to train the first run of a candidate with these values alone."""
        return values | self.pinned if SEED in values else values

    def title_at(self, place: Place) -> str:
        """Return the name that the run at this place is given."""
        if place.final:
            return "final model"
        parts = [
            f"candidate {place.candidate}" if self.vary else "",
            f"seed {place.seed}" if self.seeds > 1 or self.kind == "seeds" else "",
            f"fold {place.fold}" if place.fold else "",
        ]
        return ", ".join(filter(None, parts))

    @property
    def _combinations(self) -> float:
        sizes = (math.inf if isinstance(each, Span) else len(each.values) for each in self.vary.values())
        return math.prod(sizes)

    def _check(self) -> None:
        monitor_sign(self.recipe.stop)
        for key, variation in self.vary.items():
            if isinstance(variation, Span) and self.trials is None:
                raise InputError(
                    f"{key} is varied over a range, which only a search can draw from. "
                    "Give the number of trials, or list the values, as in a|b|c."
                )
            if "optimizer.kind" not in self.vary or key == "optimizer.kind":
                for value in variation.values:
                    self.recipe.changed({key: value})
        if overridden := [edit.setting for edit in self.recipe.edits if edit.setting in self.vary and not edit.step]:
            raise InputError(
                f"{overridden[0]} is varied, but an edit at step 0 would give all the runs one value. "
                "Leave that edit out, or make it later."
            )
        if self.recipe.data.test_fraction and "data.split_seed" in self.vary:
            raise InputError(f"data.split_seed cannot be varied. {NEVER_VARIED['data.test_fraction']}.")
        if self.vary and self.recipe.data.folds != "off":
            raise InputError(f"data.folds is set, which makes each run a single fold. {NEVER_VARIED['data.folds']}.")
        if self.run_count > MAX_RUNS:
            raise InputError(
                f"That would be {self.run_count:,} runs, and a sweep has at most {MAX_RUNS:,}. "
                "List fewer values, or search them with a number of trials."
            )


def read_jobs(given: Any) -> int:
    """Return the checked number of workers."""
    return int(Setting("The number of jobs", FieldInfo.from_annotation(_Jobs)).read(given))


def _read_variations(recipe: Recipe, vary: Mapping[str, Any]) -> dict[str, Variation]:
    variations: dict[str, Variation] = {}
    for written, given in vary.items():
        key = varied_key(written)
        if key in NEVER_VARIED:
            raise InputError(f"{key} cannot be varied. {NEVER_VARIED[key]}.")
        if key in variations:
            raise InputError(f"{key} is varied twice. List all its values in one place.")
        is_open = given is None or (isinstance(given, str) and not given.strip())
        variation = offered_for(key, recipe) if is_open else read_variation(key, given)
        if variation is None:
            raise InputError(f"There are no values to offer for {key}. Give them, as in a|b|c or low..high.")
        variations[key] = _with_absolute_paths(key, variation)
    return variations


def _nearest(recipe: Recipe, variations: Mapping[str, Variation]) -> Values:
    """Return the recipe's values of what is varied, brought into their ranges. One not on its list is skipped."""
    values: Values = {}
    for key, variation in variations.items():
        value = to_jsonable_python(recipe[key], exclude_none=True)
        if not isinstance(variation, Span):
            values |= {key: value} if value in variation.values else {}
        elif isinstance(value, int | float):
            values[key] = variation.rounded(min(max(value, variation.low), variation.high))
    return values


def _with_absolute_paths(key: str, variation: Variation) -> Variation:
    """Return a variation of paths with each made absolute, since a sweep may be resumed from another folder."""
    if key not in (*PATH_KEYS, "model.source", "model.weights"):
        return variation
    paths = [anchored(Recipe().changed({key: value}), Path.cwd())[key] for value in variation.values]
    return read_variation(key, paths)
