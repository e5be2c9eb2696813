"""The commands that write files from a run: `export` and `predict`."""

from pathlib import Path
from typing import Annotated

import typer

from trainreel.cli.arguments import Experiment, Json, RunId, Settings, Split, Trust, Weights, changes, run_meant
from trainreel.cli.loading import importing_torch
from trainreel.cli.streams import printing_to_log
from trainreel.engine.errors import InputError, listing


def export(
    path: Experiment,
    out: Annotated[
        Path,
        typer.Argument(
            metavar="OUT",
            help="The file to write. Its suffix says what it holds: a model (.onnx, .pt2, .safetensors, .pt, .h5), "
            "a recipe (.toml, .json), a report (.html), the fixes to samples (.csv), "
            "or curves for TensorBoard (.tfevents, or a folder).",
        ),
    ],
    *,
    weights: Weights = None,
    run: RunId = None,
    trust_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Export a run's model, recipe, report, fixes or curves.

    A model is loaded back from its file, and its answers are checked against Trainreel's own.
    """
    from trainreel.cli.printing import print_result
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.export import tensorboard
    from trainreel.engine.export.formats import TITLES
    from trainreel.engine.export.recipe import export_recipe
    from trainreel.engine.settings.recipe_files import RECIPE_SUFFIXES

    reel, run = Reel(path), run_meant(path, run)
    suffix = tensorboard.SUFFIX if out.is_dir() and not out.suffix else out.suffix.lower()
    if suffix in (*RECIPE_SUFFIXES, tensorboard.SUFFIX):
        if weights:
            raise InputError(f"{out.name} would hold the whole run, and no weights. Leave --weights out.")
        is_recipe = suffix in RECIPE_SUFFIXES
        written = export_recipe(reel, run, out) if is_recipe else tensorboard.export_events(reel, run, out)
    elif suffix == ".csv":
        from trainreel.cli.training import terminal_builder
        from trainreel.engine.export.fixes import export_fixes

        if weights:
            raise InputError(f"{out.name} would hold the run's fixes, and no weights. Leave --weights out.")
        with terminal_builder(trust_code) as builder:
            written = export_fixes(builder, reel, run, out)
    elif suffix in (".html", ".htm"):
        from trainreel.cli.training import terminal_builder
        from trainreel.engine.export.report import export_report

        with terminal_builder(trust_code) as builder:
            written = export_report(builder, reel, run, out, weights)
    elif suffix not in TITLES:
        known = listing([*TITLES, *RECIPE_SUFFIXES, ".html", ".csv", tensorboard.SUFFIX], "or")
        raise InputError(f"{out.name} has no suffix that Trainreel exports to. Use {known}.")
    else:
        from trainreel.engine.export.exporting import export_weights

        with printing_to_log():
            exported = export_weights(reel, run, out, weights, trust_code=trust_code)
        print_result(exported.as_json(), f"{exported.verdict} To use it:\n\n{exported.usage}", as_json)
        return
    document = {"run": written.run, "files": [str(written.path)], "warnings": list(written.warnings)}
    print_result(document, written.verdict, as_json)


def predict(
    path: Experiment,
    data: Annotated[
        str | None, typer.Argument(metavar="[DATA]", help="A file or folder like the training data.")
    ] = None,
    *,
    out: Annotated[Path, typer.Option(metavar="OUT.csv", help="The file to write the predictions to.")],
    split: Annotated[
        Split | None,
        typer.Option(help="Predict the run's own rows in place of DATA, each with its id and its actual answer."),
    ] = None,
    keep_columns: Annotated[
        bool, typer.Option("--keep-columns", help="Put a table's line numbers and its own columns after the answers.")
    ] = False,
    flag_outside: Annotated[
        bool, typer.Option("--flag-outside", help="Add a column that names the inputs outside the training range.")
    ] = False,
    weights: Weights = None,
    settings: Settings = None,
    run: RunId = None,
    trust_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Write a run's predictions for new data, or for a split.

    The file gets one row for each sample. --set says how to read the data.
    """
    with importing_torch():
        from trainreel.cli.training import terminal_builder
    from trainreel.cli.printing import print_result
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.export.predict import Predictor, predict

    run = run_meant(path, run)
    with terminal_builder(trust_code) as builder:
        predictor = Predictor(builder, Reel(path), run, which=weights)
        done = predict(
            predictor,
            data,
            out,
            split=split,
            changes=changes(settings),
            keep_columns=keep_columns,
            flag_outside=flag_outside,
        )
    print_result(done.as_json(), done.verdict(out), as_json)
