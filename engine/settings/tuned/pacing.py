"""What the tuned preset fits to a run's length: the learning rate's schedule, and the display period."""

import math

from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.schedules import Cosine, Plateau, Schedule, Warmup
from trainreel.engine.settings.tuned.shape import Shape, steps_per_epoch

_STAGES = 100
"""About how often the schedule moves. Each move ends a block of steps, so moving at every step would be slow."""
_FIRST_SHARE, _LAST_SHARE = 0.04, 0.01
"""The first and the last rate, as shares of the full one. The last is above 0, so that an edit can still scale it."""
_OPEN_WARM_UP_STEPS = 100
_FEW_STEPS = 20
_LOG_ROWS = 100


def planned_steps(shape: Shape, recipe: Recipe) -> int | None:
    """Return the steps until the step or epoch limit, or None if there is neither."""
    epochs, steps = recipe.stop.max_epochs, recipe.stop.max_steps
    limits = [steps] if isinstance(steps, int) else []
    if isinstance(epochs, float):
        limits.append(math.ceil(epochs * steps_per_epoch(shape, recipe)))
    return min(limits, default=None)


def rate_schedules(shape: Shape, recipe: Recipe, warm_up: float) -> tuple[Schedule, ...]:
    """Return one cycle over the run: a rise for the share `warm_up` of it, under a cosine that falls to its end.

    No clock may reach the weights, so a run that is limited only in seconds halves its rate on a plateau instead.
    """
    rate, steps = recipe.completed(shape.task).optimizer.learning_rate, planned_steps(shape, recipe)
    if not rate:
        return ()
    first, last = (float(f"{rate * share:.2g}") for share in (_FIRST_SHARE, _LAST_SHARE))
    if steps is None:
        rise = Warmup(every=10, start_value=first, end=_OPEN_WARM_UP_STEPS // 10)
        return (rise, Plateau(gamma=0.5, patience=5, target=last)) if shape.validation_rows else (rise,)
    counts_epochs = steps != recipe.stop.max_steps and _are_steps_unsure(shape, recipe)
    length = steps / steps_per_epoch(shape, recipe) if counts_epochs else steps
    stage = max(int(length / _STAGES), 1)
    every, end = f"{stage} epoch" if counts_epochs else stage, math.ceil(length / stage)
    fall = Cosine(every=every, to=last, end=end)
    rise_end = int(end * warm_up)
    return (Warmup(every=every, start_value=first, end=rise_end), fall) if rise_end else (fall,)


def _are_steps_unsure(shape: Shape, recipe: Recipe) -> bool:
    """Say whether an epoch may have notably fewer or more steps than were counted, so that epochs are the measure."""
    size, per_epoch = recipe.training.batch_size, steps_per_epoch(shape, recipe)
    if size == "auto":
        return True
    may_join_lone_row = shape.rows % (size * recipe.training.accumulate) == 1
    return per_epoch < _FEW_STEPS and (may_join_lone_row or recipe.training.last_batch == "wrap")


def display_period(steps: int) -> int:
    """Return the period of 1, 2, 5, 10, 20, … steps that gives a run of this length from 40 to 100 log rows."""
    least = max(steps / _LOG_ROWS, 1)
    power = 10 ** math.floor(math.log10(least))
    return next(int(digit * power) for digit in (1, 2, 5, 10) if digit * power >= least)
