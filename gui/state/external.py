"""What the form shows of a run that Trainreel only watched or imported.

Such a run's settings train nothing here, so they stand in front of the draft and never enter it.
"""

from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

from trainreel.engine.experiment.records import ExternalHeader
from trainreel.engine.monitoring.comparison import has_setting
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.settings.tasks import TaskTraits
from trainreel.gui.state.own_code import KIND

EXTERNAL_TRAITS = TaskTraits(implementation="", target="as stored", judges_rows=False, answers_rows=False)
"""What is known of such a run's task: nothing."""

_OPTIMIZER_NUMBERS = {f"optimizer.{name}" for name in ("learning_rate", "rho", "epsilon", "momentum", "weight_decay")}


def provenance(header: ExternalHeader) -> str:
    """Return where a run came from, such as "Watched in train.py"."""
    name = PureWindowsPath(header.source).name or header.source  # it may be a path of any system
    return f"Watched in {name}" if header.kind == "watched" else f"Imported from {name}"


class ExternalSettings:
    """A watched or imported run's settings, with any edits that are still on their way to it."""

    def __init__(self, timeline: Timeline, header: ExternalHeader) -> None:
        self.run = timeline.run
        self.header = header
        self.shown = timeline.settings

    def set(self, changes: Mapping[str, Any]) -> None:
        self.shown = self.shown.changed(changes)

    def stand_in(self, key: str) -> str:
        """Return a few words to show in place of a setting's value, or "" if the run has one."""
        if has_setting(self.run, key):
            return ""
        if self.header.kind == "imported":
            return "Not in the log"
        if key == KIND and self.header.optimizer:
            return self.header.optimizer
        return "Not in your optimizer" if self._lacks(key) else "Up to your script"

    def why_fixed(self, key: str, *, is_followed: bool) -> str:
        """Return why a setting cannot be edited, with no full stop, or "" if it can."""
        number = self.run.id
        if self.header.kind == "imported":
            return f"Run {number} was imported from a log, which holds only its curves"
        if self._lacks(key):
            return "Your optimizer has no such number"
        if key not in self.run.live_settings or self.run.why_not("steer"):
            return f"Only your script sets this, since Trainreel just watches run {number}"
        return "" if is_followed else f"Run {number} can be steered only while it trains and the window follows it"

    def _lacks(self, key: str) -> bool:
        return key in _OPTIMIZER_NUMBERS and bool(self.header.optimizer) and not has_setting(self.run, key)
