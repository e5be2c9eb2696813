"""A run's calibration inside a file that runs by itself, and the check that the file applies it as the app does."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from trainreel.engine.arrays import Values
from trainreel.engine.experiment.calibration import LEAST_PROBABILITY, Calibration, positive_shares
from trainreel.engine.export.precision import errors_by_row
from trainreel.engine.monitoring.wording import threshold_text
from trainreel.engine.tasks.base import Task


def calibrated_outputs(answers: Tensor, calibration: Calibration, changes: Tensor | None) -> dict[str, Tensor]:
    """Return a file's outputs by name, from the model's answers. `answer_table` does the same for the app.

    If the calibration has floors, it takes the windows' `mean_changes`.
    """
    if calibration.request.probabilities:
        raised = answers.new_tensor([0.0] * (answers.shape[1] - 1) + [calibration.intercept])
        answers = (calibration.slope * answers.clamp(min=LEAST_PROBABILITY).log() + raised).softmax(1)
    outputs = {"output": answers}
    if (threshold := calibration.threshold) is not None and (positive := calibration.positive) is not None:
        # As odds, which float32 can hold where a probability near 1 has run out of digits.
        weighed = answers * answers.new_tensor([1 - threshold if code == positive else threshold for code in (0, 1)])
        is_positive = weighed[:, positive] >= weighed[:, 1 - positive]
        outputs["decision"] = (is_positive if positive else ~is_positive).long()
    if calibration.margins:
        margins = answers.new_tensor(calibration.margins).reshape(answers.shape[1:])
        if changes is not None:
            margins = margins * (changes.to(answers.dtype) + answers.new_tensor(calibration.floors))[:, None]
        outputs |= {"lower": answers - margins, "upper": answers + margins}
    return outputs


def further_difference(
    task: Task, calibration: Calibration, answers: Values, changes: Values | None, got: Sequence[Values]
) -> float:
    """Return how far a file's outputs after the first are from the app's, whose calibrated answers these are.

    Another decision counts for as much as its probability is from the threshold, since rounding decides a tie.
    """
    if calibration.threshold is not None and calibration.positive is not None:
        distances = np.abs(positive_shares(answers, calibration.positive) - calibration.threshold)
        return float(np.nanmax(distances[got[0] != calibration.decisions(answers)], initial=0))
    bounds = calibration.bounds(answers, changes) if calibration.margins else ()
    return max((float(errors_by_row(task, *pair).max()) for pair in zip(got, bounds, strict=True)), default=0)


def output_comments(calibration: Calibration, classes: Sequence[str]) -> list[str]:
    """Say what a file's outputs after the first hold."""
    if calibration.threshold is not None and (positive := calibration.positive) is not None:
        rule = f"where its probability is {threshold_text(calibration.threshold)} or more"
        return [
            f"decision: {positive} for {classes[positive]!r}, {rule}; else {1 - positive} for {classes[1 - positive]!r}"
        ]
    coverage = calibration.request.coverage
    return [f"lower, upper: the ends of the {100 * coverage:g}% prediction interval"] if coverage else []
