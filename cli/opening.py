"""The `open` command, which is the only one that loads Qt."""

import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from trainreel.cli.arguments import Edits, Preset, Settings, Trust, changes, read_recipe, with_preset
from trainreel.cli.importing import import_to_open
from trainreel.cli.remote import RemoteCommand, connect
from trainreel.cli.streams import unescaped
from trainreel.engine.errors import InputError


def open_window(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="SOURCE_OR_REEL", help="An experiment, data, a recipe, a folder of logs, or ssh://HOST/PATH."
        ),
    ] = None,
    *,
    preset: Preset = None,
    settings: Settings = None,
    edits: Edits = None,
    out: Annotated[Path | None, typer.Option(metavar="X.reel", help="The experiment file to save the runs in.")] = None,
    start: Annotated[
        bool, typer.Option("--start", help="Start a run, or continue an experiment's newest run.")
    ] = False,
    exit_when_done: Annotated[
        bool, typer.Option("--exit-when-done", help="Close the window when the run ends.")
    ] = False,
    trust_code: Trust = False,
    remote_command: RemoteCommand = None,
) -> None:
    """Open the window."""
    from trainreel.engine.experiment.reel import Reel, is_experiment
    from trainreel.engine.logs.finding import holds_logs
    from trainreel.engine.remote.address import is_address
    from trainreel.engine.settings.recipe_files import names_own_data, preferring_tuned

    settings = with_preset(settings, preset)
    link = None
    if source is not None and is_address(source):
        if settings or edits or out or start:
            raise InputError("--set, --at, --out and --start do not go with an ssh:// address. Leave them out.")
        link = connect(source, remote_command)
    elif remote_command is not None:
        raise InputError("--remote-command goes with an ssh:// address. Give one, or leave it out.")
    from trainreel.gui.app import Opening, launch

    if source is None and (settings or edits or out or start):
        raise InputError("There is nothing to apply these options to. Name data, a recipe or an experiment to open.")
    if link is not None:
        opening = Opening(link=link)
    elif source is not None and is_experiment(source):
        if out or edits:
            raise InputError("--out and --at go with a recipe or data. Leave them out to open an experiment.")
        Reel(Path(source)).run_ids()  # refuses a missing or damaged file before a window opens
        opening = Opening(path=Path(source), changes=changes(settings))
    elif source is not None and not (settings or edits or start) and holds_logs(Path(source)):
        opening = Opening(path=import_to_open(Path(source), out))
    else:
        recipe = None if source is None else read_recipe(source, settings, edits)
        if source and recipe and not start and names_own_data(source, recipe):
            recipe = preferring_tuned(recipe)
        opening = Opening(recipe=recipe, path=out)
    # The window escapes the little that it prints. The rest comes from a user's code, which may draw bars.
    with redirect_stdout(unescaped(sys.stdout)), redirect_stderr(unescaped(sys.stderr)):
        raise typer.Exit(launch(replace(opening, start=start, exit_when_done=exit_when_done, trust_code=trust_code)))
