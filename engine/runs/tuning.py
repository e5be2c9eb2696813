"""Telling the tuned preset what the data is like, before its scan and after. This loads no torch."""

from trainreel.engine.data.description import DataDescription
from trainreel.engine.data.prepare.layout import find_layout
from trainreel.engine.data.prepare.opening import OpenedData, open_data
from trainreel.engine.data.source import Source
from trainreel.engine.settings.tuned.filling import Filling
from trainreel.engine.settings.tuned.shape import DataKind, Outline, Shape

_KINDS_BY_AXES: dict[int, DataKind] = {1: "table", 3: "images"}


def open_filled(filling: Filling, given: Source | None = None, *, verbatim: bool = False) -> tuple[OpenedData, Filling]:
    """Open a new run's data as its preset would read it, and return it with the recipe as filled in for that."""
    opened = open_data(filling.recipe, given, verbatim=verbatim)
    if opened.roles is None or verbatim or not filling.recipe.is_left_to_tuned:
        return opened, filling
    train = opened.roles.concats["train"]
    layout = find_layout(train.sample_shape, opened.settings)
    shape = tuple(layout.stored_shape[axis] for axis in layout.transpose)
    kind = _KINDS_BY_AXES.get(len(shape), "other")
    is_table = opened.roles.source.is_table
    filled = filling.before_scan(Outline(kind=kind, rows=train.rows, input_shape=shape, has_named_columns=is_table))
    return (opened if filled.recipe == filling.recipe else open_data(filled.recipe, given)), filled


def shape_of(data: DataDescription) -> Shape:
    """Return what the preset's rules may know of scanned data."""
    found = data.preprocessing
    gives_images = found.target_layout is not None and found.target_layout.is_image
    has_rules = found.traits.target in ("classes", "numbers", "labels") and not gives_images
    return Shape(
        kind=_KINDS_BY_AXES.get(len(found.input_shape), "other") if has_rules else "other",
        rows=data.training_samples,
        validation_rows=data.rows.get("validation", 0),
        input_shape=found.input_shape,
        has_named_columns=found.is_table,
        categories=tuple(map(len, found.categories.values())),
        task=found.task,
        outputs=found.outputs,
    )
