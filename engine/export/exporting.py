"""Exporting a run's model, with what is needed to use it. Each file is loaded back, run and compared with the app."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from trainreel.engine.analysis.examining import (
    StoredWeights,
    Which,
    stored_spec,
    stored_weights,
    with_weights,
)
from trainreel.engine.arrays import Values
from trainreel.engine.data.missing import codes_by_column
from trainreel.engine.data.prepare.check_rows import check_rows
from trainreel.engine.data.reading import Reading
from trainreel.engine.errors import CheckFailed, InputError, listing
from trainreel.engine.experiment.calibration import (
    UNCALIBRATED,
    Calibration,
    calibration_for,
    stored_calibration,
    warning_on_branch,
)
from trainreel.engine.experiment.records import ExternalHeader, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.answering import examine_stored, prepared, stored_task
from trainreel.engine.export.as_called import CalledNetwork
from trainreel.engine.export.destination import refuse_replacing_inputs
from trainreel.engine.export.exportable import Exportable, as_arrays, float_type, largest_difference
from trainreel.engine.export.formats import FORMATS, TITLES
from trainreel.engine.export.noise import repeatably
from trainreel.engine.export.precision import with_hardest_rows, working_type
from trainreel.engine.export.runnable import RUNNABLE, CheckedFile, write_checked
from trainreel.engine.export.standalone import Handling, standalone_ways
from trainreel.engine.files import replacing
from trainreel.engine.models.code import user_errors
from trainreel.engine.models.networks import ModelSpec
from trainreel.engine.summaries import ExportSummary
from trainreel.engine.tasks.base import Task
from trainreel.engine.training.serialization import Weights, weights_sha256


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
    files = [out]
    if suffix in FORMATS and not FORMATS[suffix].holds_description:
        files.append(out.with_name(f"{out.name}.json"))
    for path in files:
        refuse_replacing_inputs(path, reel)
    stored = stored_weights(reel, run, which)
    if run.why_not("run_model"):
        checked_on, (difference, usage, notes) = "", _weights_alone(run, stored, *files)
    else:
        task = stored_task(run)
        rows, checked_on = _rows_to_check_on(run, task)
        calibration = _calibration(reel, run, stored.step, is_applied=suffix in RUNNABLE and rows is not None)
        building = stored_spec(run, trust_code=trust_code, given=model)
        export = _Export(run, stored, task, rows, building, calibration=calibration)
        difference, usage, notes = export.as_runnable(out) if suffix in RUNNABLE else export.as_weights(*files)
        notes = [*notes, "" if rows is None else run.header.model.warning, warning_on_branch(reel, run)]
        if calibration.changes_answers and (suffix not in RUNNABLE or rows is None):
            notes.append("The file does not apply the run's calibration, which is in its description.")
        if suffix in RUNNABLE and export.missing_codes is None:
            notes.append("The file takes only NaN as missing. Replace your own codes with NaN before you run it.")
    warnings = list(filter(None, [stored.warning, *notes]))
    summary: ExportSummary = {
        "run": run.id,
        "weights": stored.which,
        "step": stored.step,
        "files": [str(path) for path in files],
        "weights_sha256": weights_sha256(stored.weights),
        "largest_difference": difference,
        "warnings": warnings,
    }
    return Exported(summary, _verdict(summary, checked_on), usage)


def _calibration(reel: Reel, run: Run, step: int, *, is_applied: bool) -> Calibration:
    """Return the calibration of these weights. One for other weights is an error only if it `is_applied`."""
    if is_applied:
        return calibration_for(reel, run, step)
    calibration = stored_calibration(reel, run.id)
    return calibration if calibration.holds_for(step) else UNCALIBRATED


def _weights_alone(run: Run, stored: StoredWeights, out: Path, beside: Path | None = None) -> CheckedFile:
    """Write the weights of a run whose model Trainreel cannot build."""
    if (form := FORMATS.get(out.suffix.lower())) is None:
        raise InputError(f"{run.why_not('run_model')} Export its weights as {listing(FORMATS, 'or')}.")
    model = run.metadata.model
    facts = {"version": 1, "run": run.id, "step": stored.step, "model": model and model.model_dump()}
    description = json.dumps(facts, indent=1, ensure_ascii=False)
    with replacing(out) as scratch:
        _write_and_read_back(stored.weights, out, scratch, description, None)
        _write_beside(beside, description)
    building = "model = ...  # build it as your script does"
    if isinstance(run.metadata, ExternalHeader) and (names := run.metadata.model_names):
        members = ", ".join(f"{name!r}: ..." for name in names)
        building = f"from torch import nn\nmodel = nn.ModuleDict({{{members}}})  # build each as your script does"
    return CheckedFile(None, form.usage(out, building))


def _write_and_read_back(
    weights: Weights, out: Path, scratch: Path, description: str, spec: ModelSpec | None
) -> Weights:
    form = FORMATS[out.suffix.lower()]
    scratch.write_bytes(form.write(weights, description, spec))
    loaded = form.read(scratch)
    if weights_sha256(loaded) != weights_sha256(weights):
        raise CheckFailed(f"{out.name} did not read back as it was written. Try another format or disk.")
    return loaded


def _write_beside(path: Path | None, description: str) -> None:
    if path is not None:
        with replacing(path) as scratch:
            scratch.write_text(description + "\n", encoding="utf-8")


def _rows_to_check_on(run: Run, task: Task) -> tuple[Values | None, str]:
    """Return the rows of the check, unless only a user's step knows what the model takes, and words for them."""
    if task.leaves_inputs_to_step(run.header.recipe, run.header.model.calls):
        return None, "made-up inputs, shaped like those that the step gave the model"
    rows, is_real = check_rows(task.preprocessing, Reading.of(run.header.planned_recipe))
    if not task.preprocessing.takes_integers:
        rows = rows.astype(working_type(task.preprocessing))
    samples = "windows, some with missing values" if task.preprocessing.windows else "rows"
    return rows, f"real {samples}" if is_real else f"made-up {samples}, as the data is not at hand"


@dataclass(frozen=True)
class _Export:
    """One export of a run's weights."""

    run: Run
    stored: StoredWeights
    task: Task
    rows: Values | None
    """The rows that it is checked on. There are none if only a user's step knows what the model takes."""
    building: AbstractContextManager[ModelSpec]
    _: KW_ONLY
    calibration: Calibration

    @property
    def missing_codes(self) -> list[list[float]] | None:
        """The codes that a runnable file reads as missing, or None if it cannot."""
        return codes_by_column(Reading.of(self.run.header.planned_recipe), self.task.preprocessing.by_row)

    def as_runnable(self, out: Path) -> CheckedFile:
        """Write a file that runs by itself, in the first way in which it agrees with the model."""
        if self.rows is None and not self.run.header.model.calls:
            raise InputError(
                f"Run {self.run.id}'s step never calls the model's forward with tensors, numbers and dicts or lists "
                f"of them, so nothing says what {out.name} should take. Export .safetensors, or have the step call it."
            )
        with replacing(out) as scratch, self.building as spec:
            ways = self._ways(self._model(spec))
            return write_checked(ways, out, scratch, lambda exportable: self._description(spec, **exportable.facts))

    def as_weights(self, out: Path, beside: Path | None = None) -> CheckedFile:
        """Write the weights alone. `beside` takes the description, if the format has no room for it."""
        form, weights = FORMATS[out.suffix.lower()], self.stored.weights
        spec = difference = expected = None
        facts = {}
        with replacing(out) as scratch, ExitStack() as cleanup:
            # Weights are worth having even if the model's code is not at hand, or not trusted.
            with suppress(InputError):
                spec = cleanup.enter_context(self.building)
                model = self._model(spec)
                expected = self._outputs(model)
                facts = {"model_output": self.task.output_kind} if self.rows is not None else {}
            description = self._description(spec, **facts)
            loaded = _write_and_read_back(weights, out, scratch, description, spec)
            if expected:
                model.load_state_dict(loaded)
                difference = largest_difference(self._outputs(model), expected)
            _write_beside(beside, description)
        return CheckedFile(difference, form.usage(out, self._building_code(spec)))

    def _model(self, spec: ModelSpec) -> nn.Module:
        """Build the model with its weights, and have the task look at what it gives."""
        model = with_weights(spec, self.stored.weights)
        if float_type(model).itemsize < 4:  # NumPy has no bfloat16, and a CPU's runtimes little of float16
            model.float()
        if self.rows is not None:
            examine_stored(model, self.task, self.rows)
        return model

    def _ways(self, model: nn.Module) -> Iterator[Exportable]:
        """Yield the ways to export the model, the most faithful first."""
        yield from self._ways_as_it_is(model)
        if float_type(model) == torch.float64:
            note = "The file computes in float32, since its format cannot run this model in float64."
            yield from (replace(way, notes=[*way.notes, note]) for way in self._ways_as_it_is(model.float()))

    def _ways_as_it_is(self, model: nn.Module) -> Iterator[Exportable]:
        if self.rows is None:
            return CalledNetwork(model, self.run.header.model.calls).ways()
        rows = with_hardest_rows(self.rows, model, self.task, Reading.of(self.run.header.planned_recipe))
        return standalone_ways(model, self.task, rows, Handling(self.missing_codes or (), self.calibration))

    def _outputs(self, model: nn.Module) -> list[Values]:
        """Return what the model itself gives for the inputs of the check, if there are any."""
        if self.rows is None:
            calls = self.run.header.model.calls
            return CalledNetwork(model, calls).outputs() if calls else []
        with repeatably(), user_errors("The model failed"):
            return as_arrays(self.task.own_output(model, prepared(model, self.task, self.rows)))

    def _building_code(self, spec: ModelSpec | None) -> str:
        """Return Python that builds the model. It is never the run's stored text, which anyone may have written."""
        if spec is not None and spec.code:
            return spec.code
        header = self.run.header
        origin = f" from {header.code.entry!r}, once you have read it and trust it" if header.code else ""
        return f"model = ...  # build {header.model.name!r}{origin}"

    def _description(self, spec: ModelSpec | None, **of_file: Any) -> str:
        """Return, as JSON, all that is needed to prepare the model's inputs and read its answers."""
        header = self.run.header
        preprocessing = header.data.preprocessing
        facts: dict[str, Any] = {
            "version": 1,
            "run": self.run.id,
            "step": self.stored.step,
            "model": header.model.model_dump() | {"code": spec.code if spec else ""},
            **of_file,
        }
        if self.calibration.changes_answers:
            facts["calibration"] = self.calibration.model_dump(mode="json")
        if self.rows is None:
            facts["task"] = preprocessing.task
        else:
            facts |= {
                "input_shape": preprocessing.input_shape,
                "missing": header.recipe.data.missing,
                "image_rule": preprocessing.image.in_words() if preprocessing.image else None,
                "recording_rule": preprocessing.recording.in_words() if preprocessing.recording else None,
                **preprocessing.model_dump(exclude={"verbatim"}),
            }
        return json.dumps(facts, indent=1, ensure_ascii=False)


def _verdict(summary: ExportSummary, checked_on: str) -> str:
    wrote = "Wrote the {weights} weights of run {run}, from step {step:,}, to ".format_map(summary)
    difference = summary["largest_difference"]
    checked = "They read back unchanged."
    if difference is not None:
        checked = f"Loaded back and run on {checked_on}: the largest difference from the app is {difference:.2g}."
    return " ".join([f"{wrote}{listing(Path(file).name for file in summary['files'])}.", checked, *summary["warnings"]])
