"""Settings that are each valid, but cannot train together, or not with this model and data."""

from trainreel.engine.data.prepare.datasets import DatasetData
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.errors import InputError, NotCompiled, listing
from trainreel.engine.runs.planning import checked_batch_size
from trainreel.engine.settings.plan import Plan
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.schedules import Plateau
from trainreel.engine.tasks.base import Task
from trainreel.engine.training.dry_run import DryRun


def refuse_what_cannot_train(recipe: Recipe, data: PreparedData, task: Task, found: DryRun, plan: Plan) -> None:
    """Check the recipe as it starts, and after each edit of the optimizer's kind or the batch size."""
    _check(recipe, data, task, found, plan)
    for later in recipe.variants()[1:]:
        size = checked_batch_size(later, data, task, found)
        if task.traits.carries_state and later.training.batch_size != recipe.training.batch_size:
            raise InputError("For text, training.batch_size cuts the text into streams. Start a new run to change it.")
        _check(later, data, task, found, plan.model_copy(update={"batch_size": size}))


def refuse_compiling_own_code(recipe: Recipe, data: PreparedData, *, has_step: bool) -> None:
    """Raise `NotCompiled` for what a trace would freeze, or could not follow."""
    own = {"training_step": has_step, "optimizer": recipe.method.is_users, "knobs": bool(recipe.knobs)}
    if names := [name for name, is_there in (own | {"Dataset": isinstance(data, DatasetData)}).items() if is_there]:
        raise NotCompiled(f"that is not done with your own {listing(names)}")


def _check(recipe: Recipe, data: PreparedData, task: Task, found: DryRun, plan: Plan) -> None:
    rows, title = task.data.rows, recipe.method.title
    if isinstance(data, DatasetData):  # whose dry run had a real batch, so batch norm has been seen to take it
        if data.datasets["train"].given.has_own_batches and plan.batch_size > 1:
            raise InputError(
                "The DataLoader cuts its own batches. Leave training.batch_size at 1, and change them there."
            )
    elif found.has_batch_norm and min(plan.batch_size, rows["train"]) < 2:
        raise InputError("Batch norm cannot train on one row at a time. Raise training.batch_size, or turn it off.")
    if not rows["validation"] and any(isinstance(schedule, Plateau) for schedule in recipe.schedules):
        raise InputError("A plateau schedule needs validation rows. Raise data.validation_fraction.")
    if recipe.data.augment and isinstance(data, DatasetData) and not data.is_converted:
        raise InputError("data.augment cannot know what your training_step's batches hold. Augment in your Dataset.")
    if recipe.data.augment and (len(task.preprocessing.input_shape) != 3 or recipe.method.full_batch):
        raise InputError("data.augment is for images that train in batches. Leave it out, or give data.shape.")
    if not recipe.method.full_batch:
        return
    if recipe.training.accumulate > 1:
        raise InputError(f"{title} takes all rows in one batch. Leave training.accumulate out.")
    if task.traits.carries_state or plan.window_rows is not None:
        raise InputError(
            f"{title} needs all {rows['train']:,} rows in one batch, which text and data larger than "
            "data.memory_mb cannot give. Choose another optimizer."
        )
    if recipe.training.precision != "float32":
        raise InputError(f"{title} compares losses, which needs more digits. Set training.precision to float32.")
    if found.is_random or found.has_batch_norm:
        raise InputError(f"{title} compares losses, which dropout and batch norm would disturb. Turn them off.")
    if recipe.optimizer.kind == "levenberg_marquardt" and not task.is_least_squares:
        raise InputError(f"{title} fits squared error only, as in regression. Set optimizer.kind to quasi_newton.")
