"""Which run is meant when a command names none: the newest, unless that is merely the last run of a sweep."""

from collections.abc import Callable

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.sweep_record import defines_sweep
from trainreel.engine.experiment.tables import Damaged
from trainreel.engine.monitoring.sweeps import SweepReport, read_sweep


def newest_sweep(reel: Reel) -> SweepReport | None:
    """Return the sweep that the file's newest run belongs to, if it does.

    An earlier release's repeats over seeds have no such definition, and there the newest run stays the default.
    """
    try:
        name = reel.run().metadata.group
    except Damaged:  # whoever then reads the newest run deals with that in their own way, as `verify` does
        return None
    group = reel.groups().get(name) if name else None
    return read_sweep(reel, name) if group and defines_sweep(group) else None


def sweep_of_run(reel: Reel, number: int | None) -> str | None:
    """Return the name of the sweep that this run belongs to, or None if no run is given."""
    if number is None:
        return None
    if (name := reel.run(number).metadata.group) is None:
        raise InputError(f"Run {number} of {reel.path.name} belongs to no sweep. Choose one of a sweep's runs.")
    return name


def run_to_read(reel: Reel, number: int | None) -> int | None:
    """Return the run to look at: the one given, or a sweep's model if it has one yet. None stands for the newest."""
    report = newest_sweep(reel) if number is None else None
    return report.model if report else number


def run_to_use(reel: Reel, number: int | None, say: Callable[[str], None]) -> int | None:
    """Return the run to work with: the one given, or a sweep's model, which `say` is told of. None is the newest."""
    if number is not None or (report := newest_sweep(reel)) is None:
        return number
    if report.model is None:
        has_none = f"The sweep in {reel.path.name} has no {'final model' if report.sweep.folds else 'finished run'}"
        if report.is_finished:
            raise InputError(" ".join(filter(None, [f"{has_none}.", report.problem, "Choose one of its runs."])))
        raise InputError(f"{has_none} yet. Let it finish, or choose one of its runs.")
    say(f"Using run {report.model}, {model_role(report)}.")
    return report.model


def run_to_resume(reel: Reel, number: int | None, say: Callable[[str], None]) -> int | None:
    """Return the run to go on with, as `run_to_use` does. An unfinished sweep needs all its runs, and is refused."""
    if number is None and (report := newest_sweep(reel)) and not report.is_finished:
        raise InputError(
            f"{reel.path.name} has an unfinished sweep. Give the file to sweep, which goes on with it, or choose a run."
        )
    return run_to_use(reel, number, say)


def model_role(report: SweepReport) -> str:
    """Return what sets a sweep's model apart from its other runs, as a phrase."""
    if report.sweep.folds:
        return "the sweep's final model"
    so_far = "" if report.is_finished else " so far"
    if report.sweep.vary and report.best:
        return f"from candidate {report.best.number}, the sweep's best{so_far}"
    return f"the sweep's best run{so_far}" if report.best and report.best.scores.mean else "the sweep's first run"
