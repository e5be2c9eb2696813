"""The arguments that commands share, and their text. Settings are imported when needed, so `--help` is instant."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from trainreel.engine.errors import InputError

if TYPE_CHECKING:
    from trainreel.engine.settings.recipe import Recipe

Source = Annotated[str, typer.Argument(metavar="SOURCE", help="A recipe, data, file.py:name or example:NAME.")]
Experiment = Annotated[Path, typer.Argument(metavar="X.reel", help="The experiment.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting; `trainreel settings` lists them.")
]
Edits = Annotated[
    list[str] | None, typer.Option("--at", metavar="STEP:KEY=VALUE", help="An edit, applied once STEP steps are done.")
]
RunId = Annotated[int | None, typer.Option("--run", metavar="ID", help="The run; the newest by default.")]
Name = Annotated[str, typer.Option("--name", metavar="NAME", help="A name for the new run.", show_default=False)]
Trust = Annotated[bool, typer.Option("--trust-code", help="Agree to run the Python code that the file names.")]
Weights = Annotated[Literal["best", "last"] | None, typer.Option(help="By default, what stop.restore_best selects.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def changes(settings: list[str] | None) -> dict[str, str]:
    return dict(_pair(text, "--set", "optimizer.rho=0.9") for text in settings or ())


def read_recipe(source: str, settings: list[str] | None, edits: list[str] | None) -> "Recipe":
    """Return the recipe that a command's arguments stand for. A model that they name becomes trusted."""
    from trainreel.engine.models import trust
    from trainreel.engine.settings.recipe import Edit
    from trainreel.engine.settings.recipe_files import names_code, recipe_for

    recipe = recipe_for(source, changes(settings)).scripted(Edit.read(*_edit(text)) for text in edits or ())
    if names_code(source, changes(settings)):
        trust.choose(recipe)
    return recipe


def _edit(text: str) -> tuple[str, str, str]:
    example = "100:optimizer.rho=0.9"
    step_and_key, value = _pair(text, "--at", example)
    step, colon, key = step_and_key.partition(":")
    if not colon:
        raise InputError(f"--at {text} has no step. Write it like --at {example}.")
    return step, key, value


def _pair(text: str, flag: str, example: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"{flag} {text} has no value. Write it like {flag} {example}.")
    return key.strip(), value
