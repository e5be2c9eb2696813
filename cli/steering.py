"""The `steer` command."""

from typing import Annotated

import typer

from trainreel.cli import BAD_INPUT, FAILED, INTERRUPTED
from trainreel.cli.arguments import Experiment, FixesFrom, Json, Settings, changes
from trainreel.cli.streams import say
from trainreel.engine.errors import InputError

_STATUSES = {"done": 0, "ended": FAILED, "refused": BAD_INPUT, "interrupted": INTERRUPTED}


def steer(
    path: Experiment,
    *,
    settings: Settings = None,
    fixes: FixesFrom = None,
    pause: Annotated[bool, typer.Option("--pause", help="Pause the run after its present step.")] = False,
    proceed: Annotated[bool, typer.Option("--continue", help="Let a paused run go on.")] = False,
    step: Annotated[bool, typer.Option("--step", help="Take one step, and pause.")] = False,
    stop: Annotated[bool, typer.Option("--stop", help="Save and end the run, or its whole sweep.")] = False,
    roll_back: Annotated[
        int | None,
        typer.Option(metavar="STEP", help="Take a watched loop back to its snapshot at this step, as a new run."),
    ] = None,
    run: Annotated[
        int | None, typer.Option("--run", metavar="ID", help="The run's number, if several are training.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Steer a run that another process is training.

    The command waits until the run has obeyed. --set takes live settings.
    """
    from trainreel.cli.printing import print_result
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.monitoring import steering
    from trainreel.engine.monitoring.orders import Command, Orders

    flags: dict[Command, bool] = {"pause": pause, "proceed": proceed, "step": step, "stop": stop}
    commands = [command for command, is_given in flags.items() if is_given]
    if len(commands) > 1:
        raise InputError("Give only one of --pause, --continue, --step and --stop.")
    if not (commands or settings or fixes) and roll_back is None:
        raise InputError("There is nothing to send. Give --set, --pause, --continue, --step, --stop or --roll-back.")
    orders = Orders(changes(settings, fixes), commands[0] if commands else None, roll_back)
    steered = steering.steer(Reel(path), run, orders, say)
    if as_json or steered.effects:
        print_result(steered.as_json(), "\n".join(steered.effects), as_json)
    if steered.problem:
        say(f"{'Stopped.' if steered.ending == 'interrupted' else 'Error:'} {steered.problem}")
    raise typer.Exit(_STATUSES[steered.ending])
