"""Warnings before a run's first step, where it may use the user's code differently from how they meant it."""

import torch
from torch import nn

from trainreel.engine.errors import InputError, listing
from trainreel.engine.runs.lightning.hooks import trains_itself
from trainreel.engine.runs.user_objects import UserObjects
from trainreel.engine.settings.scheduling import FOREVER, steps_left
from trainreel.engine.settings.triggers import RunProgress
from trainreel.engine.training.updaters.base import Updater

_METHODS = {"configure_optimizers": "model", "training_step": "model, batch"}


def own_code_warnings(user: UserObjects, updater: Updater, sign: int) -> list[str]:
    """Return the warnings. `sign` is 1 if the lowest `stop.monitor` is the best, and −1 if the highest is."""
    warnings = [*_passed_over(user, updater.model), *_on_optimizers(user, updater, sign)]
    functions, target = user.functions, updater.task.guessed_target
    is_measured = functions.metrics or functions.test_metrics or functions.split_metrics
    if is_measured and target.removeprefix("batch[")[:1].isdigit() and target != "batch[1]":
        warnings.append(f'Your metrics get {target} as the target. For another, have the step return it as "target".')
    return warnings


def refuse_outlasting_scheduler(updater: Updater) -> None:
    """Refuse a run that is sure to be longer than a scheduler of its steps can last."""
    recipe, own = updater.recipe, updater.users_optimizer
    if own is None or any(edit.setting.startswith("stop.") for edit in recipe.edits):
        return
    steps = steps_left(recipe, RunProgress(), updater.sampler.epochs_per_step)
    for each in own.configured.schedulers:
        if each.interval == "step" and (each.scheduler_steps or FOREVER) < steps // each.frequency < FOREVER:
            raise InputError(f"The run has {steps:,} steps. {each.past_its_end()}")


def _passed_over(user: UserObjects, model: nn.Module) -> list[str]:
    """Name what looks like the user's optimizer, loss or step, but is not where a run looks for one."""
    warnings = [
        f"The model's method {name} is not used. To have it used, call it from a function {name}({parameters})."
        for name, parameters in _METHODS.items()
        if hasattr(type(model), name) and name not in user.named and not trains_itself(type(model))
    ]
    members = vars(user.module).items() if user.module else ()
    optimizers = [name for name, value in members if isinstance(value, torch.optim.Optimizer)]
    if optimizers and user.configure_optimizers is None:
        warnings.append(f"The file's {listing(optimizers)} is not used. Make it in configure_optimizers(model).")
    losses = [name for name, value in members if isinstance(value, nn.modules.loss._Loss)]
    if losses and not user.functions.has_loss:
        warnings.append(f"The file's {listing(losses)} is not used. To have it used, add: loss = {losses[0]}")
    return warnings


def _on_optimizers(user: UserObjects, updater: Updater, sign: int) -> list[str]:
    if updater.users_optimizer is None:
        return []
    configured, monitor = updater.users_optimizer.configured, updater.recipe.stop.monitor
    warnings = [
        f"ReduceLROnPlateau has the mode {each.scheduler.mode}, but is given the validation {monitor}, whose best is "
        f"its {'lowest' if sign > 0 else 'highest'}. Set stop.monitor to the metric that it is meant for."
        for each in configured.schedulers
        if each.needs_metric and each.interval != "manual" and each.monitor in (None, monitor)
        if (each.scheduler.mode == "min") != (sign > 0)
    ]
    if len(configured.optimizers) > 1 and user.lightning_class is None:
        warnings.append(
            "All the optimizers step on the one loss. Networks with opposed losses, as in a GAN, need a "
            "LightningModule with manual optimization."
        )
    return warnings
