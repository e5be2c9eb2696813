"""A CSV of a trained model's answers, with one row for each sample of new data."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trainreel.engine.analysis.trained import Which, answers, rebuilt, stored_weights
from trainreel.engine.arrays import Values
from trainreel.engine.data.budget import memory_budget
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.prepare.new_data import new_rows
from trainreel.engine.data.prepare.scan import refuse_infinite
from trainreel.engine.errors import InputError, listing
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.destination import refuse_overwriting_data
from trainreel.engine.export.metrics_csv import as_text
from trainreel.engine.files import replacing
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.settings.catalog import find_setting
from trainreel.engine.settings.data import READING, DataSettings
from trainreel.engine.settings.recipe import Recipe

_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Predicted:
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
    which: Which | None,
    changes: Mapping[str, Any],
    on_progress: ProgressCallback,
    *,
    trust_code: bool,
) -> Predicted:
    """`changes` say how to read the new data."""
    if out.suffix.lower() != ".csv":
        raise InputError(f"Predictions are written as .csv, which {out.name} is not. Change the suffix.")
    run = reel.run(number)
    refuse_overwriting_data(out, run, location)
    steps, settings = run.header.data.preprocessing, _reading(run, changes)
    on_progress("Reading the data", 0)
    stack, warnings = new_rows(location, steps, settings)
    stored = stored_weights(reel, run, which)
    at_once = max(min(_ROWS_AT_ONCE, 4 * run.header.plans[-1].batch_size), 1)
    chunks = stack.chunks(at_once, memory_budget(settings) // (16 * stack.width))
    files, lines, filled = stack.parts[0].files, stack.parts[0].lines, 0
    if lines and (gaps := lines[-1] - lines[0] + 1 - len(lines)):
        warnings.append(f"Lines that hold no sample, such as empty ones, have no prediction: {gaps:,} in all.")
    with (
        rebuilt(run, stored.weights, trust_code=trust_code) as model,
        replacing(out) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*(["file"] if files else []), *_heads(steps)])
        for chunk, values in zip(chunks, stack.read_inputs(chunks), strict=True):
            on_progress("Predicting", chunk.rows.start / stack.rows)
            refuse_infinite(values, stack, chunk, stack.inputs)
            filled += int(np.isnan(values).sum())
            rows = [
                row
                for start in range(0, len(values), at_once)
                for row in _rows(answers(model, steps, values[start : start + at_once]), steps)
            ]
            writer.writerows(
                [[as_text(name), *row] for name, row in zip(files[chunk.rows], rows, strict=True)] if files else rows
            )
    if filled:
        warnings.append(f"Missing inputs were filled with the training mean: {filled:,} in all.")
    return Predicted(run.id, stored.which, stored.step, stack.rows, tuple(filter(None, [stored.warning, *warnings])))


def _reading(run: Run, changes: Mapping[str, Any]) -> DataSettings:
    """What marks a missing value goes with the model. A file's layout does not."""
    for key in changes:
        if find_setting(key).key not in READING:
            raise InputError(f"{key} does not apply to new data. Only {listing(READING)} do.")
    own = run.header.recipe.data
    return Recipe().changed({"data.missing": own.missing, "data.memory_mb": own.memory_mb, **changes}).data


def _heads(steps: Preprocessing) -> list[str]:
    if steps.classes:
        return ["prediction", *(f"probability_{name}" for name in steps.classes)]
    return [f"prediction_{name}" for name in steps.target_columns] if steps.outputs > 1 else ["prediction"]


def _rows(values: Values, steps: Preprocessing) -> list[list[str]]:
    rows = [[f"{value:.10g}" for value in row] for row in values.tolist()]
    if steps.classes is None:
        return rows
    chosen = (steps.classes[number] for number in values.argmax(axis=1))
    return [["" if "nan" in row else as_text(name), *row] for name, row in zip(chosen, rows, strict=True)]
