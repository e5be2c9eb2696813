"""Putting a LightningModule's own step, optimizers, knobs and data among a run's user objects."""

import math
from dataclasses import replace
from typing import Any

from trainreel.engine.data.description import DataDescription, Preprocessing
from trainreel.engine.errors import InputError, listing
from trainreel.engine.models.code import user_errors
from trainreel.engine.models.specs import model_spec
from trainreel.engine.runs.lightning.adapter import LightningAdapter
from trainreel.engine.runs.lightning.hooks import (
    DATA_HOOKS,
    data_module_in,
    gives_loaders,
    has_written,
    loaders_of,
    trains_itself,
    uncalled_hooks,
)
from trainreel.engine.runs.lightning.stand_in import StandInTrainer
from trainreel.engine.runs.signatures import check_fit
from trainreel.engine.runs.user_objects import UserObjects
from trainreel.engine.settings.optimizer import OWN
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.tasks import TASKS


def with_lightning_data(user: UserObjects, recipe: Recipe) -> UserObjects:
    """Return the objects with the DataLoaders of a LightningDataModule or, if there is no data, of the model."""
    source = user.data.get("train") if isinstance(user.data, dict) else None
    kind = user.lightning_class
    if user.data is None and recipe.data.path is None and kind and has_written(kind, "train_dataloader"):
        # The run's own model is built later, under its seed. This one is asked only for the data.
        nothing = Preprocessing(task=next(iter(TASKS)), inputs=(), target=(), stored_shape=(1,))
        source = user.model or model_spec(recipe.model, nothing, user.module, fresh=False).build()
    elif user.data is None and recipe.data.path is None and user.module and (found := data_module_in(user.module)):
        with user_errors(f"{found.__name__}() failed, so define datasets() to return one"):
            source = found()
    if not gives_loaders(source):
        return user
    others = (
        {split: rows for split, rows in user.data.items() if split != "train"} if isinstance(user.data, dict) else {}
    )
    return replace(user, data=loaders_of(source) | others, data_module=source)


def with_lightning(
    user: UserObjects, model: Any, recipe: Recipe, data: DataDescription
) -> tuple[UserObjects, LightningAdapter | None]:
    """Return the objects with the module's own methods, where nothing else was given, and the adapter behind them."""
    if user.lightning_class is None or not trains_itself(type(model)):
        return user, None
    adapter = LightningAdapter(model, _stand_in(recipe, data, user.data_module))
    own: dict[str, Any] = {"training_step": adapter.training_step, "validation_step": adapter.validation_step}
    if has_written(type(model), "configure_optimizers"):
        own["configure_optimizers"] = adapter.configure_optimizers
    if isinstance(knobs := vars(model).get("knobs"), dict):
        own["knobs"] = check_fit("knobs", knobs)
    if adapter.is_manual and (user.configure_optimizers or recipe.optimizer.kind not in (None, OWN)):
        raise InputError("The module steps its own optimizers. Leave optimizer.kind and configure_optimizers out.")
    own = {name: value for name, value in own.items() if name not in user.named}
    bound = user.having(own | {"around_split": adapter.around_split})
    return replace(bound, adapt_optimizers=adapter.adapt_optimizers), adapter


def lightning_warnings(user: UserObjects, model: Any, adapter: LightningAdapter | None) -> list[str]:
    """Return what a new run must say of the parts of a LightningModule that it does not use."""
    name = type(model).__name__
    if adapter is None:
        text = f"{name}'s own training_step and optimizers are not used, since a loss or a step was given beside it."
        return [text] if trains_itself(type(model)) else []
    warnings = []
    if hooks := uncalled_hooks(type(model), DATA_HOOKS if type(user.data_module) is type(model) else ()):
        warnings.append(f"These hooks of {name} are not called: {listing(hooks, most=40)}.")
    if adapter.odd_reductions:
        warnings.append(f"The mean is taken of {listing(sorted(adapter.odd_reductions))}, whatever reduce_fx says.")
    return warnings


def _stand_in(recipe: Recipe, data: DataDescription, data_module: Any) -> StandInTrainer:
    training, stop = recipe.training, recipe.completed(None).stop
    rows = data.training_samples
    size = rows if training.batch_size == "auto" else training.batch_size
    whole = math.floor if training.last_batch == "drop" else math.ceil
    steps_per_epoch = max(whole(rows / (size * training.accumulate)), 1)
    epochs = stop.max_epochs if isinstance(stop.max_epochs, float) else None
    steps = stop.max_steps if isinstance(stop.max_steps, int) else None
    return StandInTrainer(
        max_epochs=math.ceil(epochs) if epochs else None,
        max_steps=steps or -1,
        estimated_stepping_batches=min(math.ceil(epochs * steps_per_epoch) if epochs else math.inf, steps or math.inf),
        num_training_batches=max(whole(rows / size), 1),
        accumulate_grad_batches=training.accumulate,
        datamodule=data_module,
    )
