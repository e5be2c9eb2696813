"""Exporting a run's model, with what is needed to use it. Each file is loaded back, run and compared with the app."""

import json
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from torch import nn

from trainreel.engine.analysis.examining import (
    StoredWeights,
    Which,
    stored_spec,
    stored_weights,
    with_weights,
)
from trainreel.engine.arrays import Values
from trainreel.engine.data.prepare.new_data import check_rows
from trainreel.engine.data.reading import Reading
from trainreel.engine.errors import CheckFailed, InputError, listing
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.answering import examine_stored, predict_rows
from trainreel.engine.export.destination import refuse_replacing_inputs
from trainreel.engine.export.formats import FORMATS, TITLES
from trainreel.engine.export.precision import errors_by_row, types_to_try, with_hardest_rows, working_type
from trainreel.engine.export.runnable import RUNNABLE, StandaloneModel, quiet_exporter
from trainreel.engine.files import replacing
from trainreel.engine.models.presets import ModelSpec
from trainreel.engine.summaries import ExportSummary
from trainreel.engine.tasks.base import Task, make_task
from trainreel.engine.training.serialization import weights_sha256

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
    files = [out]
    if suffix in FORMATS and not FORMATS[suffix].holds_description:
        files.append(out.with_name(f"{out.name}.json"))
    for path in files:
        refuse_replacing_inputs(path, reel)
    stored = stored_weights(reel, run, which)
    task = make_task(run.header.data, run.header.recipe)
    rows, is_real = check_rows(task.preprocessing, Reading.of(run.header.planned_recipe))
    if not task.preprocessing.takes_integers:
        rows = rows.astype(working_type(task.preprocessing))
    export = _Export(run, stored, task, rows, stored_spec(run, trust_code=trust_code, given=model))
    difference, usage, note = export.as_runnable(out) if suffix in RUNNABLE else export.as_weights(*files)
    warnings = list(filter(None, [stored.warning, note]))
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


class _Result(NamedTuple):
    """The check's largest difference, if it could be run; Python that uses the file; and anything to point out."""

    difference: float | None
    usage: str
    note: str = ""


@dataclass(frozen=True)
class _Export:
    """One export of a run's weights, and the `rows` that it is checked on."""

    run: Run
    stored: StoredWeights
    task: Task
    rows: Values
    building: AbstractContextManager[ModelSpec]

    def as_runnable(self, out: Path) -> _Result:
        """Write a file that runs by itself, in the narrowest types with which it agrees with the app."""
        task, suffix = self.task, out.suffix.lower()
        form = RUNNABLE[suffix]
        with replacing(out) as scratch, self.building as spec:
            model = with_weights(spec, self.stored.weights)
            examine_stored(model, task, self.rows)
            rows = with_hardest_rows(self.rows, model, task, Reading.of(self.run.header.planned_recipe))
            expected = predict_rows(model, task, rows)
            for types in types_to_try(task):
                standalone = StandaloneModel(model, task, types)
                with quiet_exporter(suffix):
                    # Writing takes seconds, so types that cannot do are passed over first.
                    if (worst := self._difference(standalone.answers_for(rows), expected)) > TOLERANCE:
                        continue
                    description = self._description(spec, input_type=types.input, output_type=types.output)
                    scratch.write_bytes(form.write(standalone.trace(rows), task, description))
                    loaded = form.load(scratch, task)
                    alone, together = loaded(standalone.inputs_for(rows[:1])), loaded(standalone.inputs_for(rows))
                worst = max(self._difference(together, expected), self._difference(alone, expected[:1]))
                if worst <= TOLERANCE:
                    return _Result(worst, form.usage(out, task, types), types.note())
            raise CheckFailed(
                f"{out.name} differs from the app by {worst:.2g}, so it was not kept. Export .safetensors instead."
            )

    def as_weights(self, out: Path, beside: Path | None = None) -> _Result:
        """Write the weights alone. `beside` takes the description, if the format has no room for it."""
        form, weights = FORMATS[out.suffix.lower()], self.stored.weights
        spec = difference = None
        with replacing(out) as scratch, ExitStack() as cleanup:
            # Weights are worth having even if the model's code is not at hand, or not trusted.
            with suppress(InputError):
                spec = cleanup.enter_context(self.building)
            description = self._description(spec)
            scratch.write_bytes(form.write(weights, description, spec))
            loaded = form.read(scratch)
            if weights_sha256(loaded) != weights_sha256(weights):
                raise CheckFailed(f"{out.name} did not read back as it was written. Try another format or disk.")
            if spec is not None:
                with suppress(InputError):
                    model = with_weights(spec, weights)
                    expected = predict_rows(model, self.task, self.rows)
                    model.load_state_dict(loaded)
                    difference = self._difference(predict_rows(model, self.task, self.rows), expected)
            if beside is not None:
                with replacing(beside) as text:
                    text.write_text(description + "\n", encoding="utf-8")
        return _Result(difference, form.usage(out, self._building_code(spec)))

    def _building_code(self, spec: ModelSpec | None) -> str:
        """Return Python that builds the model. It is never the run's stored text, which anyone may have written."""
        if spec is not None and spec.code:
            return spec.code
        header = self.run.header
        origin = f" from {header.code.entry!r}, once you have read it and trust it" if header.code else ""
        return f"model = ...  # build {header.model.name!r}{origin}"

    def _description(self, spec: ModelSpec | None, **types: str) -> str:
        """Return, as JSON, all that is needed to prepare the model's inputs and read its answers."""
        header = self.run.header
        preprocessing = header.data.preprocessing
        facts = {
            "version": 1,
            "run": self.run.id,
            "step": self.stored.step,
            "model": header.model.model_dump() | {"code": spec.code if spec else ""},
            "input_shape": preprocessing.input_shape,
            **types,
            "missing": header.recipe.data.missing,
            "image_rule": preprocessing.image.in_words() if preprocessing.image else None,
            **preprocessing.model_dump(exclude={"verbatim"}),
        }
        return json.dumps(facts, indent=1, ensure_ascii=False)

    def _difference(self, got: Values, expected: Values) -> float:
        return float(errors_by_row(self.task, got, expected).max())


def _verdict(summary: ExportSummary, *, is_real: bool) -> str:
    wrote = "Wrote the {weights} weights of run {run}, from step {step:,}, to ".format_map(summary)
    rows = "real rows" if is_real else "made-up rows, as the data is not at hand"
    difference = summary["largest_difference"]
    checked = "They read back unchanged."
    if difference is not None:
        checked = f"Loaded back and run on {rows}: the largest difference from the app is {difference:.2g}."
    return " ".join([f"{wrote}{listing(Path(file).name for file in summary['files'])}.", checked, *summary["warnings"]])
