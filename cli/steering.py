"""The `steer` command."""

import sys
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
    pause: Annotated[bool, typer.Option("--pause", help="Hold the run between two steps.")] = False,
    proceed: Annotated[bool, typer.Option("--continue", help="End a pause.")] = False,
    step: Annotated[bool, typer.Option("--step", help="Take one step, and pause.")] = False,
    stop: Annotated[bool, typer.Option("--stop", help="End the run or the sweep, once it is saved.")] = False,
    roll_back: Annotated[
        int | None, typer.Option(metavar="STEP", help="Put this snapshot into a watched loop, as a new run.")
    ] = None,
    run: Annotated[int | None, typer.Option("--run", metavar="ID", help="The run, if several are training.")] = None,
    as_json: Json = False,
) -> None:
    """Steer a run that another process trains, and wait until it has obeyed. --set takes live settings."""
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
        print(f"{'Stopped.' if steered.ending == 'interrupted' else 'Error:'} {steered.problem}", file=sys.stderr)
    raise typer.Exit(_STATUSES[steered.ending])
