"""Builds a trainer from a recipe and prepared data: the model, the task, the plan, the loader and the updater."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.loaders.augmenting import AugmentingLoader
from trainreel.engine.data.loaders.base import BatchLoader
from trainreel.engine.data.loaders.building import make_loader
from trainreel.engine.data.loaders.prefetch import PrefetchingLoader
from trainreel.engine.data.prepare.datasets import DatasetData
from trainreel.engine.data.prepare.fixing import Fixer
from trainreel.engine.data.prepare.prepared import PreparedData, with_float_type
from trainreel.engine.devices.choosing import kind_of
from trainreel.engine.devices.cpu import keep_freed_memory
from trainreel.engine.devices.kind import CPU
from trainreel.engine.errors import InputError, NotCompiled, listing
from trainreel.engine.experiment.events import EventListener
from trainreel.engine.experiment.records import ModelDescription, Note
from trainreel.engine.models.products import has_onednn, onednn_is_faster, using_onednn
from trainreel.engine.models.specs import model_spec, refuse_built_in_settings
from trainreel.engine.models.starting import freeze, load_first_weights
from trainreel.engine.optim.parameters import FlatParameters, Parameters, can_be_flat
from trainreel.engine.optim.torch_optimizer import TorchOptimizer
from trainreel.engine.optim.trained import TrainedParts
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.layout import moved_by_forward, takes_channels_last
from trainreel.engine.runs.lending import lent, optimizers_left_alone, start_training
from trainreel.engine.runs.lightning.adapter import LightningAdapter
from trainreel.engine.runs.lightning.binding import lightning_warnings, with_lightning
from trainreel.engine.runs.model_calls import find_calls, warning_on_inputs
from trainreel.engine.runs.own_code_checks import own_code_warnings, refuse_outlasting_scheduler
from trainreel.engine.runs.own_optimizer import note_on_parameters, users_optimizers, with_own_settings
from trainreel.engine.runs.planning import check_model_fits, earlier_plan, is_too_small, new_plan
from trainreel.engine.runs.refusals import refuse_compiling_own_code, refuse_what_cannot_train
from trainreel.engine.runs.user_objects import UserObjects, require_module
from trainreel.engine.settings.fixes import FIX_KEYS
from trainreel.engine.settings.monitor import monitor_sign
from trainreel.engine.settings.plan import Plan
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.sections import ModelSettings
from trainreel.engine.tasks.base import Task, make_task
from trainreel.engine.training.dry_run import DryRun, FirstBatchFailed, dry_run
from trainreel.engine.training.extensions.validation import BestWeights, check_monitor
from trainreel.engine.training.trainer import Trainer
from trainreel.engine.training.updaters.base import Updater
from trainreel.engine.training.updaters.distributed import DistributedUpdater, refuse_what_does_not_distribute
from trainreel.engine.training.updaters.eager import EagerUpdater
from trainreel.engine.training.updaters.fused import FusedUpdater
from trainreel.engine.training.updaters.process_group import ProcessGroup

_RESIDENT_SHARE = 0.5
"""The share of a GPU's memory that data may take."""


@dataclass
class Assembler:
    """Builds one trainer. Use it inside `torch_run_context`; what must be undone afterwards goes onto `cleanup`."""

    recipe: Recipe
    """The run's settings. A new run's are completed during assembly, once the optimizer is known."""
    data: PreparedData
    user: UserObjects
    cleanup: ExitStack
    ranks: ProcessGroup | None
    _: KW_ONLY
    listener: EventListener
    on_progress: ProgressCallback
    notes: list[str] = field(default_factory=list)
    """What the run's log should say about how it was built."""
    warnings: list[str] = field(default_factory=list)
    """Notes that a Python program is also given as warnings."""
    _lightning: LightningAdapter | None = field(default=None, init=False)

    def assemble(self, device: torch.device, plan: Plan | None) -> tuple[Trainer, Plan, ModelDescription]:
        """Build by a stored plan, or make one. The returned plan records any fallback, such as a failed compile."""
        recipe, is_new = self.recipe, plan is None
        if self.ranks is not None:
            refuse_what_does_not_distribute(recipe, self.data.description.preprocessing.traits)
        model, name, code, task, found = self._tried_model(device, is_new)
        if is_new:
            self.notes.extend(dict.fromkeys(task.notes))
        if is_new and recipe.model.weights:
            self.notes.append(load_first_weights(model, Path(recipe.model.weights)))
        if is_new and found.nondeterministic:
            operations = listing(found.nondeterministic)
            self.notes.append(f"{operations} has no deterministic kernel, so this run may not repeat exactly.")
        freeze(model, recipe.model.freeze or ())
        trained, own = self._trained_parts(model, found, is_new)
        fixer = Fixer(self.data)
        if is_new:
            self.recipe = _with_checked_fixes(self.recipe, fixer, least_rows=2 if found.has_batch_norm else 1)
        recipe = self.recipe
        if self.user.functions.split_metrics is None:  # whose names show only at the first validation
            check_monitor(recipe.stop.monitor, found.metrics)
        best = BestWeights(recipe.stop.monitor, monitor_sign(recipe.stop))
        plan = self._for_ranks(plan or self._new_plan(model, task, found))
        refuse_what_cannot_train(recipe, self.data, task, found, plan)
        torch.set_num_threads(plan.threads)
        if plan.window_rows is None:  # a streamed run has promised to keep its memory small
            keep_freed_memory()
        if plan.kernels == "onednn":
            self.cleanup.enter_context(using_onednn(model))
        calls = find_calls(model, task, self.data) if is_new and isinstance(self.data, DatasetData) else ()
        on_inputs = warning_on_inputs(model, task, self.data) if is_new else ""
        parameters, loader = self._parameters(trained, task, plan), self._loader(plan, task.device)
        parts = {"model": model, "task": task, "parameters": parameters, "loader": loader}
        updater = self._updater(plan, **parts, fixer=fixer, trained_parts=trained, users_optimizer=own)
        if self._lightning is not None:
            self._lightning.follow(updater)
        if is_new and recipe.code_rules > 1:
            refuse_outlasting_scheduler(updater)
            self.warnings += [on_inputs, *lightning_warnings(self.user, model, self._lightning)]
            self.warnings += own_code_warnings(self.user, updater, best.sign)
        plan = plan.model_copy(update={"compiled": isinstance(updater, FusedUpdater)})
        description = ModelDescription(
            name=name, parameters=found.parameters, code=code, calls=calls, warning=on_inputs
        )
        return Trainer(updater, best, self.user.extensions), plan, description

    def _trained_parts(
        self, model: nn.Module, found: DryRun, is_new: bool
    ) -> tuple[TrainedParts, TorchOptimizer | None]:
        """Return all that trains, and the user's optimizer if the run takes it. This completes a new run's recipe."""
        recipe, user = self.recipe, self.user
        loss = user.functions.loss if recipe.code_rules > 1 and isinstance(user.functions.loss, nn.Module) else None
        configured = users_optimizers(user.configure_optimizers, model, recipe, has_ranks=self.ranks is not None)
        parts, own = TrainedParts(model, loss, configured.tensors if configured else ()), None
        if configured is not None:
            if user.are_left_alone:
                self.cleanup.enter_context(optimizers_left_alone(configured, parts.others))
            own = user.adapt_optimizers(configured, [*parts.trainable().values(), *found.leaves])
            self.cleanup.callback(own.clear_gradients)
        if is_new:
            if own is not None:
                recipe, notes = with_own_settings(recipe, own)
                self.warnings += [*notes, *own.configured.notes()]
            elif user.configure_optimizers is not None:
                kind = recipe.optimizer.kind
                reason = f"optimizer.kind is set to {kind}"
                self.warnings.append(f"configure_optimizers is not used, since {reason}. Set it to own.")
            self.warnings += note_on_parameters(parts, configured, found.leaves)
            task = self.data.description.preprocessing.task
            self.recipe = recipe.with_knobs(user.functions.knobs or {}).completed(task)
            self.recipe.check()
        elif self.recipe.knobs.keys() != Recipe().with_knobs(user.functions.knobs or {}).knobs.keys():
            raise InputError(f"The run has the knobs {listing(self.recipe.knobs)}. Give the same ones.")
        return parts, own

    @property
    def _is_built_in(self) -> bool:
        return self.recipe.model.source is None and self.user.model is None

    @property
    def _may_be_channels_last(self) -> bool:
        """Whether the model may have its channels last. A user's may not, since its code may call `.view`."""
        return self._is_built_in or self.recipe.model.is_pretrained

    def _tried_model(self, device: torch.device, is_new: bool) -> tuple[nn.Module, str, str, Task, DryRun]:
        """Build the model and try a batch. `auto` goes on to the CPU if the batch fails on a GPU, or is too small."""
        recipe = self.recipe
        is_planned = recipe.plan is not None and recipe.plan.device == str(device)
        may_leave = is_new and device != CPU and recipe.training.device == "auto" and not is_planned
        torch.manual_seed(recipe.training.seed)  # again, since a user's file may have drawn numbers
        model, name, code = self._model(device, is_new)
        if is_new and next((each.dtype for each in model.parameters()), None) == torch.float64:
            self.data = with_float_type(self.data, "float64")
        start_training(model, keeps_eval_layers=recipe.code_rules > 1)
        user, self._lightning = with_lightning(self.user, model, recipe, self.data.description)
        for module in user.functions.modules:
            self._lend(module, device)
        if (knobs := user.functions.knobs) is not None:
            self.cleanup.callback(knobs.update, dict(knobs))
        task = make_task(self.data.description, recipe, user.functions, device)
        try:
            found = dry_run(model, task, self.data)
        except FirstBatchFailed as error:
            if not may_leave:
                raise
            reason = f"a first batch failed there{error.failure}"
        else:
            if not (may_leave and is_too_small(recipe, task, found)):
                self.user = user
                return model, name, code, task, found
            reason = "the CPU is faster for a model this small"
        self.notes.append(f"{device.type.upper()} is not used, since {reason}.")
        return self._tried_model(CPU, is_new)

    def _lend(self, module: nn.Module, device: torch.device) -> nn.Module:
        self.cleanup.enter_context(lent(module, device, restores_values=self.user.are_left_alone))
        return module

    def _model(self, device: torch.device, is_new: bool) -> tuple[nn.Module, str, str]:
        """Return the model on the device, its name, and plain PyTorch that builds it if there is any."""
        settings, given, preprocessing = self.recipe.model, self.user.model, self.data.description.preprocessing
        if given is not None:
            require_module(given)
            refuse_built_in_settings(settings, tuple(set(ModelSettings.model_fields) - {"weights", "freeze", "output"}))
            return self._lend(given, device), type(given).__name__, ""
        if settings.source is None:
            check_model_fits(describe_built_in(self.recipe, preprocessing).parameters, device)
        spec = model_spec(settings, preprocessing, self.user.module, fresh=is_new)
        # Built on the CPU, so that a seed gives the same first weights on every device.
        return spec.build().to(device), spec.name, spec.code

    def _for_ranks(self, plan: Plan) -> Plan:
        if self.ranks is None:
            return plan.model_copy(update={"ranks": 1})
        if plan.compiled and self.recipe.training.compile is True:
            self.notes.append("The step is not compiled, since that is not done across ranks. The run trains eagerly.")
        return plan.model_copy(update={"ranks": self.ranks.size, "compiled": False})

    def _new_plan(self, model: nn.Module, task: Task, found: DryRun) -> Plan:
        recipe, earlier = self.recipe, earlier_plan(self.recipe, self.data)
        plan = new_plan(recipe, self.data, task, found, may_compile=self._is_built_in and not self.user.has_code)
        is_plain = self._is_built_in and recipe.training.precision == "float32" and task.device == CPU
        if earlier:
            is_onednn = earlier.kernels == "onednn" and has_onednn()
        else:
            is_onednn = onednn_is_faster(model, min(plan.batch_size, task.largest_batch_size))
        channels_last = self._may_be_channels_last and takes_channels_last(model, task, self.data)
        chosen = {"kernels": "onednn" if is_plain and is_onednn else "torch", "channels_last": channels_last}
        return plan.model_copy(update=chosen)

    def _parameters(self, parts: TrainedParts, task: Task, plan: Plan) -> Parameters:
        model, outside = parts.model, parts.outside()
        trains_outside = any(each.requires_grad for each in outside.values())
        if self.recipe.method.is_users or trains_outside or not can_be_flat(model):
            return Parameters(model, outside)
        if plan.step_rules == 1 and not self._is_built_in and (moved := moved_by_forward(model, task, self.data)):
            self.notes.append(
                f"The model moves {listing(moved)} to new memory, so by the rules of this run's plan they are not "
                "trained. Start a new run, with no stored plan."
            )
        channels_last = self._may_be_channels_last if plan.channels_last is None else plan.channels_last
        flat = FlatParameters(model, channels_last=channels_last)
        self.cleanup.callback(flat.release)
        return flat

    def _loader(self, plan: Plan, device: torch.device) -> BatchLoader:
        recipe, description = self.recipe, self.data.description
        rows = sum(description.rows[split] for split in self.data.splits)
        size = 4 * rows * math.prod(description.preprocessing.by_row.input_shape)
        kind = kind_of(device)
        is_too_large = kind.has_own_memory and (plan.window_rows or size > _RESIDENT_SHARE * kind.memory(device))
        stays_on_host = is_too_large and not isinstance(self.data, DatasetData)  # whose loader moves each batch itself
        home = CPU if stays_on_host else device
        loader = make_loader(self.data, recipe, plan, home, self.on_progress)
        self.cleanup.callback(loader.close)
        if stays_on_host:
            loader = PrefetchingLoader(loader, kind.copier(device))
        return AugmentingLoader(loader, recipe, description) if recipe.data.augment else loader

    def _updater(self, plan: Plan, **parts: Any) -> Updater:
        is_users = self.user.has_code or self.user.module is not None
        parts |= {"recipe": self.recipe, "plan": plan, "runs_users_code": is_users and plan.code_rules > 1}
        if self.ranks is not None:
            return DistributedUpdater(ranks=self.ranks, **parts)
        if plan.compiled:
            self.on_progress("Compiling the step", 0)
            try:
                refuse_compiling_own_code(self.recipe, self.data, has_step=self.user.has_step)
                return FusedUpdater(on_wait=self._while_compiling(), **parts)
            except NotCompiled as reason:
                self.notes.append(f"The step is not compiled, since {reason}. The run trains eagerly.")
        return EagerUpdater(**parts)

    def _while_compiling(self) -> Callable[[], None]:
        """Return what to call while the compiler runs. It says once that this takes time, and notices a stop."""
        text = "Compiling the step. That takes up to a minute, or seconds if this model was compiled before."
        unsaid = [Note(step=0, text=text)]

        def on_wait() -> None:
            if unsaid:
                self.listener(unsaid.pop())
            self.on_progress("Compiling the step", 0)

        return on_wait


def _with_checked_fixes(recipe: Recipe, fixer: Fixer, *, least_rows: int) -> Recipe:
    """Return the recipe with its first and its scripted fixes as the data spells them, or raise `InputError`."""
    checked = partial(fixer.checked, least_rows=least_rows)
    first = {key: checked(key, recipe[key]) for key in FIX_KEYS if recipe[key]}
    edits = [
        edit.model_copy(update={"value": checked(edit.setting, edit.value)}) if edit.setting in FIX_KEYS else edit
        for edit in recipe.edits
    ]
    return recipe.changed(first).model_copy(update={"edits": tuple(edits)})


def describe_built_in(recipe: Recipe, data: Preprocessing) -> ModelDescription:
    """Return a built-in network's name and size, without the memory or the random numbers that building it takes."""
    spec = model_spec(recipe.model, data, None, fresh=False)
    try:
        with torch.device("meta"):
            count = sum(parameter.numel() for parameter in spec.build().parameters())
    except RuntimeError as error:
        raise InputError(f"{spec.name} is too large for any memory. Lower the sizes in model.hidden.") from error
    return ModelDescription(name=spec.name, parameters=count, code=spec.code)
