"""Which runs are the folds of one cross-validation."""

from collections.abc import Iterable

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.records import Header, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.sweeps import placed_runs, run_state, was_steered
from trainreel.engine.settings.sweeps import Place


def is_final_model(run: Run) -> bool:
    """Say whether this is the run on all rows that follows a cross-validation."""
    return isinstance(run.metadata, Header) and Place.from_header(run.header.place).final


def why_unlike_its_folds(run: Run) -> str:
    """Return why a final model's folds no longer stand for it, or "" if they do or it is no final model."""
    if not (is_final_model(run) and was_steered(run)):
        return ""
    return (
        f"Run {run.id} has been edited or trained further, and its folds have not, so their rows no longer show how "
        "it does. Cross-validate again with its present settings."
    )


def stored_folds(reel: Reel, run: Run) -> list[Run]:
    """Return the folds that a run is one of, or is the final model of, read from its file."""
    return folds_of(run, reel.runs_of(run.header.group)) if run.header.group else []


def final_folds(reel: Reel, run: Run) -> list[Run]:
    """Return the folds whose rows stand in for a final model's validation rows. Any other run has none."""
    return stored_folds(reel, run) if is_final_model(run) else []


def finished_folds(reel: Reel, run: Run) -> list[Run]:
    """Return a run's folds as `stored_folds` does, but raise `InputError` if there are none."""
    if not (folds := stored_folds(reel, run)):
        raise InputError(
            f"Run {run.id} belongs to no cross-validation that has a finished fold, so it has no out-of-fold rows. "
            "Cross-validate, or choose another split."
        )
    return folds


def folds_of(run: Run, runs: Iterable[Run]) -> list[Run]:
    """Return the folds that this run is one of, or is the final model of, in order. Only those that are done count.

    They have its candidate's settings and its seed, so that each row is in just one of them.
    """
    if not isinstance(run.metadata, Header) or run.header.group is None:
        return []
    own = Place.from_header(run.header.place)
    placed = placed_runs(run.header.group, runs) if own.fold or own.final else {}
    places = sorted(place for place in placed if place.fold and (place.candidate, place.seed) == own[:2])
    return [placed[place] for place in places if run_state(placed[place]) == "done"]
