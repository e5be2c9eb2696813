"""A stored run's weights, and its model rebuilt around them."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.prepare.scaling import input_preparer
from trainreel.engine.errors import InputError, shape_text
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.store import Damaged
from trainreel.engine.models import trust
from trainreel.engine.models.code import running, users_errors
from trainreel.engine.models.specs import model_spec
from trainreel.engine.training.state import Weights, unpack

Which = Literal["best", "last"]


@dataclass(frozen=True)
class Stored:
    which: Which
    step: int
    weights: Weights
    warning: str = ""


def stored_weights(reel: Reel, run: Run, which: Which | None) -> Stored:
    """By default, those that `stop.restore_best` selects. With no validation rows the last serve as the best."""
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
        state = unpack(reel.snapshot(run.id, holder))
    except Damaged as error:
        detail = f"run {run.id}'s snapshot at step {holder:,} fails its check"
        raise Damaged(reel.path, detail, "Resume or branch the run, which goes on from the one before it.") from error
    if holder != step and state["best"]["step"] != step:
        raise Damaged(reel.path, f"the best weights of run {run.id} are missing")
    weights = state["updater" if holder == step else "best"]["weights"]
    warning = "" if step else "These weights are from before the first step: they are untrained."
    if outcome.stop_reason in ("interrupted", "failed") and outcome.saved_step < outcome.steps:
        warning += f" The run was cut short, and is saved to step {outcome.saved_step:,}. Resume it for later weights."
    return Stored(which, step, weights, warning.strip())


@contextmanager
def rebuilt(run: Run, weights: Weights, *, trust_code: bool, given: nn.Module | None = None) -> Iterator[nn.Module]:
    """On the CPU, in eval mode. `given` is the user's own module, for a run that was handed one; it is copied."""
    header = run.header
    if given is None and "model" in header.given:
        raise InputError(
            f"Run {run.id} was handed its model in Python, and the file holds only the weights. "
            "Export them as .safetensors, or pass model= to trainreel.engine.export_weights."
        )
    with ExitStack() as cleanup, torch.random.fork_rng(devices=[]):
        module = None
        if given is None and header.code is not None:
            trust.require(header.code, None, agreed=trust_code)
            module = cleanup.enter_context(running(header.code, str(header.recipe.model.source)))
        if given is None:
            model = model_spec(header.recipe.model, header.data.preprocessing, module, fresh=False).build()
        else:
            model = copy.deepcopy(given).cpu()
        with users_errors("The weights do not fit the model"):
            model.load_state_dict(weights)
        yield model.eval()


@torch.no_grad()
def answers(model: nn.Module, steps: Preprocessing, stored: Values) -> Values:
    """Probabilities, or values in the target's units, for rows as a stack gives them."""
    inputs = torch.from_numpy(input_preparer(steps, stored.dtype)(stored))
    with users_errors("The model failed"):
        return answered(model, steps, inputs, torch.float64).numpy()


def answered(model: nn.Module, steps: Preprocessing, inputs: Tensor, dtype: torch.dtype) -> Tensor:
    if steps.task == "language":
        logits: Tensor = model(inputs.T)[0]
        return logits.transpose(0, 1).to(dtype).softmax(-1)
    return read_output(model(inputs).reshape(inputs.shape[0], -1), steps, dtype)


def read_output(output: Tensor, steps: Preprocessing, dtype: torch.dtype) -> Tensor:
    """As probabilities, or as values in the target's units."""
    output = output.reshape(output.shape[0], -1).to(dtype)
    if steps.outputs == 2 and steps.classes and output.shape[1] == 1:  # one logit, under a user's own loss
        output = torch.cat([torch.zeros_like(output), output], dim=1)
    if output.shape[1] != steps.outputs and not (steps.verbatim and steps.classes and output.shape[1] > steps.outputs):
        raise InputError(
            f"The model gives {shape_text(output.shape[1:])} values for a row, which cannot be read as "
            f"{steps.outputs:,} answers. Export its weights as .safetensors instead."
        )
    if steps.classes:
        return output.softmax(1)[:, : steps.outputs]
    scaling = steps.target_scaling
    return output * torch.tensor(scaling.scale, dtype=dtype) + torch.tensor(scaling.offset, dtype=dtype)
