"""The jobs that read the form's data and its model file, and describe what would train."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import TYPE_CHECKING

from trainreel.engine.data.description import DataDescription
from trainreel.engine.data.findings import Finding, Question
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.data.prepare.preview import ArrayPreview, array_previews
from trainreel.engine.data.prepare.series.lines import SeriesLines
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Source
from trainreel.engine.errors import InputError, listing, shape_text
from trainreel.engine.experiment.records import ModelDescription
from trainreel.engine.models.declarations import Declared, declared_in
from trainreel.engine.runs.tuning import Subject, open_filled, shape_of
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.tuned.filling import Filling, Own
from trainreel.gui.worker.job import JobContext

if TYPE_CHECKING:
    from trainreel.engine.data.prepare.columns import ColumnChoice


@dataclass(frozen=True, eq=False, kw_only=True)  # it holds arrays, so it is compared by identity
class Preview:
    """What a run with the form's settings would train on."""

    data: DataDescription | None = None
    model: ModelDescription | None = None
    streamed: bool = False
    subject: Subject = field(default_factory=Subject)
    """What the preset goes by."""
    outline: str = ""
    """What the metadata says of streamed data that has not been scanned yet."""
    choice: "ColumnChoice | None" = None
    """The inputs and the target of such data."""
    problem: str = ""
    question: Finding | None = None
    """The problem as a choice, if one of a few settings would solve it."""
    contents: tuple[ArrayPreview, ...] = ()
    source: Source | None = None
    prepared: PreparedData | None = None
    """This and `source` are for the jobs that look closer at the rows, and only those may read them."""
    series: SeriesLines | None = None
    serial: int = field(default_factory=count(1).__next__, init=False)
    """Tells previews apart, for a view that must not keep the last one's rows in memory."""

    def roles(self, recipe: Recipe) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the inputs and the target as they were found or, where that failed, as the recipe asks for them."""
        roles = self.data.preprocessing if self.data else self.choice or recipe.data
        return roles.inputs or (), roles.target or ()

    @property
    def is_text(self) -> bool:
        return self.prepared is not None and self.source is None


def declarations(recipe: Recipe, context: JobContext) -> Declared:
    """Return what the model file and any objects from Python declare. No code of the user's is run."""
    from trainreel.engine.models.code import gather_code

    handed = context.job.file.handed
    in_file = declared_in(gather_code(str(recipe.model.source))) if recipe.model.is_code else Declared()
    return handed.declared(recipe).over(in_file) if handed else in_file


def preview(recipe: Recipe, context: JobContext) -> Preview:
    """Open and scan the recipe's data. If it cannot be trained on, the preview says why and lists what it holds."""
    context.on_progress("Opening the data", 0)
    from trainreel.engine.data.readers import read_source

    handed = context.job.file.handed
    has_own_model = handed is not None and handed.for_new(recipe).model is not None
    try:
        opened, filling = open_filled(Filling(recipe, Own(model=has_own_model)))
        subject = Subject(outline=filling.outline, has_own_model=has_own_model)
        listed = array_previews(opened.source) if opened.source else ()
        found = Preview(subject=subject, streamed=opened.streamed, contents=listed, source=opened.source)
        if opened.roles is not None and opened.streamed and opened.recalled() is None:
            train = opened.roles.concats["train"]
            names = f"{listing(train.inputs)} ({shape_text(train.sample_shape)}) and {listing(train.target)}"
            outline = f"{train.rows:,} rows of {names}"
            return replace(found, outline=outline, choice=opened.roles.choice)
        data = context.cache.prepare(opened, context.on_progress)
    except InputError as error:
        with suppress(InputError):  # what the file holds is the help in choosing other inputs
            source = read_source(str(recipe.data.path), Reading.of(recipe))
            question = error.finding if isinstance(error, Question) else None
            return Preview(problem=str(error), question=question, contents=array_previews(source), source=source)
        raise
    shape = shape_of(data.description)
    subject = replace(subject, shape=shape)
    found = replace(found, data=data.description, subject=subject, prepared=data, series=SeriesLines.of(data))
    if has_own_model or recipe.model.source is not None:  # building it would run code, or download weights
        return found
    context.on_progress("Loading PyTorch", 0)
    from trainreel.engine.runs.assembly import describe_built_in

    try:
        return replace(found, model=describe_built_in(filling.after_scan(shape).recipe, data.description.preprocessing))
    except InputError as error:
        return replace(found, problem=str(error))
