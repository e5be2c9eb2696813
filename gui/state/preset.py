"""What the tuned preset has done to the form's settings."""

from dataclasses import dataclass, replace
from typing import Self

from trainreel.engine.runs.tuning import Subject
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.tasks import TASKS
from trainreel.engine.settings.tuned.filling import Own
from trainreel.engine.settings.tuned.shape import Shape


@dataclass(frozen=True, kw_only=True)
class PresetChoices:
    """Which settings the preset has chosen, and which of its choices the user has replaced."""

    chosen: tuple[str, ...] = ()
    replaced: tuple[str, ...] = ()
    is_guess: bool = False
    """Whether the data has yet to be scanned, so that it is known only which settings it will choose."""

    @classmethod
    def made_for(cls, recipe: Recipe, subject: Subject, own: Own) -> tuple[Recipe, Self]:
        """Return the recipe as the preset fills it in, and what it did."""
        if not recipe.is_left_to_tuned:
            return recipe, cls()
        known = subject if subject.shape else replace(subject, shape=_guess_shape(subject))
        filling = known.fill(recipe, own)
        bare = Recipe().changed({key: recipe[key] for key in ("training.preset", "model.source")})
        replaced = tuple(filter(recipe.is_set, known.fill(bare, own).keys))
        return filling.recipe, cls(chosen=filling.keys, replaced=replaced, is_guess=subject.shape is None)

    def is_pending(self, key: str) -> bool:
        """Say whether the preset will choose this setting, and cannot yet."""
        return self.is_guess and key in self.chosen


def _guess_shape(subject: Subject) -> Shape:
    """Return a shape by which the preset fills in the same settings as it will later, though with other values."""
    outline = subject.outline
    kind, rows, sample = (outline.kind, outline.rows, outline.input_shape) if outline else ("table", 1000, (10,))
    return Shape(kind=kind, rows=rows, validation_rows=1, input_shape=sample, task=next(iter(TASKS)), outputs=2)
