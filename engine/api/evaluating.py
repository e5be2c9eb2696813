"""The public functions that score a trained run, and say how its outputs become answers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from trainreel.engine.api import Location, Rows
from trainreel.engine.api.arguments import location_of, run_meant
from trainreel.engine.errors import DataChanged, InputError
from trainreel.engine.summaries import CalibrateSummary
from trainreel.engine.training.extension import Extension

if TYPE_CHECKING:
    from torch import nn

    from trainreel.engine.tasks.user_functions import LossFunction, MetricsFunction, StepFunction


def evaluate(
    experiment: Location,
    data: Location | Rows | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    split: Literal["train", "validation", "test", "out-of-fold"] | None = None,
    importance: bool = False,
    weights: Literal["best", "last"] | None = None,
    run: int | None = None,
    validation: Rows | None = None,
    test: Rows | None = None,
    model: nn.Module | None = None,
    loss: LossFunction | None = None,
    metrics: MetricsFunction | None = None,
    test_metrics: MetricsFunction | None = None,
    split_metrics: MetricsFunction | None = None,
    training_step: StepFunction | None = None,
    validation_step: StepFunction | None = None,
    configure_optimizers: Callable[[Any], Any] | None = None,
    collate_fn: Callable[[list[Any]], Any] | None = None,
    knobs: Mapping[str, float] | None = None,
    extensions: Sequence[Extension] = (),
    trust_code: bool = False,
) -> dict[str, Any]:
    """Score a stored run, following its calibration, and return its metrics by name, with `rows`.

    `data` is a file or folder of new data that has the target, and `settings` say how to read it. Without that, a
    split is scored: by default the test rows, or else the next that the model did not learn from. Two classes also get
    `auc`, `average_precision`, `sensitivity`, `specificity` and `threshold`.

    With `importance`, the result also has that by input name, `response_curves` and, for images and signals, `maps`.

    Give again the objects that `train` got. For a split, that includes any `data` that it was handed.
    """
    from trainreel.engine.analysis import evaluating
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.runs.calling import builder_for

    location = location_of(data)
    builder = builder_for(locals() | ({} if location is None else {"data": None}))
    reel, run = Reel(Path(experiment)), run_meant(experiment, run)
    try:
        done = evaluating.evaluate(
            builder, reel, run, split=split, which=weights, location=location, changes=settings, importance=importance
        )
    except DataChanged as error:
        if data is None or location is not None:
            raise
        raise InputError(
            "These are not the rows that the run was trained on. Give those to score one of its splits. To score new "
            "ones, save them as .npz or CSV, and give that file."
        ) from error
    return done.as_json()


def calibrate(
    experiment: Location,
    *,
    positive: str | int | None = None,
    sensitivity: float | None = None,
    threshold: float | None = None,
    probabilities: bool | None = None,
    coverage: float | None = None,
    remove: bool = False,
    weights: Literal["best", "last"] | None = None,
    run: int | None = None,
    data: Rows | None = None,
    validation: Rows | None = None,
    test: Rows | None = None,
    model: nn.Module | None = None,
    loss: LossFunction | None = None,
    metrics: MetricsFunction | None = None,
    test_metrics: MetricsFunction | None = None,
    split_metrics: MetricsFunction | None = None,
    training_step: StepFunction | None = None,
    validation_step: StepFunction | None = None,
    configure_optimizers: Callable[[Any], Any] | None = None,
    collate_fn: Callable[[list[Any]], Any] | None = None,
    knobs: Mapping[str, float] | None = None,
    extensions: Sequence[Extension] = (),
    trust_code: bool = False,
) -> CalibrateSummary:
    """Store with a run how its outputs become answers. `predict`, `evaluate` and runnable exports then follow it.

    Of two classes, `positive` is the answer from the probability `threshold` up, or from the one that finds the share
    `sensitivity` of its rows. `probabilities` calibrates those. `coverage` gives a regression prediction intervals.

    All is fitted on the validation or out-of-fold rows, and what you leave out stays as it was asked before. `remove`
    takes it all away. Give again the objects that `train` got.
    """
    from trainreel.engine.analysis import calibrating_runs
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.runs.calling import builder_for

    given = dict(locals())
    builder, reel = builder_for(given), Reel(Path(experiment))
    return calibrating_runs.calibrate(builder, reel, run_meant(experiment, run), given).as_json()
