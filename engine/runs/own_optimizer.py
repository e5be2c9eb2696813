"""Making a user's own optimizer for a run, and completing the recipe with the settings that it has."""

from typing import Any

from torch import Tensor, nn

from trainreel.engine.errors import InputError, Unfit, listing
from trainreel.engine.models.code import user_errors
from trainreel.engine.optim.configured import Configured, read_configured
from trainreel.engine.optim.torch_optimizer import TorchOptimizer
from trainreel.engine.optim.trained import OUTSIDE, TrainedParts
from trainreel.engine.settings.catalog import SETTINGS
from trainreel.engine.settings.optimizer import OWN
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.values import spell


def users_optimizers(function: Any, model: nn.Module, recipe: Recipe, *, has_ranks: bool) -> Configured | None:
    """Return what the user's `configure_optimizers` gives, unless there is none or `optimizer.kind` names another."""
    kind = recipe.optimizer.kind
    if kind == OWN and function is None:
        raise InputError("optimizer.kind is own, but your code has no configure_optimizers. Choose another kind.")
    if function is None or kind not in (None, OWN):
        return None
    if has_ranks:
        raise Unfit("configure_optimizers", "several ranks need a built-in optimizer", "Train without torchrun.")
    with user_errors("configure_optimizers failed"):
        configured = read_configured(function(model))
    if set(configured.tensors).isdisjoint(model.parameters()):
        reason = "its optimizer holds none of the model's parameters"
        raise Unfit("configure_optimizers", reason, "Make it from the model that the function is given.")
    return configured


def with_own_settings(recipe: Recipe, optimizer: TorchOptimizer) -> tuple[Recipe, list[str]]:
    """Return the recipe with the optimizer's settings where it has none, and a note on those that it overrides."""
    own = optimizer.settings
    typed = {f"optimizer.{name}": value for name, value in recipe.optimizer if value is not None and name != "kind"}
    if unused := [key for key in typed if key not in own]:
        label = SETTINGS[unused[0]].label.lower()
        raise Unfit(
            "configure_optimizers", f"its {optimizer.configured.title} has no {label}", f"Leave {unused[0]} out."
        )
    overridden = [
        f"{key} is {spell(value)}, not {spell(own[key])}"
        for key, value in typed.items()
        if own[key] not in (value, "off")
    ]
    notes = [f"The settings override configure_optimizers: {listing(overridden)}."] if overridden else []
    return recipe.changed({"optimizer.kind": OWN, **own, **typed}), notes


def note_on_parameters(parts: TrainedParts, configured: Configured | None, leaves: list[Tensor]) -> list[str]:
    """Say which parameters train that one might not expect to, or do not train though the loss depends on them."""
    trainable, notes = parts.trainable(), []
    if configured is None:
        if names := [name.removeprefix(OUTSIDE) for name in trainable if name.startswith(OUTSIDE)]:
            notes.append(f"The loss's own parameters train too: {listing(names, most=4)}.")
    else:
        held = set(configured.tensors)
        if names := [name.removeprefix(OUTSIDE) for name, tensor in trainable.items() if tensor not in held]:
            notes.append(f"configure_optimizers leaves out {listing(names, most=4)}, which will not change.")
    if strangers := set(leaves) - {*parts.parameters(), *parts.others}:
        notes.append(
            f"The loss depends on parameters outside the model, {len(strangers):,} in all, which will not change. "
            "To train them, keep them in the model, or in an nn.Module that is called loss."
        )
    return notes
