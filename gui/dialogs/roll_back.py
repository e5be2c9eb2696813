"""The question before a watched loop is put back to one of its snapshots."""

from PySide6.QtWidgets import QComboBox, QLineEdit, QWidget
from shiboken6 import isValid

from trainreel.engine.monitoring.recovery import RATE
from trainreel.engine.monitoring.scheduled import has_moved_by_itself, scheduled_value
from trainreel.engine.monitoring.wording import metric_text, metric_title
from trainreel.engine.settings.catalog import find_setting
from trainreel.engine.settings.knobs import is_knob
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.settings.values import spell
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.rolling_back import NOT_A_REPLAY, roll_back
from trainreel.gui.widgets.asking import FormDialog
from trainreel.gui.widgets.controls import named
from trainreel.gui.worker.following import snapshot_steps

_MOST_FIELDS = 10
"""More fields would not fit a small screen. The other knobs can be edited in the form."""


class RollBackDialog(FormDialog):
    """Asks for a snapshot of a live watched run, and for the settings that the new branch changes."""

    def __init__(self, run: OpenRun, step: int | None, parent: QWidget) -> None:
        explanation = (
            "Your running loop takes the model and the optimizer from a snapshot, and goes on as a new run. "
            f"Run {run.id} ends, and keeps its curves.\n\n{NOT_A_REPLAY}"
        )
        super().__init__(f"Roll back run {run.id}", explanation, "Roll back", parent)
        self.explanation.setForegroundRole(self.foregroundRole())  # it is a warning, not a hint
        self._run = run
        self._picked = step
        self.snapshot = named(QComboBox(placeholderText="Reading…"), "Snapshot")
        self.rows.addRow("Snapshot", self.snapshot)
        numbers = [key for key in run.record.live_settings if not find_setting(key).is_flag]
        keys = [key for key in numbers if key.startswith("optimizer.") or is_knob(key)]
        self.changes = {key: QLineEdit() for key in keys[:_MOST_FIELDS]}
        for key, line in self.changes.items():
            self.rows.addRow(find_setting(key).label, line)
        self.snapshot.currentIndexChanged.connect(self._show_settings)
        self.go.setEnabled(False)
        (self.snapshot if step is None else self.changes.get(RATE, self.snapshot)).setFocus()
        run.submit(snapshot_steps, self._list, run.experiment.messenger.report_error)

    def _list(self, steps: list[int]) -> None:
        """Offer the snapshots, newest first, with the nearest one at or before the picked step chosen."""
        if not isValid(self):
            return
        if not steps:
            self.warn(f"Run {self._run.id} has no snapshot yet. Pause it to have one taken.")
            return
        for step in reversed(steps):
            self.snapshot.addItem(self._title(step), step)
        earlier = [step for step in steps if self._picked is None or step <= self._picked]
        self.snapshot.setCurrentIndex(self.snapshot.findData(max(earlier, default=steps[0])))
        self.go.setEnabled(True)

    def _show_settings(self) -> None:
        """Show faintly, in each empty field, the value that the setting goes back to."""
        timeline = self._run.timeline
        edits = [edit for edit in timeline.edits if edit.step < self.snapshot.currentData()]
        settings = self._run.record.metadata.recipe.edited(edits)
        for key, line in self.changes.items():
            is_moved = has_moved_by_itself(timeline, key) or scheduled_value(timeline, key) is not None
            line.setPlaceholderText("as it was at that snapshot" if is_moved else spell(settings[key]))

    def _title(self, step: int) -> str:
        timeline = self._run.timeline
        loss = timeline.steps.metrics.get("loss")
        parts = [f"Step {step:,}"]
        if loss is not None and 0 < step <= len(timeline.steps) and loss.weights[step - 1]:
            parts.append(f"batch loss {metric_text('loss', loss.values[step - 1])}")
        if any(edit.step == step and edit.steers for edit in timeline.edits):
            parts.append("just before an edit")
        if step == timeline.best_step:
            monitor = timeline.run.metadata.recipe.stop.monitor
            best = timeline.best_values().get(monitor)
            value = "" if best is None else f" {metric_title(monitor, within=True)} {metric_text(monitor, best)}"
            parts.append(f"best validation{value}")
        return ", ".join(parts)

    def act(self) -> None:
        typed = {key: line.text() for key, line in self.changes.items() if line.text().strip()}
        changes = {key: Edit.read(0, key, text).value for key, text in typed.items()}
        roll_back(self._run, self.snapshot.currentData(), changes)
