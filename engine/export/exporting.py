"""Exporting a run's model, with what is needed to use it. Each file is loaded back, run and compared with the app."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import nn

from trainreel.engine.analysis.examining import Which, predict_rows, rebuilt, stored_weights
from trainreel.engine.arrays import Values
from trainreel.engine.data.prepare.new_data import check_rows
from trainreel.engine.data.reading import Reading
from trainreel.engine.errors import CheckFailed, InputError, listing
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.destination import refuse_overwriting_data
from trainreel.engine.export.formats import FORMATS, TITLES
from trainreel.engine.export.runnable import RUNNABLE, StandaloneModel, quiet_exporter
from trainreel.engine.files import replacing
from trainreel.engine.summaries import ExportSummary
from trainreel.engine.tasks.base import Task, make_task
from trainreel.engine.training.serialization import Weights, weights_sha256

TOLERANCE = 1e-4


@dataclass(frozen=True)
class Exported:
    """What an export wrote, and how its check went."""

    summary: ExportSummary
    verdict: str
    usage: str
    """Python that uses the file."""

    def as_json(self) -> ExportSummary:
        return self.summary


def export_weights(
    reel: Reel,
    number: int | None,
    out: Path,
    which: Which | None,
    *,
    trust_code: bool = False,
    model: nn.Module | None = None,
) -> Exported:
    """Export a run's model. A file that was at `out` stays whole unless the new one passes its check."""
    suffix = out.suffix.lower()
    if suffix not in TITLES:
        raise InputError(f"{out.name} has no suffix that Trainreel exports to. Use {listing(TITLES, 'or')}.")
    run = reel.run(number)
    refuse_overwriting_data(out, run)
    stored = stored_weights(reel, run, which)
    task = make_task(run.header.data, run.header.recipe)
    rows, is_real = check_rows(task.preprocessing, Reading.of(run.header.planned_recipe))
    description = _description(run, stored.step)
    rebuilding = rebuilt(run, stored.weights, trust_code=trust_code, given=model)
    files = [out]
    difference = None
    with replacing(out) as scratch:
        if suffix in RUNNABLE:
            with rebuilding as trained:
                difference = _write_runnable(trained, task, rows, description, scratch)
            usage = RUNNABLE[suffix].usage(out, task)
        else:
            loaded = _write_weights(stored.weights, description, scratch)
            # Weights are worth having even if the model's code is not at hand, or not trusted.
            with suppress(InputError), rebuilding as trained:
                expected = predict_rows(trained, task, rows)
                trained.load_state_dict(loaded)
                difference = _difference(task, predict_rows(trained, task, rows), expected)
            usage = FORMATS[suffix].usage(out, run.header.model)
            if not FORMATS[suffix].holds_description:
                files.append(out.with_name(f"{out.name}.json"))
                with replacing(files[-1]) as beside:
                    beside.write_text(description + "\n", encoding="utf-8")
    warnings = [stored.warning] if stored.warning else []
    if difference is not None and difference > TOLERANCE:
        warnings.append("That is because some inputs have more digits than float32 holds. Subtract their large offset.")
    summary: ExportSummary = {
        "run": run.id,
        "weights": stored.which,
        "step": stored.step,
        "files": [str(path) for path in files],
        "weights_sha256": weights_sha256(stored.weights),
        "largest_difference": difference,
        "warnings": warnings,
    }
    return Exported(summary, _verdict(summary, is_real=is_real), usage)


def _description(run: Run, step: int) -> str:
    """Return, as JSON, all that is needed to prepare the model's inputs and read its answers."""
    preprocessing = run.header.data.preprocessing
    facts = {
        "version": 1,
        "run": run.id,
        "step": step,
        "model": run.header.model.model_dump(),
        "input_shape": preprocessing.input_shape,
        "missing": run.header.recipe.data.missing,
        "image_rule": preprocessing.image.in_words() if preprocessing.image else None,
        **preprocessing.model_dump(exclude={"verbatim"}),
    }
    return json.dumps(facts, indent=1, ensure_ascii=False)


def _write_runnable(model: nn.Module, task: Task, rows: Values, description: str, path: Path) -> float:
    """Write a file that runs by itself, run it on these rows, and return its largest difference from the app."""
    suffix = path.suffix.lower()
    expected = predict_rows(model, task, rows)
    rounded = predict_rows(model, task, rows.astype(np.float32).astype(rows.dtype))  # the file takes float32
    with quiet_exporter(suffix):
        standalone = StandaloneModel(model, task)
        RUNNABLE[suffix].write(standalone.trace(rows), task, description, path)
        loaded = RUNNABLE[suffix].load(path, task)
        alone, together = loaded(standalone.inputs_for(rows[:1])), loaded(standalone.inputs_for(rows))
    worst = max(_difference(task, together, rounded), _difference(task, alone, rounded[:1]))
    if not worst <= TOLERANCE:
        raise CheckFailed(
            f"{path.name} differs from the app by {worst:.2g}, so it was not kept. Export .safetensors instead."
        )
    return _difference(task, together, expected)


def _write_weights(weights: Weights, description: str, path: Path) -> Weights:
    """Write a file of weights, and return them as read back from it."""
    form = FORMATS[path.suffix.lower()]
    form.write(weights, description, path)
    loaded = form.read(path)
    if weights_sha256(loaded) != weights_sha256(weights):
        raise CheckFailed(f"{path.name} did not read back as it was written. Try another format or disk.")
    return loaded


def _difference(task: Task, got: Values, expected: Values) -> float:
    """Return the largest difference between two sets of answers, on the task's scale."""
    if got.shape != expected.shape or (np.isfinite(got) != np.isfinite(expected)).any():
        return np.inf
    with np.errstate(invalid="ignore"):
        return float(np.nanmax(np.abs(got - expected) / task.error_scale(expected), initial=0))


def _verdict(summary: ExportSummary, *, is_real: bool) -> str:
    wrote = "Wrote the {weights} weights of run {run}, from step {step:,}, to ".format_map(summary)
    rows = "real rows" if is_real else "made-up rows, as the data is not at hand"
    difference = summary["largest_difference"]
    checked = "They read back unchanged."
    if difference is not None:
        checked = f"Loaded back and run on {rows}: the largest difference from the app is {difference:.2g}."
    return " ".join([f"{wrote}{listing(Path(file).name for file in summary['files'])}.", checked, *summary["warnings"]])
