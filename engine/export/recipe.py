"""A run as a recipe: its settings, its edits, its plan and its last step."""

from pathlib import Path

from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.destination import Written, refuse_replacing_inputs
from trainreel.engine.models.code import has_changed
from trainreel.engine.settings.recipe_files import save_recipe


def export_recipe(reel: Reel, number: int | None, out: Path) -> Written:
    run = reel.run(number)
    run.require("make_recipe")
    refuse_replacing_inputs(out, reel)
    steps = run.outcome.steps if run.outcome.stop_reason == "diverged" else run.outcome.saved_step
    header = run.header
    recipe = run.as_recipe(steps).changed(header.data.preprocessing.window_settings)
    save_recipe(recipe, out)
    warnings = []
    if len(header.plans) > 1:
        warnings.append(f"The run's plan changed at step {header.plans[1].step:,}, which a recipe cannot follow.")
    if header.code and has_changed(header.code, str(recipe.model.source)):
        warnings.append("The model's file has changed since the run began, and the recipe uses it as it is now.")
    promise = "Its weights may differ." if warnings else "It trains the same weights."
    wrote = f"Wrote run {run.id} to {out.name}, with its edits, its plan and its last step, {steps:,}."
    return Written(run.id, out, " ".join([wrote, *warnings, promise]), tuple(warnings))
