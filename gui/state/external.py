"""What the form shows of a run that Trainreel only watched or imported.

Such a run's settings train nothing here, so they stand in front of the draft and never enter it.
"""

from collections.abc import Mapping
from typing import Any

from trainreel.engine.experiment.records import ExternalHeader
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.settings.tasks import TaskTraits

EXTERNAL_TRAITS = TaskTraits(implementation="", target="as stored", judges_rows=False, answers_rows=False)
"""What is known of such a run's task: nothing."""


class ExternalSettings:
    """A watched or imported run's settings, with any edits that are still on their way to it."""

    def __init__(self, timeline: Timeline, header: ExternalHeader) -> None:
        self.run_id = timeline.run.id
        self.header = header
        self.shown = timeline.settings

    def set(self, changes: Mapping[str, Any]) -> None:
        self.shown = self.shown.changed(changes)
