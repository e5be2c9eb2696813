"""What the window knows of a run from its timeline alone, whichever experiment holds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from trainreel.engine.data.description import SplitName
from trainreel.engine.experiment.calibration import was_calibrated
from trainreel.engine.experiment.following import Cursor
from trainreel.engine.experiment.records import ExternalHeader, Run
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.settings.fixes import Fixes
from trainreel.engine.settings.tasks import TaskTraits
from trainreel.gui.state.external import EXTERNAL_TRAITS
from trainreel.gui.worker.fixes import FixesById, with_changes
from trainreel.gui.worker.following import Seen


@dataclass(eq=False)
class RunFacts:
    """A run's timeline and waiting fixes, and what follows from them. `OpenRun` adds what needs the experiment."""

    timeline: Timeline
    calibrations: int = 0
    """How often the window has changed its calibration, so that a view can tell that its answers are out of date."""
    waiting: FixesById = field(default_factory=dict)
    """The fixes that the user has made, and that it has not taken yet. Change them through `OpenRun.keep_waiting`."""

    @property
    def record(self) -> Run:
        return self.timeline.run

    @property
    def id(self) -> int:
        return self.record.id

    @property
    def was_calibrated(self) -> bool:
        """Whether Results may have other scores than those that are stored."""
        return (self.calibrations > 0 and self.traits.target == "classes") or was_calibrated(self.record)

    @property
    def is_fold(self) -> bool:
        """Whether its test split is a fold of a cross-validation. Such a score is not hidden."""
        return not self.external and self.record.header.recipe.data.folds != "off"

    @property
    def seen(self) -> Seen:
        outcome = self.record.outcome
        return Seen(Cursor(resumes=outcome.resumes, step=len(self.timeline.steps)), outcome.stop_reason is None)

    @property
    def external(self) -> ExternalHeader | None:
        """The run's header, if Trainreel only watched or imported it."""
        header = self.record.metadata
        return header if isinstance(header, ExternalHeader) else None

    @property
    def traits(self) -> TaskTraits:
        return EXTERNAL_TRAITS if self.external else self.record.header.data.preprocessing.traits

    @property
    def rows(self) -> Mapping[SplitName, int]:
        """The number of rows in each split, as far as that is known."""
        return {} if self.external else self.record.header.data.rows

    @property
    def keys_left_to_code(self) -> set[str]:
        """The settings that the run took from the user's code at its start."""
        return set(self.record.header.left_to_code)

    @property
    def fixes(self) -> Fixes:
        """The fixes in force."""
        return self.timeline.settings.fixes

    @property
    def wanted_fixes(self) -> Fixes:
        """The fixes as they will be once it has taken those that wait."""
        return with_changes(self.fixes, self.waiting)

    @property
    def waiting_edits(self) -> dict[str, Any]:
        """The edits, by key, that the waiting fixes come to."""
        return self.wanted_fixes.changes_from(self.fixes) if self.waiting else {}
