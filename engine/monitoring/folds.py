"""Which runs are the folds of one cross-validation."""

from collections.abc import Iterable

from trainreel.engine.experiment.records import Header, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.sweeps import placed_runs, run_state
from trainreel.engine.settings.sweeps import Place


def is_final_model(run: Run) -> bool:
    """Say whether this is the run on all rows that follows a cross-validation."""
    return isinstance(run.metadata, Header) and Place.from_header(run.header.place).final


def final_folds(reel: Reel, run: Run) -> list[Run]:
    """Return the folds whose rows stand in for a final model's validation rows. Any other run has none."""
    return folds_of(run, reel.runs_of(run.header.group)) if is_final_model(run) and run.header.group else []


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
