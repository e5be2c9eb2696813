"""The commands that score a trained run, and say how its outputs become answers: `evaluate` and `calibrate`."""

from typing import Annotated, Literal

import typer

from trainreel.cli.arguments import Experiment, Json, RunId, Settings, Trust, Weights, changes, run_meant
from trainreel.cli.loading import importing_torch


def evaluate(
    path: Experiment,
    data: Annotated[
        str | None, typer.Argument(metavar="[DATA]", help="A file or folder like the training data, with the target.")
    ] = None,
    *,
    split: Annotated[
        Literal["train", "validation", "test", "out-of-fold"] | None,
        typer.Option(help="By default the test rows, or else the next that the model did not learn from."),
    ] = None,
    importance: Annotated[
        bool,
        typer.Option("--importance", help="Say why: rank the columns or, for images and signals, map what counts."),
    ] = False,
    weights: Weights = None,
    settings: Settings = None,
    run: RunId = None,
    trust_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Score a run on new data or on one of its splits, following its calibration. --set says how to read the data."""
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
    positive: Annotated[str | None, typer.Option(metavar="CLASS", help="Of two classes, the one to be found.")] = None,
    sensitivity: Annotated[
        str | None, typer.Option(metavar="S", help="Set the threshold to find this share of the positives, as 0.9.")
    ] = None,
    threshold: Annotated[
        str | None, typer.Option(metavar="T", help="Answer with the positive class from this probability up.")
    ] = None,
    probabilities: Annotated[
        bool | None,
        typer.Option(
            "--probabilities/--no-probabilities", help="Make the probabilities come true as often as they say."
        ),
    ] = None,
    coverage: Annotated[
        str | None, typer.Option(metavar="C", help="Give numbers intervals that cover this share of rows, as 0.9.")
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Go back to the model's own answers.")] = False,
    weights: Weights = None,
    run: RunId = None,
    trust_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Store with a run how its outputs become answers. Predictions, scores and runnable exports then follow it.

    It is fitted on the validation or out-of-fold rows. What you leave out stays as it was asked before. With nothing
    asked now or before, probabilities are calibrated, or numbers get 90% intervals.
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
