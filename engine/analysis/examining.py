"""Reading a stored run's weights, and rebuilding its model or its whole trainer for a view."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn

from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.records import Header, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.store import Damaged
from trainreel.engine.models import trust
from trainreel.engine.models.code import running_code, user_errors
from trainreel.engine.models.networks import ModelSpec
from trainreel.engine.models.specs import model_spec
from trainreel.engine.optim.trained import model_weights
from trainreel.engine.runs.building import Builder, BuiltRun
from trainreel.engine.runs.planning import plan_here
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.training.serialization import Weights
from trainreel.engine.training.snapshot import Snapshot
from trainreel.engine.watched.snapshot import LoopSnapshot

Which = Literal["best", "last"]


@dataclass(frozen=True)
class StoredWeights:
    """A run's best or last weights, as read from its file."""

    which: Which
    step: int
    weights: Weights
    """The model's state dict."""
    warning: str
    with_outside: Weights
    """The state dict, with any other weights that the run has trained, such as a loss's own."""


def chosen_weights(run: Run, which: Which | None) -> tuple[Which, int]:
    """Return which weights are meant, and their step. By default `stop.restore_best` says so.

    With no validation the last are the best.
    """
    if which not in (None, "best", "last"):
        raise InputError(f"There are no {which} weights. Choose best or last.")
    which = which or ("best" if run.metadata.recipe.stop.restore_best else "last")
    step = run.outcome.best_step
    return ("last", run.outcome.saved_step) if which == "last" or step is None else ("best", step)


def stored_weights(reel: Reel, run: Run, which: Which | None) -> StoredWeights:
    """Read the `chosen_weights`."""
    run.require("export_weights")
    outcome = run.outcome
    which, step = chosen_weights(run, which)
    is_trained = isinstance(run.metadata, Header)
    weights = _trained_weights(reel, run, step) if is_trained else _watched_weights(reel, run, step)
    warning = "" if step else "These weights are from before the first step: they are untrained."
    if outcome.stop_reason in ("interrupted", "failed") and outcome.saved_step < outcome.steps:
        warning += f" The run was cut short, and is saved to step {outcome.saved_step:,}."
        warning += " Resume it for later weights." if is_trained else ""
    return StoredWeights(which, step, model_weights(weights), warning.strip(), weights)


def _trained_weights(reel: Reel, run: Run, step: int) -> Weights:
    # The best weights are in the snapshot of their own step, and in each later one.
    holder = step if step in reel.snapshot_steps(run.id) else run.outcome.saved_step
    try:
        state = Snapshot.from_bytes(reel.snapshot(run.id, holder))
    except Damaged as error:
        detail = f"run {run.id}'s snapshot at step {holder:,} fails its check"
        raise Damaged(reel.path, detail, "Resume or branch the run, which goes on from the one before it.") from error
    weights = state.scored_weights if holder == step else state.best["weights"]
    if weights is None or (holder != step and state.best["step"] != step):
        raise Damaged(reel.path, f"the best weights of run {run.id} are missing")
    return weights


def _watched_weights(reel: Reel, run: Run, step: int) -> Weights:
    if step not in (steps := reel.snapshot_steps(run.id)):
        way_out = "Export the last weights." if steps else "Its log says why, unless it has only just begun."
        raise InputError(f"Run {run.id} has no snapshot of its weights at step {step:,}. {way_out}")
    return LoopSnapshot.read(reel, run.id, step).weights


@contextmanager
def rebuilt(run: Run, weights: Weights, *, trust_code: bool, given: nn.Module | None = None) -> Iterator[nn.Module]:
    """Build the model on the CPU, in eval mode."""
    with stored_spec(run, trust_code=trust_code, given=given) as spec:
        yield with_weights(spec, weights)


@contextmanager
def stored_spec(run: Run, *, trust_code: bool, given: nn.Module | None = None) -> Iterator[ModelSpec]:
    """Yield how to build a run's model, from its checked settings and trusted code, or as a copy of `given`."""
    header = run.header
    if given is None and "model" in header.given:
        raise InputError(
            f"Run {run.id} was handed its model in Python, and the file holds only the weights. "
            "Export them as .safetensors, or pass model= to trainreel.export_weights or predict."
        )
    with ExitStack() as cleanup, torch.random.fork_rng(devices=[]):
        if given is not None:
            yield ModelSpec(type(given).__name__, lambda: copy.deepcopy(given).cpu(), "")
            return
        module = None
        if header.code is not None:
            trust.require(header.code, None, agreed=trust_code)
            module = cleanup.enter_context(running_code(header.code, str(header.recipe.model.source)))
        yield model_spec(header.recipe.model, header.data.preprocessing, module, fresh=False)


def with_weights(spec: ModelSpec, weights: Weights) -> nn.Module:
    """Build the model with these weights, in eval mode. Call it inside `stored_spec`."""
    model = spec.build()
    with user_errors("The weights do not fit the model"):
        model.load_state_dict(weights)
    return model.eval()


@contextmanager
def examined(builder: Builder, run: Run, replay_to: int | None = None) -> Iterator[BuiltRun]:
    """Build a stored run with its latest fixes, and no weights loaded yet. It is compiled only to replay exactly."""
    if replay_to is None:
        plan = plan_here(run.header.plans[-1]).model_copy(update={"compiled": False})
    else:
        plan = plan_here(run.header.plan_at(replay_to))
    with ExitStack() as cleanup:
        built = builder.for_looking().build_stored(run, plan, cleanup)
        built.trainer.updater.follow(run.header.recipe.having({"samples": run.settings_at(run.outcome.steps).samples}))
        yield built


@contextmanager
def examined_with(builder: Builder, run: Run, stored: StoredWeights) -> Iterator[BuiltRun]:
    """Build a stored run as `examined` does, with these weights in its model."""
    with examined(builder, run) as built:
        built.trainer.parts.load_weights(stored.with_outside)
        yield built


@contextmanager
def examined_recipe(builder: Builder, recipe: Recipe) -> Iterator[BuiltRun]:
    """Build a new run only to look at it. It is neither compiled nor recorded."""
    with ExitStack() as cleanup:
        yield builder.for_looking().build_new(recipe.changed({"training.compile": False}), cleanup)


def some_batches(built: BuiltRun, rows: int, at_once: int) -> Iterator[Batch]:
    """Yield training rows from all over or, if they are streamed, those that are at hand."""
    trainer = built.trainer
    position, sampler = trainer.updater.position, trainer.updater.sampler
    if trainer.task.traits.carries_state:  # only the first batch needs no state from before it
        yield trainer.loader.get_batch(Span(0, False, 0, sampler.batch_size))
        return
    span = Span(0, True, 0, min(rows, sampler.rows))
    if built.plan.window_rows is not None:
        start = max(min(position.row, sampler.rows - rows), 0)
        span = Span(position.epoch, position.shuffled or not position.row, start, min(start + rows, sampler.rows))
    for start in range(span.start, span.stop, at_once):
        yield trainer.loader.get_batch(span._replace(start=start, stop=min(start + at_once, span.stop)))


@contextmanager
def watching_outputs(layers: dict[str, nn.Module], on_output: Callable[[str, Tensor], None]) -> Iterator[None]:
    """Pass on each layer's name and output as it finishes, which an inner layer does before the one that holds it."""

    def hook(name: str, layer: nn.Module, inputs: object, output: object) -> None:
        first = output[0] if isinstance(output, tuple) else output
        if isinstance(first, Tensor):
            on_output(name, first)

    with ExitStack() as hooks:
        for name, layer in layers.items():
            hooks.enter_context(layer.register_forward_hook(partial(hook, name)))
        yield
