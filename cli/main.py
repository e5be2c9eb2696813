"""The commands and their flags. Each imports what it needs when it runs, so `--help` is instant."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from trainreel.cli import BAD_INPUT, FAILED, INTERRUPTED
from trainreel.cli.arguments import (
    Edits,
    Experiment,
    FixesFrom,
    Json,
    Name,
    Preset,
    RunId,
    Settings,
    Source,
    Trust,
    changes,
    read_recipe,
    run_meant,
    with_preset,
)
from trainreel.cli.evaluating import calibrate, evaluate
from trainreel.cli.exports import export, predict
from trainreel.cli.importing import import_logs
from trainreel.cli.loading import importing_torch
from trainreel.cli.opening import open_window
from trainreel.cli.remote import serve
from trainreel.cli.steering import steer
from trainreel.cli.streams import guarded_streams, say
from trainreel.cli.sweeping import sweep, sweep_in_terminal
from trainreel.engine.error_log import logged
from trainreel.engine.errors import Cancelled, InputError, explain
from trainreel.engine.runs.signals import interrupting_on_signals
from trainreel.engine.user_frames import arose_in_model_file

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context, show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Trains PyTorch models while you watch and steer. With no command, opens the window.

    `trainreel FILE` is short for `trainreel open FILE`. The examples are example:digits, example:diabetes
    and example:spirals.
    """
    if show_version:
        from importlib.metadata import version

        print(version("trainreel"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        open_window()


def train(
    source: Source,
    *,
    out: Annotated[
        Path, typer.Option(metavar="X.reel", help="The experiment file. If it exists, the run is added to it.")
    ],
    name: Name = "",
    preset: Preset = None,
    settings: Settings = None,
    edits: Edits = None,
    fixes: FixesFrom = None,
    trust_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Train a new run, with no window."""
    recipe = read_recipe(source, with_preset(settings, preset), edits, fixes)
    with importing_torch():
        from trainreel.cli.training import run_in_terminal

    raise typer.Exit(
        run_in_terminal(lambda launcher: launcher.start(recipe, out, name=name, fixes_from=fixes), trust_code, as_json)
    )


def resume(
    path: Experiment,
    *,
    settings: Settings = None,
    fixes: FixesFrom = None,
    run: RunId = None,
    trust_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Go on with a run, or with an unfinished sweep.

    --set takes live settings, such as a higher stop.max_epochs, and data.path if the data has moved.
    """
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.monitoring.default_run import newest_sweep, run_to_resume
    from trainreel.engine.sweeps.sweeper import is_under_torchrun

    given = changes(settings, fixes)
    # Under torchrun only rank 0 may have the file, so the others could not tell what they are to do.
    if run is None and not is_under_torchrun() and (report := newest_sweep(Reel(path))) and not report.is_finished:
        name = report.name
        raise typer.Exit(
            sweep_in_terminal(path, lambda sweeper: sweeper.resume(name, given), None, trust_code, as_json)
        )
    with importing_torch():
        from trainreel.cli.training import run_in_terminal

    raise typer.Exit(
        run_in_terminal(
            lambda launcher: launcher.resume(path, run_to_resume(Reel(path), run, say), given), trust_code, as_json
        )
    )


def branch(
    path: Experiment,
    *,
    step: Annotated[int, typer.Option(metavar="N", help="The branch begins with the state after N steps.")],
    settings: Settings = None,
    fixes: FixesFrom = None,
    keep_edits: Annotated[bool, typer.Option("--keep-edits", help="Keep the parent's edits from step N on.")] = False,
    name: Name = "",
    run: RunId = None,
    trust_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Train a new run from an earlier step of a stored one.

    --set takes live settings, optimizer.kind and training.batch_size.
    """
    with importing_torch():
        from trainreel.cli.training import run_in_terminal
    from trainreel.engine.runs.branch_request import BranchRequest

    request = BranchRequest(step, changes(settings, fixes), keep_edits, name=name)
    raise typer.Exit(
        run_in_terminal(lambda launcher: launcher.branch(path, run_meant(path, run), request), trust_code, as_json)
    )


def verify(
    path: Experiment, settings: Settings = None, run: RunId = None, trust_code: Trust = False, as_json: Json = False
) -> None:
    """Replay a run, and check that it gives the same weights.

    --set takes data.path if the data has moved.
    """
    with importing_torch():
        from trainreel.cli.training import verify_in_terminal

    raise typer.Exit(verify_in_terminal(path, run, changes(settings), trust_code, as_json))


def runs(path: Experiment, as_json: Json = False) -> None:
    """List an experiment's runs."""
    from trainreel.cli.printing import print_runs
    from trainreel.engine.experiment.reel import Reel

    print_runs(Reel(path), as_json)


def show(
    path: Experiment,
    metrics: Annotated[bool, typer.Option("--metrics", help="Print one CSV row for each step instead.")] = False,
    machine: Annotated[bool, typer.Option("--machine", help="With --metrics, add the machine's load.")] = False,
    run: RunId = None,
    *,
    of_sweep: Annotated[bool, typer.Option("--sweep", help="Print the result of the run's sweep instead.")] = False,
    as_json: Json = False,
) -> None:
    """Print a run's summary, or a sweep's result.

    If the newest run belongs to a sweep and you name no run, that sweep's result is printed.
    """
    from trainreel.cli.printing import print_run, print_sweep
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.export.metrics_csv import write_metrics
    from trainreel.engine.monitoring.default_run import newest_sweep, run_to_read, sweep_of_run
    from trainreel.engine.monitoring.sweeps import read_sweep

    if metrics and as_json:
        raise InputError("--metrics prints CSV. Leave --json out.")
    if machine and not metrics:
        raise InputError("--machine adds columns to the CSV of --metrics. Give both.")
    if metrics and of_sweep:
        raise InputError("--metrics prints the steps of one run. Leave --sweep out.")
    reel = Reel(path)
    if of_sweep:
        print_sweep(read_sweep(reel, sweep_of_run(reel, run)), reel, as_json)
    elif metrics:
        found = reel.run(run_to_read(reel, run))
        write_metrics(reel.history(found.id).steps, found.measurements, sys.stdout, machine=machine)
    elif run is None and not as_json and (report := newest_sweep(reel)):  # a script gets a run's keys, as ever
        print_sweep(report, reel, as_json)
    else:
        print_run(reel.run(run_to_read(reel, run)), reel, as_json)


def inspect(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A data file or folder, a recipe, or example:NAME.")],
    preset: Preset = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Show how the data would be read, without training.

    With --preset tuned, it also shows the model and the settings that would be chosen.
    """
    from trainreel.cli.printing import print_data
    from trainreel.cli.progress import Terminal
    from trainreel.engine.runs.foreseeing import foresee
    from trainreel.engine.runs.tuning import open_filled
    from trainreel.engine.settings.tuned.filling import Filling

    opened, filling = open_filled(Filling(read_recipe(data, with_preset(settings, preset), None)))
    with Terminal() as terminal:
        description = opened.prepare(terminal.on_progress).description
    print_data(description, opened.streamed, foresee(filling, description), as_json)


def doctor(as_json: Json = False) -> None:
    """Check that training works on each device.

    It also lists the devices and the versions, and takes under a minute.
    """
    from trainreel.cli.printing import print_result
    from trainreel.engine.doctor.report import examine_machine

    report = examine_machine(on_line=lambda line: None if as_json else print(line, flush=True))
    print_result(report.as_json(), report.verdict, as_json)
    raise typer.Exit(FAILED if report.count("failed") else 0)


def list_settings() -> None:
    """List every setting, as Markdown."""
    from trainreel.engine.settings.catalog import reference_page

    print(reference_page(), end="")


COMMANDS: dict[str, Callable[..., None]] = {
    "open": open_window,
    "inspect": inspect,
    "train": train,
    "sweep": sweep,
    "steer": steer,
    "resume": resume,
    "branch": branch,
    "runs": runs,
    "show": show,
    "evaluate": evaluate,
    "calibrate": calibrate,
    "predict": predict,
    "export": export,
    "verify": verify,
    "import": import_logs,
    "doctor": doctor,
    "settings": list_settings,
}
"""In the order of the work, as `--help` lists them. Each docstring's first sentence must fit on its line there."""
for _name, _command in COMMANDS.items():
    app.command(_name)(_command)


def main(arguments: list[str] | None = None) -> int:
    """Run the command line, and return its exit status. Any error becomes one message on standard error."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments == ["serve"]:  # a window waits for it, and Typer's parsing would take a third of its start
        return serve()
    if arguments == ["worker"]:  # a sweep starts these for itself
        from trainreel.engine.sweeps.serving import serve_sweep

        serve_sweep()
    if arguments and arguments[0] not in COMMANDS and _names_a_source(arguments[0]):
        arguments = ["open", *arguments]
    with guarded_streams(), interrupting_on_signals():
        try:
            status = _run_command(arguments)
            sys.stdout.flush()
        except (Cancelled, KeyboardInterrupt):
            say("Stopped. Nothing was written.")
            return INTERRUPTED
        except BaseException as error:
            say(f"Error: {explain(error)}{logged(error)}")
            return BAD_INPUT if isinstance(error, InputError) else FAILED
    return status


def _run_command(arguments: list[str]) -> int:
    try:
        app(arguments, prog_name="trainreel")
    except SystemExit as exit:
        if arose_in_model_file(exit):  # that is a failure, whatever its status
            raise
        return int(exit.code or 0)
    return 0


def _names_a_source(word: str) -> bool:
    """Return whether a first argument is something to open. A bare word that is no file is a mistyped command."""
    return not word.startswith("-") and (not word.isalpha() or Path(word).exists())
