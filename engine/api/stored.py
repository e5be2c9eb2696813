"""The public functions that read stored runs, import them, and write files from them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from trainreel.engine.api import Location, Rows
from trainreel.engine.api.arguments import location_of, run_meant
from trainreel.engine.errors import InputError
from trainreel.engine.summaries import ExportSummary, ImportSummary, PredictSummary, RunSummary

if TYPE_CHECKING:
    from torch import nn

    from trainreel.engine.arrays import Values


def read_summary(experiment: Location, *, run: int | None = None) -> RunSummary:
    """Return a stored run's summary: its steps, scores, edits and settings. By default it is the newest's.

    If the newest run is a sweep's, the default here and elsewhere is that sweep's final or best run.
    """
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.export.notebook import summary_of
    from trainreel.engine.monitoring.default_run import run_to_read

    reel = Reel(Path(experiment))
    return summary_of(reel.run(run_to_read(reel, run)), reel)


def read_runs(experiment: Location) -> list[RunSummary]:
    """Return the summary of each run in an experiment, oldest first. That includes any that is still training."""
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.export.notebook import summaries_of

    reel = Reel(Path(experiment))
    return summaries_of(reel.runs(), reel)


def read_metrics(experiment: Location, *, run: int | None = None, machine: bool = False) -> dict[str, Values]:
    """Return a stored run's metrics by name, as arrays with a value for each step, and NaN where a step has none.

    With `machine`, the readings of the machine's load come too, as `machine_processor` and so on.
    """
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.monitoring.columns import metric_columns
    from trainreel.engine.monitoring.default_run import run_to_read

    reel = Reel(Path(experiment))
    found = reel.run(run_to_read(reel, run))
    columns = metric_columns(reel.history(found.id).steps, found.measurements, machine=machine)
    return {name: series.values for name, series in columns.items()}


def import_logs(logs: Location, out: Location, *, follow: bool = False) -> ImportSummary:
    """Add TensorBoard's event files or Lightning's CSV logs to the experiment file `out`, as read-only runs.

    `logs` is a folder, which gives a run for each log in it or below it, or one file. Importing it again adds only
    what is new. With `follow`, that is done about once a second, and Ctrl+C makes this return.
    """
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.export.notebook import summaries_of
    from trainreel.engine.logs.importer import Imported, Importer

    importer, reel = Importer(Path(logs)), Reel(Path(out))
    if follow:
        imported = Imported()
        with suppress(KeyboardInterrupt):
            for found in importer.follow(reel.path):
                imported = imported.then(found)
    else:
        imported = importer.import_all(reel.path)
    runs = summaries_of(reel.runs(imported.runs), reel)
    return {"runs": runs, "changed": imported.changed, "warnings": imported.warnings}


def export_weights(
    experiment: Location,
    out: Location,
    *,
    weights: Literal["best", "last"] | None = None,
    run: int | None = None,
    model: nn.Module | None = None,
    trust_code: bool = False,
) -> ExportSummary:
    """Write a run's model as .onnx, .pt2, .safetensors, .pt or .h5, by the suffix of `out`, and check the file.

    `weights` is by default what `stop.restore_best` selects. A run that was handed its `model` needs it again for
    .onnx and .pt2.
    """
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.export import exporting

    reel, run = Reel(Path(experiment)), run_meant(experiment, run)
    return exporting.export_weights(reel, run, Path(out), weights, trust_code=trust_code, model=model).as_json()


def predict(
    experiment: Location,
    data: Location | Rows | None = None,
    out: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    split: Literal["train", "validation", "test", "out-of-fold"] | None = None,
    keep_columns: bool = False,
    flag_outside: bool = False,
    weights: Literal["best", "last"] | None = None,
    run: int | None = None,
    validation: Rows | None = None,
    test: Rows | None = None,
    model: nn.Module | None = None,
    trust_code: bool = False,
) -> PredictSummary:
    """Write a run's answers for the file or folder `data` to the CSV file `out`. `settings` say how to read `data`.

    With `split` they are for the run's own rows instead, each with its id and its actual answer. With `keep_columns`,
    a table's line numbers and its own columns follow the answers. `flag_outside` adds a column that names the inputs
    outside the training range.

    A run that was handed its `model` needs it again. For a split, that holds for `data`, `validation` and `test` too.
    """
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.export import predict as predicting
    from trainreel.engine.runs.calling import builder_for

    if out is None:
        raise InputError("Predictions are written to a file. Name one as out.")
    location = location_of(data)
    if data is not None and location is None and split is None:
        raise InputError(f"New data is a file or folder, which a {type(data).__name__} is not. Save it as .npz or CSV.")
    given = {"data": data if location is None else None, "validation": validation, "test": test, "model": model}
    builder = builder_for(defaultdict(lambda: None, given, extensions=(), trust_code=trust_code))
    reel, run = Reel(Path(experiment)), run_meant(experiment, run)
    return predicting.predict(
        predicting.Predictor(builder, reel, run, which=weights, model=model),
        location,
        Path(out),
        split=split,
        changes=settings or {},
        keep_columns=keep_columns,
        flag_outside=flag_outside,
    ).as_json()
