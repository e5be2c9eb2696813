"""A CSV of a trained model's answers, with one row for each sample of new data."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trainreel.engine.analysis.examining import Which, predict_rows, rebuilt, stored_weights
from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import memory_budget
from trainreel.engine.data.prepare.new_data import new_rows
from trainreel.engine.data.prepare.scan import refuse_infinite
from trainreel.engine.data.reading import Reading
from trainreel.engine.errors import InputError, listing
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.destination import refuse_overwriting_data
from trainreel.engine.export.metrics_csv import as_text
from trainreel.engine.files import replacing
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.settings.catalog import find_setting
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.sections import READING_KEYS
from trainreel.engine.tasks.base import make_task

_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Predicted:
    """Which weights gave a file of predictions, and for how many rows."""

    run: int
    weights: Which
    step: int
    rows: int
    warnings: tuple[str, ...]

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
) -> Predicted:
    """Write the answers for the data at `location` to `out`. `changes` say how to read the new data."""
    if out.suffix.lower() != ".csv":
        raise InputError(f"Predictions are written as .csv, which {out.name} is not. Change the suffix.")
    run = reel.run(number)
    refuse_overwriting_data(out, run, location)
    task = make_task(run.header.data, run.header.recipe)
    settings = _reading(run, changes)
    on_progress("Reading the data", 0)
    samples, findings = new_rows(location, task.preprocessing, settings)
    warnings = [finding.in_terminal() for finding in findings if finding.is_warning]
    stored = stored_weights(reel, run, which)
    at_once = max(min(_ROWS_AT_ONCE, 4 * run.header.plans[-1].batch_size), 1)
    chunks = samples.chunks(at_once, memory_budget(settings) // (16 * samples.width))
    files, lines = samples.shards[0].files, samples.shards[0].lines
    filled = 0
    gaps = lines[-1] - lines[0] + 1 - len(lines) if lines else 0
    if gaps:
        warnings.append(f"Lines that hold no sample, such as empty ones, have no prediction: {gaps:,} in all.")
    with (
        rebuilt(run, stored.weights, trust_code=trust_code) as model,
        replacing(out) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        for chunk, values in zip(chunks, samples.read_inputs(chunks), strict=True):
            on_progress("Predicting", chunk.rows.start / samples.rows)
            refuse_infinite(values, samples, chunk, samples.inputs)
            filled += int(np.isnan(values).sum())
            pieces = [predict_rows(model, task, values[i : i + at_once]) for i in range(0, len(values), at_once)]
            table = task.prediction_table(np.concatenate(pieces))
            if files:
                table.insert(0, ("file", np.array(files[chunk.rows], object)))
            if chunk is chunks[0]:
                writer.writerow(heading for heading, _ in table)
            writer.writerows(zip(*(_cells(column) for _, column in table), strict=True))
    if filled:
        warnings.append(f"Missing inputs were filled with the training mean: {filled:,} in all.")
    return Predicted(run.id, stored.which, stored.step, samples.rows, tuple(filter(None, [stored.warning, *warnings])))


def _reading(run: Run, changes: Mapping[str, Any]) -> Reading:
    """Return how to read the new data. What marks a missing value goes with the model; a file's layout does not."""
    for key in changes:
        if find_setting(key).key not in READING_KEYS:
            raise InputError(f"{key} does not apply to new data. Only {listing(READING_KEYS)} do.")
    trained = run.header.recipe.data
    kept = {f"data.{name}": getattr(trained, name) for name in ("missing", "not_missing", "memory_mb")}
    return Reading(**dict(Recipe().changed({**kept, **changes}).data), is_new_data=True)


def _cells(column: Values) -> list[str]:
    """Return a column as text that a spreadsheet will not take for formulas."""
    return [as_text(cell) if isinstance(cell, str) else f"{cell:.10g}" for cell in column.tolist()]
