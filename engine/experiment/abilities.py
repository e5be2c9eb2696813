"""What can be done with a run, and why a run that Trainreel did not train cannot do all of it."""

from typing import Literal

Ability = Literal[
    "resume", "branch", "verify", "make_recipe", "run_model", "export_weights", "read_layers", "roll_back", "steer"
]
"""`run_model` stands for all that runs the model on data: results, predictions, reports and runnable exports."""

WITH_SNAPSHOTS: tuple[Ability, ...] = ("export_weights", "read_layers", "roll_back")
"""What a watched run can do if it has snapshots."""

_ACTIONS: dict[Ability, str] = {
    "make_recipe": "make a recipe of",
    "run_model": "run the model of",
    "export_weights": "export the weights of",
    "read_layers": "read the layers of",
    "roll_back": "roll back",
}


def why_external_run_cannot(ability: Ability, run: int, kind: Literal["watched", "imported"]) -> str:
    if kind == "imported":
        cause = "A log holds only the curves."
    elif ability in WITH_SNAPSHOTS:
        cause = "The run has no snapshots, and its log says why."
    else:
        cause = "The data, the model's code and the loop stay in your script."
    return f"Trainreel cannot {_ACTIONS.get(ability, ability)} run {run}, which it only {kind}. {cause}"
