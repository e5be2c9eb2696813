"""Exporting a run's weights, with what is needed to use them, and checking the result."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from trainreel.engine.errors import CheckFailed, InputError, listing
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.store import Damaged
from trainreel.engine.export.formats import FORMATS
from trainreel.engine.files import replacing
from trainreel.engine.settings.recipe_files import data_paths
from trainreel.engine.training.state import Weights, unpack, weights_sha256

Which = Literal["best", "last"]


@dataclass(frozen=True)
class Exported:
    run: int
    which: Which
    step: int
    files: tuple[Path, ...]
    weights_sha256: str
    usage: str
    """Python that loads the file."""

    def as_json(self) -> dict[str, Any]:
        files = [str(path) for path in self.files]
        return {
            "run": self.run,
            "weights": self.which,
            "step": self.step,
            "files": files,
            "weights_sha256": self.weights_sha256,
        }


def stored_weights(reel: Reel, run: Run, which: Which | None) -> tuple[Which, int, Weights]:
    """By default, those that `stop.restore_best` selects. With no validation rows the last serve as the best."""
    outcome = run.outcome
    if which not in (None, "best", "last"):
        raise InputError(f"There are no {which} weights. Choose best or last.")
    which = which or ("best" if run.header.recipe.stop.restore_best else "last")
    if which == "best" and outcome.best_step in reel.saved_steps("best", run.id):
        assert outcome.best_step is not None
        return which, outcome.best_step, unpack(reel.saved("best", run.id, outcome.best_step))
    state = unpack(reel.saved("snapshots", run.id, outcome.saved_step))
    if which == "last" or outcome.best_step is None:
        return "last", outcome.saved_step, state["updater"]["weights"]
    if state["best"]["step"] != outcome.best_step:
        raise Damaged(reel.path, f"the best weights of run {run.id} are missing")
    return which, outcome.best_step, state["best"]["weights"]


def export_weights(reel: Reel, number: int | None, out: Path, which: Which | None) -> Exported:
    """A file that was at `out` stays whole unless the new one is written and reads back the same."""
    if (form := FORMATS.get(out.suffix.lower())) is None:
        raise InputError(f"{out.name} has no suffix that Trainreel exports to. Use {listing(FORMATS, 'or')}.")
    run = reel.run(number)
    if out.resolve() in (Path(path).resolve() for path in data_paths(run.header.recipe).values()):
        raise InputError(f"{out.name} is the run's own data. Export under another name.")
    which, step, weights = stored_weights(reel, run, which)
    digest, description = (weights_sha256(weights), json.dumps(_describe(run, step), indent=1, ensure_ascii=False))
    files = [out] if form.holds_description else [out, out.with_name(f"{out.name}.json")]
    with replacing(out) as scratch:
        form.write(weights, description, scratch)
        if weights_sha256(form.read(scratch)) != digest:
            raise CheckFailed(f"{out.name} did not read back as it was written. Try another format or disk.")
        for path in files[1:]:
            with replacing(path) as beside:
                beside.write_text(description + "\n", encoding="utf-8")
    model = run.header.model.code or f"model = {run.header.model.name}(...)"
    lines = ["import torch", "from torch import nn", model, form.loading.format(path=repr(str(out)))]
    usage = "\n".join([*lines, "model.load_state_dict(weights)", "model.eval()"])
    return Exported(run.id, which, step, tuple(files), digest, usage)


def _describe(run: Run, step: int) -> dict[str, Any]:
    steps = run.header.data.preprocessing
    return {
        "version": 1,
        "run": run.id,
        "step": step,
        "model": run.header.model.model_dump(),
        "input_shape": steps.input_shape,
        **steps.model_dump(exclude={"verbatim"}),
    }
