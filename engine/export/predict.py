"""A CSV of a trained model's answers, with one row for each sample of new data."""

import csv
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from trainreel.engine.analysis.examining import Which, rebuilt, stored_weights
from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import memory_budget
from trainreel.engine.data.prepare.checks.together import NewDataChecks
from trainreel.engine.data.prepare.new_data import best_reading, new_reading
from trainreel.engine.data.source import Shard
from trainreel.engine.errors import InputError, shape_text
from trainreel.engine.experiment.calibration import Calibration, calibration_for
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.answering import answer_table, examine_stored, predict_rows, stored_task
from trainreel.engine.export.destination import refuse_replacing_inputs
from trainreel.engine.export.metrics_csv import as_text
from trainreel.engine.files import replacing
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.summaries import PredictSummary
from trainreel.engine.tasks.base import Task

_ROWS_AT_ONCE = 256
_SIGNED_NUMBER = re.compile(r"[-+][\d.,]+([eE][-+]?\d+)?%?")


@dataclass(frozen=True)
class Predicted:
    """Which weights gave a file of predictions, and for how many rows."""

    run: int
    weights: Which
    step: int
    rows: int
    warnings: tuple[str, ...]

    def as_json(self) -> PredictSummary:
        return PredictSummary(
            run=self.run, weights=self.weights, step=self.step, rows=self.rows, warnings=list(self.warnings)
        )

    def verdict(self, out: Path) -> str:
        origin = f"the {self.weights} weights of run {self.run}, from step {self.step:,}"
        return " ".join([f"Wrote predictions to {out}, {self.rows:,} in all, with {origin}.", *self.warnings])


def predict(
    reel: Reel,
    number: int | None,
    location: str,
    out: Path,
    *,
    which: Which | None,
    changes: Mapping[str, Any],
    on_progress: ProgressCallback,
    trust_code: bool,
    keep_columns: bool = False,
    model: nn.Module | None = None,
) -> Predicted:
    """Write the answers for the data at `location` to `out`. `changes` say how to read the new data.

    With `keep_columns`, a table's line numbers and its own columns follow the answers.
    """
    if out.suffix.lower() != ".csv":
        raise InputError(f"Predictions are written as .csv, which {out.name} is not. Change the suffix.")
    run = reel.run(number)
    run.require("run_model")
    refuse_replacing_inputs(out, reel, new_data=location)
    task = stored_task(run)
    if task.leaves_inputs_to_step(run.header.recipe, run.header.model.calls):
        raise InputError(
            f"Only run {run.id}'s own code knows how data reaches its model, so no file can be predicted from. "
            "Export it as .onnx or .pt2, and run that."
        )
    settings = new_reading(run.header.recipe, changes)
    on_progress("Reading the data", 0)
    new = best_reading(location, task.preprocessing, settings, run.header.plans[0].data_rules)
    samples, findings, own_table = new.rows, list(new.findings), new.table
    if keep_columns and own_table is None:
        raise InputError(
            f"{samples.shards[0].origin} is not a table, so it has no columns to keep. Predict without them."
        )
    kept = _KeptColumns(own_table) if keep_columns and own_table else None
    checks = NewDataChecks(samples, run.header.data, settings)
    stored = stored_weights(reel, run, which)
    calibration = calibration_for(reel, run, stored.step)
    at_once = max(min(_ROWS_AT_ONCE, 4 * run.header.plans[-1].batch_size), 1)
    chunks = samples.chunks(at_once, memory_budget(settings) // (16 * samples.width))
    files = samples.shards[0].files
    with (
        rebuilt(run, stored.weights, trust_code=trust_code, given=model) as model,
        replacing(out) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        for chunk, values in zip(chunks, samples.read_inputs(chunks), strict=True):
            on_progress("Predicting", chunk.rows.start / samples.rows)
            checks.add(chunk, values)
            if chunk is chunks[0]:
                examine_stored(model, task, values[:at_once])
            pieces = [predict_rows(model, task, values[i : i + at_once]) for i in range(0, len(values), at_once)]
            table = _table(task, pieces, len(values), calibration)
            if files:
                table.insert(0, ("file", np.array(files[chunk.rows], object)))
            if kept:
                table += kept.following((heading for heading, _ in table), chunk.rows)
            if chunk is chunks[0]:
                writer.writerow(as_text(heading) for heading, _ in table)
            writer.writerows(zip(*(map(_cell, column.tolist()) for _, column in table), strict=True))
        findings += checks.finish(on_progress)
    warnings = [stored.warning, run.header.model.warning, *(finding.in_terminal() for finding in findings)]
    return Predicted(run.id, stored.which, stored.step, samples.rows, tuple(filter(None, warnings)))


def _table(task: Task, pieces: list[Values], rows: int, calibration: Calibration) -> list[tuple[str, Values]]:
    """Return the columns for the answers to some rows. An output that is not read gives one for each of its values."""
    if task.output_kind != "raw":
        return answer_table(task, np.concatenate(pieces), calibration)
    if sum(size > 1 for size in pieces[0].shape[1:]) > 1 or sum(len(np.atleast_1d(each)) for each in pieces) != rows:
        raise InputError(
            f"The model gives {shape_text(pieces[0].shape)} values for a batch, which is not one row of a table for "
            "each sample. Export it as .onnx or .pt2, and run that."
        )
    columns = np.concatenate([np.atleast_1d(each) for each in pieces]).reshape(rows, -1).T
    return [(f"output_{number}" if len(columns) > 1 else "output", column) for number, column in enumerate(columns)]


class _KeptColumns:
    """A table's line numbers and its own columns, as they were written. A table with no lines has its rows numbered."""

    def __init__(self, table: Shard) -> None:
        self._cells = {name: array.column.written() for name, array in table.arrays.items() if array.column}
        rows = next(iter(table.arrays.values())).shape[0]
        self._lines = np.asarray(table.lines) if len(table.lines) else np.arange(1, rows + 1)

    def following(self, headings: Iterable[str], rows: slice) -> list[tuple[str, Values]]:
        """Return these rows of each column, under a heading that differs from the answers' `headings`."""
        columns = [("line", self._lines[rows])]
        taken, own = {*headings, "line"}, self._cells.keys()
        for name, cells in self._cells.items():
            heading = name
            if name in taken:
                heading = next(free for n in count(2) if (free := f"{name}_{n}") not in taken and free not in own)
            columns.append((heading, cells.distinct[cells.codes[rows]]))
        return columns


def _cell(value: str | float) -> str:
    """Return a value as text that a spreadsheet will not take for a formula."""
    if isinstance(value, str):
        return value if _SIGNED_NUMBER.fullmatch(value) else as_text(value)
    # A large value may still differ from the next only in its decimals.
    return f"{value:.10g}" if abs(value) < 1e4 else f"{value:.15g}"
