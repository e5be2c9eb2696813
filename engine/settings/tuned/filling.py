"""Filling in a recipe by the tuned preset's rules, around what the user has set."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

from trainreel.engine.errors import listing
from trainreel.engine.settings.labels import choice_title
from trainreel.engine.settings.recipe import LIMIT_KEYS, LOADER_KEYS, Recipe
from trainreel.engine.settings.schedules import Plateau
from trainreel.engine.settings.tuned import forecasts, general, images, signals, tables
from trainreel.engine.settings.tuned.pacing import display_period, planned_steps, rate_schedules
from trainreel.engine.settings.tuned.shape import Choices, DataKind, Outline, Shape
from trainreel.engine.settings.values import spell

CHOSE = "the tuned preset chose"
"""The words by which a note that only lists the choices is known."""


class Rules(Protocol):
    """A module of rules. Its functions are called in this order, each with the recipe as filled in so far.

    They need not look at what the user has set: those choices are dropped, with any that would not go with them.
    """

    WARM_UP: float
    """The share of the run in which the learning rate rises."""

    def reading(self, outline: Outline, recipe: Recipe) -> Choices:
        """Choose the settings that the scan needs, such as the scaling and the validation share."""

    def network(self, shape: Shape, recipe: Recipe) -> Choices:
        """Choose `model.kind`, and what holds only for that network."""

    def stepping(self, shape: Shape, recipe: Recipe) -> Choices:
        """Choose `optimizer.kind` with its numbers, the batch size, and whatever else shapes a step."""

    def length(self, shape: Shape, recipe: Recipe) -> Choices:
        """Choose `stop.max_epochs`, and the periods and limits that go with it."""


RULES: dict[DataKind, Rules] = {
    "table": tables,
    "images": images,
    "signals": signals,
    "series": forecasts,
    "other": general,
}
_TITLES: dict[DataKind, str] = {"table": "a table", "images": "images", "signals": "signals", "series": "a forecast"}


@dataclass(frozen=True, kw_only=True)
class Own:
    """What the user's code brings to a run, which the preset leaves alone."""

    model: bool = False
    """A model, or a loss or a step, any of which the built-in networks' rules know nothing of."""
    optimizer: bool = False
    loader: bool = False


@dataclass(frozen=True)
class Filling:
    """A recipe as far as its preset has filled it in. The classic preset fills in nothing here."""

    recipe: Recipe
    own: Own = Own()
    keys: tuple[str, ...] = ()
    """The settings that were filled in, and `schedules` if those were."""
    outline: Outline | None = None
    """What `before_scan` knew of the data."""

    def before_scan(self, outline: Outline) -> Self:
        """Fill in what has to be known before the rows are read."""
        recipe = self.recipe
        if not recipe.is_left_to_tuned:
            return self
        if signals.axes_of_one_channel(outline, recipe):
            outline = replace(outline, kind="signals", input_shape=(1, max(outline.stored_shape)))
        choices = self._rules(outline.kind).reading(outline, recipe)
        if choices.get("data.validation_fraction") == 0 and needs_validation(recipe):
            del choices["data.validation_fraction"]
        return replace(self.having(choices), outline=outline)

    def after_scan(self, shape: Shape) -> Self:
        """Fill in the network, the optimizer, the length and the schedule, once the data has been scanned."""
        if not self.recipe.is_left_to_tuned:
            return self
        rules = self._rules_for(shape)
        filling = self.having(rules.network(shape, self.recipe))
        filling = filling._with_stepping(rules.stepping(shape, filling.recipe))
        filling = filling._with_length(rules, shape)
        if not self._has_own_optimizer and (schedules := rate_schedules(shape, filling.recipe, rules.WARM_UP)):
            filling = filling.having({"schedules": schedules})
        steps = planned_steps(shape, filling.recipe)
        return filling if steps is None else filling.having({"training.display_period": display_period(steps)})

    def having(self, choices: Choices) -> Self:
        """Fill in those of these settings that are still open."""
        wanted = {key: value for key, value in choices.items() if not self.recipe.is_set(key)}
        return replace(self, recipe=self.recipe.changed(wanted), keys=(*self.keys, *wanted))

    def note(self, shape: Shape) -> str:
        """Return the line of a run's log that says what was filled in, or "" for the classic preset."""
        recipe = self.recipe
        if recipe.training.preset == "classic":
            return ""
        if not self.keys:
            return "The tuned preset had nothing to choose, since the recipe settles everything."
        chosen = listing(map(self._in_words, self.keys), most=len(self.keys))
        if self._rules_for(shape) is not general:
            return f"For {_TITLES[shape.kind]} with {shape.rows:,} training rows, {CHOSE} {chosen}."
        subject = "this network" if shape.kind != "other" else "this kind of data"
        if self.own.model or recipe.method.full_batch:
            subject = "your own code" if self.own.model else recipe.method.title
        return f"The tuned preset has no rules for {subject}, so it went by general ones, and chose {chosen}."

    @property
    def _has_own_optimizer(self) -> bool:
        return self.recipe.method.is_users or (self.own.optimizer and self.recipe.optimizer.kind is None)

    def _rules(self, kind: DataKind) -> Rules:
        """Return the rules for this kind of data, or the general ones for a user's model or a full-batch method.

        Such a method takes no dropout, batch norm or augmentation, which the special rules count on.
        """
        is_unknown = self.own.model or self.recipe.model.is_code or self.recipe.method.full_batch
        return general if is_unknown else RULES[kind]

    def _rules_for(self, shape: Shape) -> Rules:
        """Return the rules for this data, or the general ones if the user has named another network than theirs."""
        rules, kind = self._rules(shape.kind), self.recipe.model.kind
        is_other_network = kind != rules.network(shape, self.recipe).get("model.kind", kind)
        return general if is_other_network and self.recipe.is_set("model.kind") else rules

    def _with_stepping(self, choices: Choices) -> Self:
        is_other_optimizer = self.recipe.optimizer.kind not in (None, choices["optimizer.kind"])
        if is_other_optimizer or self._has_own_optimizer:
            choices = {key: value for key, value in choices.items() if not key.startswith("optimizer.")}
        if self.own.loader:
            choices = {key: value for key, value in choices.items() if key not in LOADER_KEYS}
        return self.having(choices)

    def _with_length(self, rules: Rules, shape: Shape) -> Self:
        # Turning the steps or the seconds off says nothing of the length, unlike turning the epochs off.
        recipe = self.recipe.without(
            [key for key in ("stop.max_steps", "stop.max_seconds") if self.recipe[key] == "off"]
        )
        choices = rules.length(shape, recipe)
        if any(map(recipe.is_set, LIMIT_KEYS)):
            choices = {key: value for key, value in choices.items() if key not in (*LIMIT_KEYS, "stop.patience")}
        if recipe.is_set("stop.direction"):  # which is meant for the loss, unless the metric is set too
            choices.pop("stop.monitor", None)
        has_no_end = planned_steps(shape, recipe.changed(choices)) is None
        if needs_validation(recipe) or has_no_end:  # the last weights are good only where a cycle ends
            choices.pop("stop.restore_best", None)
        if not shape.validation_rows:
            choices.pop("stop.patience", None)
        return self.having(choices)

    def _in_words(self, key: str) -> str:
        if key == "schedules":
            return f"a schedule ({', '.join(schedule.kind for schedule in self.recipe.schedules)})"
        setting = self.recipe.settings[key]
        return f"{setting.label.lower()} {_value_in_words(self.recipe[key])}"


def _value_in_words(value: object) -> str:
    """Return a value for a sentence that has commas of its own, so a list of several items goes in parentheses."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        items = ", ".join(map(spell, value))
        return f"({items})" if len(value) > 1 else items or "none"
    return choice_title(value) if isinstance(value, str) else spell(value)


def needs_validation(recipe: Recipe) -> bool:
    """Say whether the user has set something that cannot work without validation rows."""
    has_plateau = any(isinstance(schedule, Plateau) for schedule in recipe.schedules)
    return has_plateau or recipe.stop.patience != "off" or recipe.is_set("stop.monitor")
