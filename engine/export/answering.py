"""Running a stored run's model on unprepared rows, for predictions and for the checks of exports."""

import numpy as np
import torch
from torch import Tensor, nn

from trainreel.engine.arrays import Values
from trainreel.engine.data.prepare.scaling import input_preparer
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.calibration import Calibration, positive_shares
from trainreel.engine.experiment.records import Run
from trainreel.engine.export.exportable import float_type
from trainreel.engine.models.code import user_errors
from trainreel.engine.tasks.base import Task, make_task
from trainreel.engine.tasks.mean_changes import mean_changes

_EXAMINED_ROWS = 4


def stored_task(run: Run) -> Task:
    """Return a stored run's task. It has still to `examine_stored` the model."""
    task = make_task(run.header.data, run.header.planned_recipe)
    validations = [each.values for each in run.measurements if each.source == "validation"]
    task.recall_metrics(set().union(*run.outcome.scores.values(), *validations[-1:]))
    return task


def examine_stored(model: nn.Module, task: Task, stored: Values) -> None:
    """Have the task find out what the model gives. The model must be a copy, since its weights are unfrozen."""
    for parameter in model.parameters():  # a frozen model records no operations
        parameter.requires_grad_(parameter.is_floating_point())
    with user_errors("The model failed"):
        task.examine_stored(model, prepared(model, task, stored[:_EXAMINED_ROWS]))


@torch.no_grad()
def predict_rows(model: nn.Module, task: Task, stored: Values) -> Values:
    """Return the model's answers for rows as they are stored, before any preprocessing."""
    with user_errors("The model failed"):
        answers = task.predict(model, prepared(model, task, stored), torch.float64)
    if not isinstance(answers, Tensor):
        raise InputError(
            f"The model gives a {type(answers).__name__}, which does not make a table of predictions. "
            "Export it as .onnx or .pt2, and run that."
        )
    return answers.double().numpy()


def changes_for(model: nn.Module, task: Task, stored: Values, calibration: Calibration) -> Values | None:
    """Return the `mean_changes` of stored windows, if the calibration's intervals follow them."""
    if not calibration.floors:
        return None
    return mean_changes(prepared(model, task, stored).double(), task.preprocessing).numpy()


def answer_table(
    task: Task, predicted: Values, calibration: Calibration, changes: Values | None
) -> list[tuple[str, Values]]:
    """Return the heading and the values of each column of predictions, from `predict_rows`, as calibrated."""
    predicted = calibration.probabilities(predicted)
    table = task.prediction_table(predicted)
    if calibration.threshold is not None:
        heading, likelier = table[0]
        decided = np.array(task.labels, object)[calibration.decisions(predicted)]
        table[0] = heading, np.where(np.isnan(predicted).any(1), likelier, decided)
    if not calibration.margins:
        return table
    lower, upper = (task.prediction_table(values) for values in calibration.bounds(predicted, changes))
    return table + [
        (heading.replace("prediction", end, 1), values)
        for pair in zip(lower, upper, strict=True)
        for end, (heading, values) in zip(("lower", "upper"), pair, strict=True)
    ]


def doubts_of(task: Task, predicted: Values, calibration: Calibration) -> Values | None:
    """Return a number for each row that is higher the less sure its answer is, or None if the model cannot say."""
    predicted = calibration.probabilities(predicted)
    if calibration.threshold is None or calibration.positive is None:
        return task.doubts(predicted)
    return -np.abs(positive_shares(predicted, calibration.positive) - calibration.threshold)


def prepared(model: nn.Module, task: Task, stored: Values) -> Tensor:
    """Return stored rows as the model reads them."""
    inputs = torch.from_numpy(input_preparer(task.preprocessing, stored.dtype)(stored))
    return inputs.to(float_type(model)) if inputs.is_floating_point() else inputs
