"""Scoring new data that has the target: a run is built with those rows in place of its test split."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any

from trainreel.engine.analysis.inspector import RunInspector
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.prepare.checks.held_out import trained_on_findings
from trainreel.engine.data.prepare.checks.of_new_data import check_new_data
from trainreel.engine.data.prepare.new_data import best_reading, new_reading
from trainreel.engine.data.prepare.new_targets import rows_to_score
from trainreel.engine.data.prepare.prepared import RowsToScore
from trainreel.engine.data.prepare.window_checks import OutsideWindows, check_new_windows, trained_on_windows
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.runs.building import Builder
from trainreel.engine.settings.sections import READING_KEYS

_MOST_COMPARED = 2**26
"""Training data of more values than this is not read again, only to see whether new data repeats it."""


def open_to_score(
    builder: Builder, reel: Reel, run: Run, location: str, changes: Mapping[str, Any]
) -> tuple[RunInspector, list[Finding]]:
    """Read and check new data as `predict` does, and return its `inspector_of_new_data` with all the findings."""
    header = run.header
    settings = new_reading(header.recipe, changes, (*READING_KEYS, "data.target"))
    builder.on_progress("Reading the data", 0)
    new = best_reading(location, header.data.preprocessing, settings, header.plans[0].data_rules)
    rows = rows_to_score(new, header.data, builder.on_progress)
    inspector, findings = inspector_of_new_data(builder, reel, run, rows)
    if new.grid is None:
        checked = check_new_data(new.rows, header.data, settings, builder.on_progress)
    else:
        outside = OutsideWindows(rows.splits["test"], header.data)
        checked = check_new_windows(new, outside, header.data, builder.on_progress)
    return inspector, [*new.findings, *findings, *checked]


def inspector_of_new_data(
    builder: Builder, reel: Reel, run: Run, rows: RowsToScore
) -> tuple[RunInspector, list[Finding]]:
    """Return an inspector whose test split is these rows, and what to say of them."""
    trained = run.header.data
    findings = [*rows.description.findings, *(each for each in trained.flattering if each.kind == "leak")]
    if trained.rows["train"] * prod(trained.preprocessing.by_row.input_shape) <= _MOST_COMPARED:
        with suppress(InputError):  # scoring itself needs no training data
            training = builder.stored_data(run).splits.get("train")
            if training and trained.preprocessing.windows:
                findings += trained_on_windows(rows.splits["test"], training)
            elif training:
                findings += trained_on_findings(rows.splits["test"], training, builder.on_progress)
    return RunInspector(replace(builder, new_rows=rows), reel, run.id), findings
