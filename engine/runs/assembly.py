"""Builds what a run trains with, from its recipe and data. Whatever cannot work is refused here."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.loaders.augmenting import AugmentingLoader
from trainreel.engine.data.loaders.memory import BatchLoader, in_memory_loader, text_loader
from trainreel.engine.data.loaders.prefetch import PrefetchingLoader
from trainreel.engine.data.loaders.streaming import StreamingLoader
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.errors import InputError, NotCompiled, listing
from trainreel.engine.experiment.records import ModelDescription
from trainreel.engine.models.specs import model_spec, refuse_preset_settings
from trainreel.engine.models.starting import freeze, load_first_weights
from trainreel.engine.optim.parameters import FlatParameters
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.planning import check_model_fits, checked_batch_size, new_plan
from trainreel.engine.runs.user_objects import UserObjects
from trainreel.engine.settings.plan import Plan
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.schedules import Plateau
from trainreel.engine.settings.sections import ModelSettings
from trainreel.engine.tasks.base import Objective
from trainreel.engine.training.devices import device_memory, keep_freed_memory
from trainreel.engine.training.dry_run import DryRun, dry_run, has_batch_norm
from trainreel.engine.training.evaluation import Evaluator
from trainreel.engine.training.extensions.validation import Best, monitor_sign
from trainreel.engine.training.updaters.compiling import why_not_compilable
from trainreel.engine.training.updaters.distributed import DistributedUpdater, refuse_what_does_not_distribute
from trainreel.engine.training.updaters.eager import Updater
from trainreel.engine.training.updaters.process_group import ProcessGroup
from trainreel.engine.training.updaters.stages import Stages

_SCORING_ROWS = 256
_RESIDENT_SHARE = 0.5
"""Of a GPU's memory, for data."""


@dataclass(frozen=True)
class Assembly:
    data: PreparedData
    updater: Updater
    evaluator: Evaluator
    best: Best
    plan: Plan
    model: ModelDescription
    samples_per_row: int
    """The streams, for text."""
    notes: tuple[str, ...]


def assemble(
    recipe: Recipe,
    data: PreparedData,
    own: UserObjects,
    device: torch.device,
    plan: Plan | None,
    process_group: ProcessGroup | None,
    on_progress: ProgressCallback,
    announce: Callable[[str], None],
    cleanup: ExitStack,
) -> Assembly:
    """Call it inside `torch_run_context`. With no plan, it makes one. The plan that it gives is what was had."""
    steps = data.description.preprocessing
    if process_group is not None:
        refuse_what_does_not_distribute(recipe, bool(data.tokens))
    torch.manual_seed(recipe.training.seed)  # again, since a user's file may have drawn numbers
    model, report = _model(recipe, steps, own, device, fresh=plan is None)
    objective = Objective(data.description, recipe, device, own.functions)
    probe = dry_run(model, objective, data, device)
    report = report.model_copy(update={"parameters": _count(model)})
    notes = [load_first_weights(model, Path(recipe.model.weights)) if recipe.model.weights and plan is None else ""]
    if probe.drifting and plan is None:
        notes.append(f"{listing(probe.drifting)} has no deterministic kernel, so this run may not repeat exactly.")
    freeze(model, recipe.model.freeze or ())
    is_preset = recipe.model.source is None and own.model is None
    best = Best(recipe.stop.monitor, monitor_sign(recipe.stop, probe.metrics))
    plan = plan or new_plan(
        recipe, data, probe, report.parameters, device, is_preset=is_preset and own.names() in ((), ("data",))
    )
    if process_group is not None and plan.compiled and recipe.training.compile is True:
        notes.append("The step is not compiled, since that is not done across ranks. The run trains eagerly.")
    plan = plan.model_copy(update={"ranks": process_group.size, "compiled": False} if process_group else {"ranks": 1})
    _check_combination(recipe, data, model, probe, plan, own)
    for stage in recipe.stages()[1:]:
        size = checked_batch_size(stage, data, probe, report.parameters, device)
        if bool(data.tokens) and stage.training.batch_size != recipe.training.batch_size:
            raise InputError("For text, training.batch_size cuts the text into streams. Start a new run to change it.")
        _check_combination(stage, data, model, probe, plan.model_copy(update={"batch_size": size}), own)
    torch.set_num_threads(plan.threads)
    if plan.window_rows is None:  # a streamed run has promised to keep its memory small
        keep_freed_memory()
    flat = FlatParameters(model, channels_last=is_preset or recipe.model.is_pretrained)  # own code may call .view
    cleanup.callback(flat.release)
    loader = _loader(recipe, data, plan, device, on_progress)
    cleanup.callback(loader.close)
    loader = AugmentingLoader(loader, recipe.data.augment, recipe.training.seed) if recipe.data.augment else loader
    stages = Stages(model, flat, objective, loader, steps, plan, has_batch_norm(model))
    for stage in recipe.stages()[1:]:
        stages.optimizer(str(stage.optimizer.kind))  # it refuses a model that is too large for it
    if plan.compiled and (refusal := _compile(stages, recipe, on_progress, announce)):
        plan, notes = plan.model_copy(update={"compiled": False}), [*notes, refusal]
    updater = Updater(stages, recipe) if process_group is None else DistributedUpdater(stages, recipe, process_group)
    is_text = bool(data.tokens)
    rows = updater.order.batch_size
    scoring_rows = rows if is_text else max(rows, min(4 * rows, _SCORING_ROWS))
    return Assembly(
        data,
        updater,
        Evaluator(model, objective, loader, steps, device, scoring_rows),
        best,
        plan,
        report,
        plan.batch_size if is_text else 1,
        tuple(notes),
    )


def describe_preset(recipe: Recipe, data: Preprocessing) -> ModelDescription:
    """Its name and size, found without the memory or the random numbers that building it takes."""
    spec = model_spec(recipe.model, data, None, fresh=False)
    try:
        with torch.device("meta"):
            return ModelDescription(name=spec.name, parameters=_count(spec.build()), code=spec.code)
    except RuntimeError as error:
        raise InputError(f"{spec.name} is too large for any memory. Lower the sizes in model.hidden.") from error


def _count(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def _model(
    recipe: Recipe, data: Preprocessing, own: UserObjects, device: torch.device, fresh: bool
) -> tuple[nn.Module, ModelDescription]:
    """Its parameters are counted after the trial batch, which lazy layers need."""
    if own.model is not None:
        if not isinstance(own.model, nn.Module):
            raise InputError(f"The model is a {type(own.model).__name__}. Give an instance of nn.Module.")
        refuse_preset_settings(recipe.model, tuple(set(ModelSettings.model_fields) - {"weights", "freeze"}))
        return own.model.to(device), ModelDescription(name=type(own.model).__name__, parameters=0)
    if recipe.model.source is None:
        check_model_fits(describe_preset(recipe, data).parameters, device)
    spec = model_spec(recipe.model, data, own.module, fresh=fresh)
    # Built on the CPU, so that a seed gives the same first weights on every device.
    return spec.build().to(device), ModelDescription(name=spec.name, parameters=0, code=spec.code)


def _check_combination(
    recipe: Recipe, data: PreparedData, model: nn.Module, probe: DryRun, plan: Plan, own: UserObjects
) -> None:
    rows, title = data.description.rows, recipe.method.title
    if has_batch_norm(model) and min(plan.batch_size, rows["train"]) < 2:
        raise InputError("Batch norm cannot train on one row at a time. Raise training.batch_size, or turn it off.")
    if not rows["validation"] and any(isinstance(schedule, Plateau) for schedule in recipe.schedules):
        raise InputError("A plateau schedule needs validation rows. Raise data.validation_fraction.")
    if recipe.data.augment and (len(data.description.preprocessing.input_shape) != 3 or recipe.method.full_batch):
        raise InputError("data.augment is for images that train in batches. Leave it out, or give data.shape.")
    if not recipe.method.full_batch:
        return
    if bool(data.tokens) or plan.window_rows is not None:
        raise InputError(
            f"{title} needs all {rows['train']:,} rows in one batch, which text and data larger than "
            "data.memory_mb cannot give. Choose another optimizer."
        )
    if recipe.training.precision != "float32":
        raise InputError(f"{title} compares losses, which needs more digits. Set training.precision to float32.")
    if probe.is_random or has_batch_norm(model):
        raise InputError(f"{title} compares losses, which dropout and batch norm would disturb. Turn them off.")
    is_squared = data.description.preprocessing.task == "regression" and own.functions.loss is None
    if recipe.optimizer.kind == "levenberg_marquardt" and not is_squared:
        raise InputError(f"{title} fits squared error only, as in regression. Use quasi_newton instead.")


def _compile(stages: Stages, recipe: Recipe, on_progress: ProgressCallback, announce: Callable[[str], None]) -> str:
    """Returns a note if the run has to train eagerly after all."""
    if (device := stages.flat.values.device).type == "cpu" and not why_not_compilable(device):
        announce("Compiling the step. That takes up to a minute, or seconds if this model was compiled before.")
    on_progress("Compiling the step", 0)
    try:
        stages.compile(recipe)
    except NotCompiled as reason:
        return f"The step is not compiled, since {reason}. The run trains eagerly."
    return ""


def _loader(
    recipe: Recipe, data: PreparedData, plan: Plan, device: torch.device, on_progress: ProgressCallback
) -> BatchLoader:
    if bool(data.tokens):
        return text_loader(data, plan.batch_size, recipe.data.window, device)
    size = 4 * sum(data.description.rows.values()) * math.prod(data.description.preprocessing.input_shape)
    stays_on_host = device.type == "cuda" and (plan.window_rows or size > _RESIDENT_SHARE * device_memory(device))
    home = torch.device("cpu") if stays_on_host else device
    loader: BatchLoader
    if plan.window_rows is None:
        loader = in_memory_loader(data, recipe.training.seed, home, on_progress)
    else:
        # h5py reads under one lock, so more than one worker seldom helps.
        workers = 1 if recipe.training.workers == "auto" else recipe.training.workers
        loader = StreamingLoader(data, recipe.training.seed, home, plan.window_rows, workers)
    return PrefetchingLoader(loader, device) if stays_on_host else loader
