"""Exporting a run's model, with what is needed to use it. Each file is loaded back, run and compared with the app."""

import json
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

import numpy as np
from torch import nn

from trainreel.engine.analysis.examining import StoredWeights, Which, predict_rows, rebuilt, stored_weights
from trainreel.engine.arrays import Values
from trainreel.engine.errors import CheckFailed, InputError, listing
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.destination import refuse_overwriting_data
from trainreel.engine.export.formats import FORMATS, TITLES
from trainreel.engine.export.runnable import RUNNABLE, quiet_exporter, traced
from trainreel.engine.export.standalone import CheckRows, StandaloneModel, check_rows
from trainreel.engine.files import replacing
from trainreel.engine.summaries import ExportSummary
from trainreel.engine.training.serialization import weights_sha256

TOLERANCE = 1e-4


@dataclass(frozen=True, kw_only=True)
class Exported:
    """What an export wrote, and how its check went."""

    run: int
    which: Which
    step: int
    files: tuple[Path, ...]
    weights_sha256: str
    difference: float | None
    """The largest between the file's answers and the app's; None if the model could not be run."""
    real_rows: bool
    warnings: tuple[str, ...]
    usage: str
    """Python that uses the file."""

    @property
    def verdict(self) -> str:
        wrote = f"Wrote the {self.which} weights of run {self.run}, from step {self.step:,}, to "
        rows = "real rows" if self.real_rows else "made-up rows, as the data is not at hand"
        checked = "They read back unchanged."
        if self.difference is not None:
            checked = f"Loaded back and run on {rows}: the largest difference from the app is {self.difference:.2g}."
        return " ".join([f"{wrote}{listing(path.name for path in self.files)}.", checked, *self.warnings])

    def as_json(self) -> ExportSummary:
        return {
            "run": self.run,
            "weights": self.which,
            "step": self.step,
            "files": [str(path) for path in self.files],
            "weights_sha256": self.weights_sha256,
            "largest_difference": self.difference,
            "warnings": list(self.warnings),
        }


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
    if (suffix := out.suffix.lower()) not in TITLES:
        raise InputError(f"{out.name} has no suffix that Trainreel exports to. Use {listing(TITLES, 'or')}.")
    run = reel.run(number)
    refuse_overwriting_data(out, run)
    exporter = _Exporter(
        run, stored_weights(reel, run, which), check_rows(run), out, trust_code=trust_code, model=model
    )
    beside = [] if suffix in RUNNABLE or FORMATS[suffix].holds_description else [out.with_name(f"{out.name}.json")]
    with replacing(out) as scratch:
        difference, usage = (
            exporter.write_runnable(suffix, scratch) if suffix in RUNNABLE else exporter.write_weights(suffix, scratch)
        )
        for path in beside:
            with replacing(path) as other:
                other.write_text(exporter.description + "\n", encoding="utf-8")
    warnings = [exporter.stored.warning]
    if difference is not None and difference > TOLERANCE:
        warnings.append("That is because some inputs have more digits than float32 holds. Subtract their large offset.")
    return Exported(
        run=run.id,
        which=exporter.stored.which,
        step=exporter.stored.step,
        files=(out, *beside),
        weights_sha256=weights_sha256(exporter.stored.weights),
        difference=difference,
        real_rows=exporter.rows.real,
        warnings=tuple(filter(None, warnings)),
        usage=usage,
    )


@dataclass(frozen=True)
class _Exporter:
    """Writes one run's weights to a scratch file, and checks that file."""

    run: Run
    stored: StoredWeights
    rows: CheckRows
    out: Path
    _: KW_ONLY
    trust_code: bool
    model: nn.Module | None

    @property
    def description(self) -> str:
        preprocessing = self.rows.task.preprocessing
        facts = {
            "version": 1,
            "run": self.run.id,
            "step": self.stored.step,
            "model": self.run.header.model.model_dump(),
            "input_shape": preprocessing.input_shape,
            "missing": self.run.header.recipe.data.missing,
            "image_rule": preprocessing.image.in_words() if preprocessing.image else None,
            **preprocessing.model_dump(exclude={"verbatim"}),
        }
        return json.dumps(facts, indent=1, ensure_ascii=False)

    def write_runnable(self, suffix: str, path: Path) -> tuple[float, str]:
        form, task, rows = RUNNABLE[suffix], self.rows.task, self.rows
        with rebuilt(self.run, self.stored.weights, trust_code=self.trust_code, given=self.model) as model:
            expected = predict_rows(model, task, rows.stored)
            rounded = predict_rows(model, task, rows.stored.astype(np.float32).astype(rows.stored.dtype))
            with quiet_exporter(suffix):
                form.write(traced(StandaloneModel(model, task), rows), task, self.description, path)
                loaded = form.load(path, task)
                alone, together = loaded(rows.numbered(1)), loaded(rows.numbered())
        if not (worst := max(self._difference(together, rounded), self._difference(alone, rounded[:1]))) <= TOLERANCE:
            raise CheckFailed(
                f"{self.out.name} differs from the app by {worst:.2g}, so it was not kept. Export .safetensors instead."
            )
        return self._difference(together, expected), form.usage(self.out, task)

    def write_weights(self, suffix: str, path: Path) -> tuple[float | None, str]:
        form, weights, difference = FORMATS[suffix], self.stored.weights, None
        form.write(weights, self.description, path)
        if weights_sha256(loaded := form.read(path)) != weights_sha256(weights):
            raise CheckFailed(f"{self.out.name} did not read back as it was written. Try another format or disk.")
        # Weights are worth having even if the model's code is not at hand, or not trusted.
        with suppress(InputError), rebuilt(self.run, weights, trust_code=self.trust_code, given=self.model) as model:
            expected = predict_rows(model, self.rows.task, self.rows.stored)
            model.load_state_dict(loaded)
            difference = self._difference(predict_rows(model, self.rows.task, self.rows.stored), expected)
        described = self.run.header.model
        lines = [
            described.code or f"model = {described.name}(...)",
            "import torch",
            form.loading.format(path=repr(str(self.out))),
        ]
        return difference, "\n".join([*lines, "model.load_state_dict(weights)", "model.eval()"])

    def _difference(self, got: Values, expected: Values) -> float:
        """Return the largest difference between two sets of answers, on the task's scale."""
        if got.shape != expected.shape or (np.isfinite(got) != np.isfinite(expected)).any():
            return np.inf
        with np.errstate(invalid="ignore"):
            return float(np.nanmax(np.abs(got - expected) / self.rows.task.error_scale(expected), initial=0))
