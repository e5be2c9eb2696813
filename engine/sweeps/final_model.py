"""The recipe of the model that follows a cross-validation, and trains on all rows."""

from collections.abc import Sequence
from statistics import median
from typing import Any, Literal

import numpy as np

from trainreel.engine.experiment.records import Header, Run
from trainreel.engine.monitoring.wording import metric_title
from trainreel.engine.runs.tuning import shape_of
from trainreel.engine.settings.monitor import monitor_sign
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.schedules import Plateau
from trainreel.engine.settings.triggers import trigger
from trainreel.engine.settings.tuned.pacing import planned_steps

_Unit = Literal["step", "epoch"]


def final_recipe(folds: Sequence[Run]) -> tuple[Recipe, str]:
    """Return what these fold runs trained, for all rows, and a note that says how its length was chosen.

    It has the largest fold's completed settings, since a preset might choose otherwise for more rows.
    """
    largest = max(folds, key=lambda run: run.header.data.rows["train"]).header
    recipe = largest.recipe
    changes: dict[str, Any] = {"data.folds": None, "data.fold": None, **largest.data.preprocessing.window_settings}
    if any(isinstance(schedule, Plateau) for schedule in recipe.schedules):
        return recipe.changed(changes), "The final model keeps its validation rows, which a plateau schedule needs."
    # An epoch of all rows has more steps. So the length is counted as the schedule is, or it would outlast that.
    has_steps = any(trigger(schedule.every).unit == "step" for schedule in recipe.schedules)
    unit: _Unit = "step" if has_steps or isinstance(recipe.stop.max_steps, int) else "epoch"
    # Folds in time differ in length. Steps count as those of the largest, whose schedule the final model has.
    scales = [round(_planned(largest) / _planned(run.header), 1) if unit == "step" else 1 for run in folds]
    length = _best_on_average(folds, scales, recipe, unit)
    reason = f"where the folds' mean {metric_title(recipe.stop.monitor, within=True)} was best"
    if length is None:
        length = median(getattr(run.outcome, f"{unit}s") * scale for run, scale in zip(folds, scales, strict=True))
        reason = "as the folds did"
    length = max(round(length), 1) if unit == "step" else float(f"{length:.4g}")
    changes |= dict.fromkeys(("stop.max_epochs", "stop.max_steps", "stop.max_seconds", "stop.patience"), "off")
    changes |= {"data.validation_fraction": 0, f"stop.max_{unit}s": length}
    note = f"The final model has the folds' settings, and ends at {unit} {length:,g}, {reason}."
    return recipe.changed(changes), note


def _planned(header: Header) -> int:
    return planned_steps(shape_of(header.data), header.recipe) or 1


def _best_on_average(folds: Sequence[Run], scales: Sequence[float], recipe: Recipe, unit: _Unit) -> float | None:
    """Return where the mean of the folds' validation curves is best, or None if those did not choose their weights.

    That goes by the validation rows of all the folds, so it is far steadier than any one fold's best.
    """
    metric, curves = recipe.stop.monitor, []
    for run, scale in zip(folds, scales, strict=True):
        taken = [each for each in run.measurements if each.source == "validation" and each.step]
        curves.append([(getattr(each, unit) * scale, each.values[metric]) for each in taken if metric in each.values])
    if not (recipe.stop.restore_best and all(curves)):
        return None
    places = sorted({place for curve in curves for place, _ in curve})
    mean = np.mean([np.interp(places, *zip(*curve, strict=True)) for curve in curves], axis=0)
    return float(places[np.nan_to_num(monitor_sign(recipe.stop) * mean, nan=np.inf).argmin()])
