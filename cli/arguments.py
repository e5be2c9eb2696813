"""The arguments that commands share, and reading them. Settings are imported when needed, so `--help` is instant."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from trainreel.cli.streams import say
from trainreel.engine.api.arguments import recipe_of
from trainreel.engine.errors import InputError

if TYPE_CHECKING:
    from trainreel.engine.settings.recipe import Recipe

Source = Annotated[
    str, typer.Argument(metavar="SOURCE", help="A data file or folder, a recipe, file.py:name or example:NAME.")
]
Experiment = Annotated[Path, typer.Argument(metavar="X.reel", help="The experiment file.")]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Change a setting. Give it once for each; `trainreel settings` lists them."
    ),
]
Preset = Annotated[
    str | None,
    typer.Option("--preset", metavar="NAME", help="What fills in the settings that you leave out: tuned or classic."),
]
Edits = Annotated[
    list[str] | None,
    typer.Option("--at", metavar="STEP:KEY=VALUE", help="Change a live setting once STEP steps are done."),
]
FixesFrom = Annotated[
    Path | None,
    typer.Option("--fixes", metavar="FILE", help="Exclude and relabel samples as this .csv file or experiment does."),
]
RunId = Annotated[
    int | None,
    typer.Option(
        "--run", metavar="ID", help="The run's number. By default it is the newest run, or a sweep's final or best one."
    ),
]
Name = Annotated[str, typer.Option("--name", metavar="NAME", help="A name for the new run.", show_default=False)]
Trust = Annotated[bool, typer.Option("--trust-code", help="Agree to run the Python code that the file names.")]
Weights = Annotated[
    Literal["best", "last"] | None,
    typer.Option(help="Which weights to use. By default they are the ones that were scored."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Split = Literal["train", "validation", "test", "out-of-fold"]


def changes(settings: list[str] | None, fixes: Path | None = None) -> dict[str, Any]:
    """Return the values of --set by key, with those that --fixes stands for."""
    pairs = [_pair(text, "--set", "optimizer.rho=0.9") for text in settings or ()]
    given: dict[str, Any] = dict(pairs)
    fixed = [key.lower() for key, _ in pairs if key.lower().startswith("samples.")]
    if len(set(fixed)) < len(fixed):
        raise InputError(
            "--set gives the whole list or table of fixes, so a second would replace the first. Join them."
        )
    if fixes is None:
        return given
    from trainreel.engine.monitoring.fixes_table import read_fixes

    if fixed:
        raise InputError(f"--fixes sets {fixed[0]} already. Give only one of them.")
    return given | read_fixes(fixes)


def with_preset(settings: list[str] | None, preset: str | None) -> list[str] | None:
    """Return the values of --set, with the one that --preset stands for."""
    if preset is None:
        return settings
    if "training.preset" in map(str.lower, changes(settings)):
        raise InputError("--preset is short for --set training.preset. Give only one of them.")
    return [f"training.preset={preset}", *(settings or ())]


def read_recipe(
    source: str, settings: list[str] | None, edits: list[str] | None, fixes: Path | None = None
) -> "Recipe":
    """Return the recipe that a command's arguments stand for. A model that they name becomes trusted."""
    return recipe_of(source, changes(settings, fixes), map(_edit, edits or ()))


def run_meant(path: Path, run: int | None) -> int | None:
    """Return the run that a command works with. If that is a sweep's model, say so."""
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.monitoring.default_run import run_to_use

    return run_to_use(Reel(path), run, say)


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
