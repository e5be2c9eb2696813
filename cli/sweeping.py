"""The `sweep` command. Its own process loads no torch, since the runs train in workers."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trainreel.cli import FAILED, INTERRUPTED
from trainreel.cli.arguments import Edits, FixesFrom, Json, Preset, Settings, Trust, changes, read_recipe, with_preset
from trainreel.cli.streams import printing_to_log, say
from trainreel.engine.errors import InputError
from trainreel.engine.files import quoted_for_shell

if TYPE_CHECKING:
    from trainreel.engine.monitoring.sweeps import SweepReport
    from trainreel.engine.sweeps.calling import Launch


def sweep(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE", help="Data or a recipe, as for train, or an experiment whose sweep is to go on."
        ),
    ],
    *,
    out: Annotated[
        Path | None, typer.Option(metavar="X.reel", help="The experiment file. If it exists, the runs are added to it.")
    ] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUES",
            help="A setting to vary, over a quoted list such as 'a|b|c', or a range such as 0.1..1. "
            "With only its KEY, Trainreel suggests the values.",
        ),
    ] = None,
    trials: Annotated[
        int | None,
        typer.Option(metavar="N", help="Search for the best values in N tries, rather than try every combination."),
    ] = None,
    folds: Annotated[
        int | None, typer.Option(metavar="K", help="Cross-validate over K folds, then train a final model on all rows.")
    ] = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", help="Repeat each run with N seeds.")] = None,
    jobs: Annotated[
        int | None,
        typer.Option(metavar="J", help="How many runs train at once. By default there is one for each core or GPU."),
    ] = None,
    preset: Preset = None,
    settings: Settings = None,
    edits: Edits = None,
    fixes: FixesFrom = None,
    run: Annotated[
        int | None,
        typer.Option(metavar="ID", help="If the experiment has several sweeps, any run of the one that is to go on."),
    ] = None,
    trust_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Cross-validate, repeat over seeds, or search for good settings."""
    from trainreel.engine.experiment.reel import Reel, is_experiment
    from trainreel.engine.monitoring.default_run import sweep_of_run
    from trainreel.engine.settings.sweeps import Sweep
    from trainreel.engine.sweeps.calling import as_it_would_train, refuse_for_stored, trust_named_models

    if is_experiment(source):
        counts = {"--trials": trials, "--folds": folds, "--seeds": seeds}
        refuse_for_stored(
            source, {"--out": out, "--vary": vary, **counts, "--preset": preset, "--at": edits, "--fixes": fixes}
        )
        name = None if _is_worker_rank() else sweep_of_run(Reel(Path(source)), run)
        places = changes(settings)
        raise typer.Exit(
            sweep_in_terminal(Path(source), lambda sweeper: sweeper.resume(name, places), jobs, trust_code, as_json)
        )
    if out is None:
        raise InputError("A new sweep needs an experiment to go into. Give --out X.reel.")
    if run is not None:
        raise InputError("--run chooses among the sweeps of an experiment. Leave it out to start a new one.")
    recipe = read_recipe(source, with_preset(settings, preset), edits, fixes)
    shown = as_it_would_train(recipe) if trials is not None else None
    asked = Sweep.read(recipe, _variations(vary or []), trials=trials, folds=folds, seeds=seeds, shown=shown)
    trust_named_models(asked)
    raise typer.Exit(sweep_in_terminal(out, lambda sweeper: sweeper.start(asked), jobs, trust_code, as_json))


def sweep_in_terminal(path: Path, launch: "Launch", jobs: int | None, trust_code: bool, as_json: bool) -> int:
    """Train the sweep that `launch` starts, print its result, and return the exit status."""
    from trainreel.cli.printing import print_sweep
    from trainreel.cli.progress import Terminal
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.sweeps.calling import stopping_on_signals
    from trainreel.engine.sweeps.narrator import Narrator
    from trainreel.engine.sweeps.sweeper import Sweeper

    def stop_once() -> None:
        if not sweeper.stops:  # Ctrl+C also ends the reader of a pipe, and a second stop would not wait for the runs
            sweeper.stop()

    with printing_to_log(stop_once):
        terminal = Terminal()
        narrator = Narrator(terminal.say, terminal.say, lambda share, text: terminal.on_progress(text, share))
        sweeper = Sweeper(path, narrator.hear, jobs=jobs, trust_code=trust_code)
        narrator.report = sweeper.report
        with nullcontext() if _is_worker_rank() else terminal, stopping_on_signals(sweeper, terminal.say):
            report = launch(sweeper)
    if report is None:
        return 0
    print_sweep(report, Reel(path), as_json)
    sys.stdout.flush()
    if as_json and report.problem:
        say(report.problem)
    if commands := _next_commands(report, quoted_for_shell(str(path))):
        say(commands)
    return FAILED if report.problem else 0 if report.is_finished else INTERRUPTED


def _is_worker_rank() -> bool:
    """Say whether this is one of torchrun's other ranks, which print nothing and may not have the file."""
    from trainreel.engine.sweeps.sweeper import is_under_torchrun

    return is_under_torchrun() and os.environ["RANK"] != "0"


def _next_commands(report: "SweepReport", file: str) -> str:
    """Return the commands that a user is likely to want after this sweep, or "" if there are none."""
    if not report.is_finished:
        return f"To go on: trainreel sweep {file}"
    if report.model is None:
        return ""
    run = f"--run {report.model}"
    return (
        f"To export the model: trainreel export {file} model.onnx {run}\n"
        f"To apply it: trainreel predict {file} DATA --out answers.csv {run}"
    )


def _variations(vary: list[str]) -> dict[str, str]:
    variations: dict[str, str] = {}
    for text in vary:
        key, _, values = text.partition("=")
        if key in variations:
            raise InputError(f"{key} is varied twice. List all its values in one place, as in a|b|c.")
        variations[key] = values
    return variations
