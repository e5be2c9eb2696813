"""The jobs that read the form's data and its model file, and describe what would train."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from trainreel.engine.data.description import DataDescription
from trainreel.engine.data.findings import Finding, Question
from trainreel.engine.data.prepare.preview import ArrayPreview, Thumbnail, array_previews, thumbnails
from trainreel.engine.data.prepare.series.lines import SeriesLines
from trainreel.engine.data.reading import Reading
from trainreel.engine.errors import InputError, listing, shape_text
from trainreel.engine.experiment.records import ModelDescription
from trainreel.engine.models.declarations import Declared, declared_in
from trainreel.engine.runs.tuning import Subject, open_filled, shape_of
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.tuned.filling import Filling, Own
from trainreel.gui.worker.job import JobContext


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
    problem: str = ""
    question: Finding | None = None
    """The problem as a choice, if one of a few settings would solve it."""
    contents: tuple[ArrayPreview, ...] = ()
    thumbnails: tuple[Thumbnail, ...] = ()
    series: SeriesLines | None = None


def declarations(recipe: Recipe, context: JobContext) -> Declared:
    """Return what the model file and any objects from Python declare. No code of the user's is run."""
    from trainreel.engine.models.code import gather_code

    handed = context.job.file.handed
    in_file = declared_in(gather_code(str(recipe.model.source))) if recipe.model.is_code else Declared()
    return handed.declared(recipe).over(in_file) if handed else in_file


def preview(recipe: Recipe, context: JobContext) -> Preview:
    context.on_progress("Opening the data", 0)
    from trainreel.engine.data.readers import read_source

    handed = context.job.file.handed
    has_own_model = handed is not None and handed.for_new(recipe).model is not None
    try:
        opened, filling = open_filled(Filling(recipe, Own(model=has_own_model)))
        subject = Subject(outline=filling.outline, has_own_model=has_own_model)
        listed = array_previews(opened.source, read_rows=not opened.streamed) if opened.source else ()
        if opened.roles is not None and opened.streamed and opened.recalled() is None:
            train = opened.roles.concats["train"]
            names = f"{listing(train.inputs)} ({shape_text(train.sample_shape)}) and {listing(train.target)}"
            return Preview(streamed=True, subject=subject, outline=f"{train.rows:,} rows of {names}", contents=listed)
        data = context.cache.prepare(opened, context.on_progress)
    except InputError as error:
        with suppress(InputError):  # what the file holds is the help in choosing other inputs
            source = read_source(str(recipe.data.path), Reading.of(recipe))
            contents = array_previews(source, read_rows=source.is_table)
            question = error.finding if isinstance(error, Question) else None
            return Preview(problem=str(error), question=question, contents=contents)
        raise
    shape = shape_of(data.description)
    found = Preview(
        data=data.description,
        subject=replace(subject, shape=shape),
        streamed=opened.streamed,
        contents=listed,
        thumbnails=thumbnails(data),
        series=SeriesLines.of(data),
    )
    if has_own_model or recipe.model.source is not None:  # building it would run code, or download weights
        return found
    context.on_progress("Loading PyTorch", 0)
    from trainreel.engine.runs.assembly import describe_built_in

    try:
        return replace(found, model=describe_built_in(filling.after_scan(shape).recipe, data.description.preprocessing))
    except InputError as error:
        return replace(found, problem=str(error))
