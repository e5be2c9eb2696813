"""Predictions to look at: all the rows at once, with their scores if they have the target."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from trainreel.engine.analysis.calibrating import calibrated
from trainreel.engine.analysis.evaluating import OUT_OF_FOLD, chosen_split
from trainreel.engine.analysis.examining import Which
from trainreel.engine.analysis.inspector import RunInspector
from trainreel.engine.analysis.new_scores import inspector_of_new_data
from trainreel.engine.analysis.remarks import answers_text
from trainreel.engine.analysis.results import Results
from trainreel.engine.arrays import Values
from trainreel.engine.data.prepare.input_form import input_form
from trainreel.engine.data.prepare.new_data import new_reading
from trainreel.engine.data.prepare.new_targets import NoTarget, rows_to_score
from trainreel.engine.data.prepare.typed_case import typed_case
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.destination import refuse_replacing_inputs
from trainreel.engine.export.outlook import Outlook
from trainreel.engine.export.predict import Predictor
from trainreel.engine.export.predictions import Predictions, joined, refuse_other_suffix, write_predictions
from trainreel.engine.export.row_sources import NewRows
from trainreel.engine.export.sheet_columns import SheetColumn, answer_column, number_column, own_column
from trainreel.engine.export.window_rows import RowsAhead, WindowRows
from trainreel.engine.monitoring.folds import finished_folds
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.settings.labels import in_labels
from trainreel.engine.settings.sections import READING_KEYS
from trainreel.engine.tasks.answers import Answers

MOST_ANSWERS = 50_000_000
"""The values that a sheet may hold, at eight bytes each. A file of predictions has no limit."""
_MOST_SHOWN = 100
"""The most columns of answers to show. An answer that is an image has thousands."""
_PROBABILITY = "probability_"


@dataclass(frozen=True, kw_only=True, eq=False)
class Sheet:
    """Predictions as the window shows them. A row is known by its place among them."""

    predictions: Predictions
    columns: list[SheetColumn]
    weights: Which
    step: int
    location: str | None
    """Where the new data is, or None if the rows are a split's or a typed case."""
    results: Results | None
    """The scores, if the rows have the target."""
    follows: str
    """How the model's outputs became the answers."""
    warnings: tuple[str, ...]
    has_pictures: bool
    outlook: Outlook | None
    """The forecast to draw, if the rows lie past the end of the data."""

    @property
    def rows(self) -> int:
        return len(self.predictions.rows)

    def least_sure_first(self) -> Values:
        """Return the places in order of falling doubt. An answer that is not a number is the least sure."""
        return np.argsort(-np.nan_to_num(self.predictions.doubts, nan=np.inf), kind="stable")

    def save(self, order: Values, out: Path, reel: Reel, on_progress: ProgressCallback) -> None:
        """Write the rows in this order, with their flags and their own columns."""
        refuse_other_suffix(out)
        refuse_replacing_inputs(out, reel, new_data=self.location)
        source, pieces = self.predictions.source, self.predictions.in_pieces(order, on_progress)
        write_predictions(pieces, out, keep_columns=source.table is not None, flag_outside=source.has_ranges)


def sheet_of_new_data(predictor: Predictor, location: str, changes: Mapping[str, Any]) -> Sheet:
    """Predict new data, and score it if it has the target. A target that cannot be read costs only the scores.

    A forecast is of rows that are still to come, and so has none.
    """
    new, trained, builder = predictor.read(location, changes), predictor.run.header.data, predictor.builder
    labelled, found, warnings = None, None, []
    try:
        labelled = None if trained.preprocessing.horizon else rows_to_score(new, trained, builder.on_progress)
    except InputError as error:
        warnings = [] if isinstance(error, NoTarget) else [_unscored(error)]
    rows = predictor.rows_in(new, labelled.splits["test"].concat if labelled else None)
    predictions = _gathered(predictor.of_rows(rows))
    if labelled is not None:
        try:
            inspector, findings = inspector_of_new_data(builder, predictor.reel, predictor.run, labelled)
            found = inspector.results("test", predictor.weights.which)
            warnings = [each.in_window() for each in findings]
        except InputError as error:
            warnings = [_unscored(error)]
    return _sheet(predictor, predictions, warnings, found, location)


def sheet_of_own_data(predictor: Predictor) -> Sheet:
    """Predict from the run's own file as it is now, which is read as it was in training."""
    recipe = predictor.run.header.recipe
    return sheet_of_new_data(predictor, str(recipe.data.path), {key: recipe[key] for key in READING_KEYS})


def sheet_of_split(predictor: Predictor, split: str) -> Sheet:
    """Predict and score one of the run's splits, or its out-of-fold rows."""
    predictions, run = _gathered(predictor.of_split(split)), predictor.run
    inspector = RunInspector(predictor.builder, predictor.reel, run.id)
    try:
        if split == OUT_OF_FOLD:
            found = inspector.pooled_results(fold.id for fold in finished_folds(predictor.reel, predictor.run))
        else:
            found = inspector.results(chosen_split(run, split), predictor.weights.which)
    except InputError as error:
        return _sheet(predictor, predictions, [_unscored(error)])
    flattering = [finding.account for finding in run.header.data.flattering if found.split != "train"]
    return _sheet(predictor, predictions, [*filter(None, [found.caveat]), *flattering], found)


def sheet_of_case(predictor: Predictor, texts: Mapping[str, str]) -> Sheet:
    """Predict the one case that has these texts in its fields."""
    header = predictor.run.header
    case = typed_case(header.data, texts, new_reading(header.recipe, {}))
    return _sheet(predictor, _gathered(predictor.of_rows(NewRows(case, header.data))), ())


def _unscored(error: InputError) -> str:
    return f"These rows are not scored. {in_labels(str(error))}"


def _gathered(pieces: Generator[Predictions, None, None]) -> Predictions:
    gathered = []
    with closing(pieces):
        for piece in pieces:
            if (width := len(piece.answers)) * piece.source.count > MOST_ANSWERS:
                raise InputError(
                    f"{piece.source.count:,} rows of {width:,} answers each are too many to show. "
                    "Use Predict to a file, in the File menu."
                )
            gathered.append(piece)
    return joined(gathered)


def _sheet(
    predictor: Predictor,
    predictions: Predictions,
    warnings: Sequence[str],
    found: Results | None = None,
    location: str | None = None,
) -> Sheet:
    answers, source = _kind_of_answers(predictor), predictions.source
    findings = [each.in_window() for each in predictor.findings]
    if len(predictions.answers) > _MOST_SHOWN + 1:
        findings.append(
            f"Not all of the {len(predictions.answers):,} columns of answers are shown. A saved file has them all."
        )
    return Sheet(
        predictions=predictions,
        columns=_columns(predictions, answers),
        weights=predictor.weights.which,
        step=predictor.weights.step,
        location=location,
        results=found,
        follows=answers_text(answers, predictor.calibration),
        warnings=tuple(dict.fromkeys([*predictor.warnings, *findings, *warnings, *predictor.calibration.warnings])),
        has_pictures=bool(input_form(predictor.task.preprocessing).extent) and not isinstance(source, WindowRows),
        outlook=_outlook(predictor, predictions, source) if isinstance(source, RowsAhead) else None,
    )


def _outlook(predictor: Predictor, predictions: Predictions, source: RowsAhead) -> Outlook:
    history, targets, calibration = source.history, predictor.task.preprocessing.target, predictor.calibration
    grid, count = history.grid, len(history.grid.series)
    predicted = np.column_stack([values for _, values in predictions.answers[: len(targets)]])
    uppers = [values for heading, values in predictions.answers if heading.startswith("upper")]
    return Outlook(
        timing=grid.timing,
        series=tuple(grid.names[number] for number in grid.series),
        targets=targets,
        past_times=grid.times.reshape(count, -1),
        past=history.inputs(0, history.places)[:, : len(targets)].reshape(count, -1, len(targets)),
        times=source.times(predictions.rows).reshape(count, -1),
        predicted=predicted.reshape(count, -1, len(targets)),
        margins=(np.column_stack(uppers) - predicted).reshape(count, -1, len(targets)) if uppers else None,
        coverage=calibration.request.coverage,
    )


def _kind_of_answers(predictor: Predictor) -> Answers:
    """Return the answers for a made-up row. They say which class is the positive one, or what the margins are."""
    task, calibration = predictor.task, predictor.calibration
    if task.output_kind == "raw" or not (task.labels or calibration.margins):
        return Answers()
    predicted = np.zeros((1, len(task.labels) or len(calibration.margins)))
    target = np.zeros((1, 1)) if task.labels else predicted
    return calibrated(task.answers(*task.answer_columns(predicted, target)), calibration)


def _columns(predictions: Predictions, answers: Answers) -> list[SheetColumn]:
    """Return the answers, then the user's own columns, and then each class's probability."""
    source, rows = predictions.source, predictions.rows
    shares = {head: values for head, values in predictions.answers if head.startswith(_PROBABILITY)}
    columns = source.name_columns(rows)
    main = [(head, values) for head, values in predictions.answers if head not in shares]
    columns += [answer_column(_title(head), values, "answer") for head, values in main[:_MOST_SHOWN]]
    if (confusion := answers.confusion) is not None:
        if confusion.positive is None:
            head, values = "probability", reduce(np.maximum, shares.values())
        else:
            head, values = [*shares.items()][confusion.positive]
            shares = {}
        columns.append(answer_column(_title(head), values, "answer", is_share=True))
    columns += [answer_column(_title(head), values, "actual") for head, values in predictions.known[:_MOST_SHOWN]]
    if source.has_ranges:
        columns.append(answer_column("Outside training", predictions.outside, "flag"))
    columns += [own_column(name, array, source.table_rows(rows)) for name, array in source.own_columns.items()]
    columns += [number_column(name, values) for name, values in predictions.inputs]
    details = islice(shares.items(), _MOST_SHOWN)
    return columns + [answer_column(_title(head), values, "detail", is_share=True) for head, values in details]


def _title(heading: str) -> str:
    """Return a file's heading as the window words it: probability_fern as Probability of fern."""
    kind, _, name = heading.partition("_")
    joint = {"probability": " of ", "prediction": " of "}.get(kind, " ")
    return kind.capitalize() + (joint + name if name else "")
