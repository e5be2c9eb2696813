"""The commands that score a trained run, and say how its outputs become answers: `evaluate` and `calibrate`."""

from typing import Annotated

import typer

from trainreel.cli.arguments import Experiment, Json, RunId, Settings, Split, Trust, Weights, changes, run_meant
from trainreel.cli.loading import importing_torch


def evaluate(
    path: Experiment,
    data: Annotated[
        str | None, typer.Argument(metavar="[DATA]", help="A file or folder like the training data, with the target.")
    ] = None,
    *,
    split: Annotated[
        Split | None,
        typer.Option(help="The rows to score. By default they are the test rows, or else the validation rows."),
    ] = None,
    importance: Annotated[
        bool,
        typer.Option(
            "--importance",
            help="Also rank the columns by importance or, for images and signals, map the parts that count.",
        ),
    ] = False,
    weights: Weights = None,
    settings: Settings = None,
    run: RunId = None,
    trust_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Score a run on new data, or on one of its splits.

    The scores follow the run's calibration. --set says how to read the data.
    """
    with importing_torch():
        from trainreel.cli.training import terminal_builder
    from trainreel.cli.printing import print_facts
    from trainreel.engine.analysis import evaluating
    from trainreel.engine.experiment.reel import Reel

    run = run_meant(path, run)
    with terminal_builder(trust_code) as builder:
        done = evaluating.evaluate(
            builder,
            Reel(path),
            run,
            split=split,
            which=weights,
            location=data,
            changes=changes(settings),
            importance=importance,
        )
    print_facts(done.as_json(), done.heading(), done.facts(), as_json)


def calibrate(
    path: Experiment,
    *,
    positive: Annotated[
        str | None, typer.Option(metavar="CLASS", help="Which of two classes is the positive one.")
    ] = None,
    sensitivity: Annotated[
        str | None,
        typer.Option(metavar="S", help="Choose the threshold that finds this share of the positives, such as 0.9."),
    ] = None,
    threshold: Annotated[
        str | None,
        typer.Option(metavar="T", help="Answer with the positive class when its probability is at least this."),
    ] = None,
    probabilities: Annotated[
        bool | None,
        typer.Option(
            "--probabilities/--no-probabilities",
            help="Rescale the probabilities, so that they come true as often as they say.",
        ),
    ] = None,
    coverage: Annotated[
        str | None,
        typer.Option(
            metavar="C", help="Give each predicted number an interval that covers this share of the rows, such as 0.9."
        ),
    ] = None,
    remove: Annotated[
        bool, typer.Option("--remove", help="Remove the calibration, and go back to the model's own answers.")
    ] = False,
    weights: Weights = None,
    run: RunId = None,
    trust_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Set a threshold, or calibrate probabilities or intervals.

    The calibration is fitted on the validation or out-of-fold rows, and is stored with the run. Predictions, scores
    and runnable exports then follow it.

    An option that you leave out stays as you gave it last time. With no options at all, the probabilities are
    calibrated, or predicted numbers get 90% intervals.
    """
    given = dict(locals())
    with importing_torch():
        from trainreel.cli.training import terminal_builder
    from trainreel.cli.printing import print_result
    from trainreel.engine.analysis import calibrating_runs
    from trainreel.engine.experiment.reel import Reel

    run = run_meant(path, run)
    with terminal_builder(trust_code) as builder:
        done = calibrating_runs.calibrate(builder, Reel(path), run, given)
    print_result(done.as_json(), done.verdict(), as_json)
