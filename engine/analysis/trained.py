"""A stored run's weights, and its model rebuilt around them."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Literal

import torch
from torch import nn

from trainreel.engine.arrays import Values
from trainreel.engine.data.prepare.scaling import input_preparer
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.store import Damaged
from trainreel.engine.models import trust
from trainreel.engine.models.code import running_code, user_errors
from trainreel.engine.models.specs import model_spec
from trainreel.engine.tasks.base import Task
from trainreel.engine.training.serialization import Weights
from trainreel.engine.training.snapshot import Snapshot

Which = Literal["best", "last"]


@dataclass(frozen=True)
class StoredWeights:
    """A run's best or last weights, as read from its file."""

    which: Which
    step: int
    weights: Weights
    warning: str = ""


def stored_weights(reel: Reel, run: Run, which: Which | None) -> StoredWeights:
    """Read weights, by default those that `stop.restore_best` selects. With no validation the last are the best."""
    outcome = run.outcome
    if which not in (None, "best", "last"):
        raise InputError(f"There are no {which} weights. Choose best or last.")
    which = which or ("best" if run.header.recipe.stop.restore_best else "last")
    which, step = (
        ("last", outcome.saved_step) if which == "last" or outcome.best_step is None else ("best", outcome.best_step)
    )
    # The best weights are in the snapshot of their own step, and in each later one.
    holder = step if step in reel.snapshot_steps(run.id) else outcome.saved_step
    try:
        state = Snapshot.from_bytes(reel.snapshot(run.id, holder))
    except Damaged as error:
        detail = f"run {run.id}'s snapshot at step {holder:,} fails its check"
        raise Damaged(reel.path, detail, "Resume or branch the run, which goes on from the one before it.") from error
    weights = state.weights if holder == step else state.best["weights"]
    if weights is None or (holder != step and state.best["step"] != step):
        raise Damaged(reel.path, f"the best weights of run {run.id} are missing")
    warning = "" if step else "These weights are from before the first step: they are untrained."
    if outcome.stop_reason in ("interrupted", "failed") and outcome.saved_step < outcome.steps:
        warning += f" The run was cut short, and is saved to step {outcome.saved_step:,}. Resume it for later weights."
    return StoredWeights(which, step, weights, warning.strip())


@contextmanager
def rebuilt(run: Run, weights: Weights, *, trust_code: bool, given: nn.Module | None = None) -> Iterator[nn.Module]:
    """Build the model on the CPU, in eval mode. `given` is the user's module, if the run had one; it is copied."""
    header = run.header
    if given is None and "model" in header.given:
        raise InputError(
            f"Run {run.id} was handed its model in Python, and the file holds only the weights. "
            "Export them as .safetensors, or pass model= to trainreel.export_weights."
        )
    with ExitStack() as cleanup, torch.random.fork_rng(devices=[]):
        module = None
        if given is None and header.code is not None:
            trust.require(header.code, None, agreed=trust_code)
            module = cleanup.enter_context(running_code(header.code, str(header.recipe.model.source)))
        if given is None:
            model = model_spec(header.recipe.model, header.data.preprocessing, module, fresh=False).build()
        else:
            model = copy.deepcopy(given).cpu()
        with user_errors("The weights do not fit the model"):
            model.load_state_dict(weights)
        yield model.eval()


@torch.no_grad()
def predict_rows(model: nn.Module, task: Task, stored: Values) -> Values:
    """Return the model's answers for rows as they are stored, before any preprocessing."""
    inputs = torch.from_numpy(input_preparer(task.preprocessing, stored.dtype)(stored))
    with user_errors("The model failed"):
        return task.predict(model, inputs, torch.float64).numpy()
