"""Telling the tuned preset what the data is like, before its scan and after. This loads no torch."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from trainreel.engine.data.description import DataDescription
from trainreel.engine.data.prepare.layout import as_stored, find_layout
from trainreel.engine.data.source import Source
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.tuned.filling import Filling, Own
from trainreel.engine.settings.tuned.shape import DataKind, Outline, Shape

if TYPE_CHECKING:
    from trainreel.engine.data.prepare.opening import OpenedData

_KINDS_BY_AXES: dict[int, DataKind] = {1: "table", 2: "signals", 3: "images"}


@dataclass(frozen=True, kw_only=True)
class Subject:
    """The facts that the preset chooses settings from, so that a form can fill in a recipe without reading the data."""

    outline: Outline | None = None
    shape: Shape | None = None
    has_own_model: bool = False
    """Whether a model, a loss or a step is handed in from Python."""

    @classmethod
    def of(cls, data: DataDescription, *, has_own_model: bool = False) -> Self:
        """Return the subject of data that has been scanned. Its outline is then only an estimate."""
        shape = shape_of(data)
        kind, rows = _kind_of(shape.input_shape, forecasts=shape.horizon > 0), shape.rows + shape.validation_rows
        named, stored = shape.has_named_columns, data.preprocessing.raw_shape
        outline = Outline(
            kind=kind, rows=rows, input_shape=shape.input_shape, has_named_columns=named, stored_shape=stored
        )
        has_rows = data.preprocessing.traits.target != "tokens"
        return cls(outline=outline if has_rows else None, shape=shape, has_own_model=has_own_model)

    @property
    def task(self) -> str | None:
        return self.shape.task if self.shape else None

    def fill(self, recipe: Recipe, own: Own) -> Filling:
        filling = Filling(recipe, replace(own, model=self.has_own_model))
        filling = filling.before_scan(self.outline) if self.outline else filling
        return filling.after_scan(self.shape) if self.shape else filling


def open_filled(
    filling: Filling, given: Source | None = None, *, verbatim: bool = False
) -> tuple["OpenedData", Filling]:
    """Open a new run's data as its preset would read it, and return it with the recipe as filled in for that."""
    from trainreel.engine.data.prepare.opening import open_data  # whose readers the window need not wait for

    opened = open_data(filling.recipe, given, verbatim=verbatim)
    if verbatim or not filling.recipe.is_left_to_tuned or (outline := _outline_of(opened)) is None:
        return opened, filling
    filled = filling.before_scan(outline)
    return (opened if filled.recipe == filling.recipe else open_data(filled.recipe, given)), filled


def _outline_of(opened: "OpenedData") -> Outline | None:
    """Return what the preset's rules may know of data that has only been opened. Of a text, that is nothing."""
    if opened.roles is None:
        return None
    train = opened.roles.concats["train"]
    is_arranged = opened.roles.source.recording is not None
    layout = as_stored(train.sample_shape) if is_arranged else find_layout(train.sample_shape, opened.settings)
    shape = tuple(layout.stored_shape[axis] for axis in layout.transpose)
    if opened.series is not None:  # whose history may be yet to be suggested
        shape = (*shape, opened.settings.history or 1)
    kind = _kind_of(shape, forecasts=opened.series is not None and opened.series.forecasts)
    is_table = opened.roles.source.is_table
    return Outline(
        kind=kind, rows=train.rows, input_shape=shape, has_named_columns=is_table, stored_shape=train.sample_shape
    )


def _kind_of(input_shape: tuple[int, ...], *, forecasts: bool) -> DataKind:
    return "series" if forecasts else _KINDS_BY_AXES.get(len(input_shape), "other")


def shape_of(data: DataDescription) -> Shape:
    """Return what the preset's rules may know of scanned data."""
    found = data.preprocessing
    gives_images = found.target_layout is not None and found.target_layout.is_image
    has_rules = found.traits.target in ("classes", "numbers", "labels") and not gives_images
    horizon = found.windows.horizon if found.windows else 0
    return Shape(
        kind=_kind_of(found.input_shape, forecasts=horizon > 0) if has_rules else "other",
        rows=data.training_samples,
        validation_rows=data.rows.get("validation", 0),
        input_shape=found.input_shape,
        has_named_columns=found.is_table,
        categories=tuple(map(len, found.categories.values())),
        task=found.task,
        outputs=found.outputs,
        has_windows=found.windows is not None,
        horizon=horizon,
    )
