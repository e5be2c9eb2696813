"""Fixes that wait for a run to go on, and the jobs that keep them in its file."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from pydantic import TypeAdapter

from trainreel.engine.experiment.metrics import Artifact
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.store import Damaged
from trainreel.engine.settings.fixes import Fixes
from trainreel.gui.worker.job import JobContext

_ARTIFACT = "waiting fixes"


class Fix(NamedTuple):
    """How one sample is to stand. By default that is as the data has it."""

    is_excluded: bool = False
    label: str | int | float | None = None

    @classmethod
    def of(cls, id_: str, fixes: Fixes) -> Self:
        return cls(id_ in fixes.excluded, fixes.labels.get(id_))


FixesById = Mapping[str, Fix]


def with_changes(fixes: Fixes, changes: FixesById) -> Fixes:
    """Return the fixes with these samples as `changes` has them."""
    rest = fixes.without(changes)
    labels = {id_: fix.label for id_, fix in changes.items() if fix.label is not None}
    return Fixes(rest.excluded | {id_ for id_, fix in changes.items() if fix.is_excluded}, {**rest.labels, **labels})


def stored_waiting(reel: Reel, run: Run) -> FixesById:
    artifact = reel.artifact(run.id, _ARTIFACT) if _ARTIFACT in run.outcome.artifacts else None
    try:
        return TypeAdapter(dict[str, Fix]).validate_python(artifact.values) if artifact else {}
    except ValueError as error:
        raise Damaged(reel.path, f"the fixes that wait for run {run.id} cannot be understood") from error


def keep_waiting(waiting: FixesById, context: JobContext) -> None:
    Reel(context.path).keep_artifact(context.job.run, _ARTIFACT, Artifact(waiting))
