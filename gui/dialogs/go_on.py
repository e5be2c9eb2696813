"""The question of how much longer to train a run that has reached a limit."""

import math
from typing import Any

from PySide6.QtWidgets import QLineEdit, QWidget

from trainreel.engine.monitoring.recovery import RATE
from trainreel.engine.monitoring.scheduled import scheduled_value
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.settings.catalog import SETTINGS
from trainreel.engine.settings.recipe import LIMIT_KEYS, Edit, Recipe
from trainreel.gui.state.controller import RunController
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.fixing import changes_text
from trainreel.gui.widgets.asking import FormDialog
from trainreel.gui.widgets.controls import whole_number

_EPOCHS, _STEPS, _SECONDS = LIMIT_KEYS
_RULES = ("stop.patience", "stop.loss_goal", "stop.min_loss_decrease")
"""What can end a run before it has reached its length."""


class GoOnDialog(FormDialog):
    """Asks for more epochs, steps or seconds. Whatever else would end the run at once is turned off."""

    def __init__(self, controller: RunController, run: OpenRun, parent: QWidget, *, single_step: bool = False) -> None:
        self._single_step = single_step
        self._controller, self._run = controller, run
        self._met = _limits_met(run)
        self._limit = _limit_to_raise(run, self._met)
        self._done = math.ceil(round(_progress(run.timeline)[self._limit], 6))
        super().__init__(f"Continue run {run.id}", self._explain(), "Step" if single_step else "Continue", parent)
        self.more, self.rate = whole_number(1, 10**9, max(self._done // 2, 1)), QLineEdit()
        self.rows.addRow(f"More {SETTINGS[self._limit].label.lower()}", self.more)
        self.rows.addRow("Learning rate", self.rate)
        scheduled = scheduled_value(run.timeline, RATE)
        self.rows.setRowVisible(self.rate, scheduled is not None)
        if scheduled is not None:
            self.rate.setPlaceholderText(f"{scheduled:.3g}, where its schedule has brought it")
        self.more.selectAll()

    @staticmethod
    def is_needed(run: OpenRun) -> bool:
        """Say whether a run is at a limit which the form has not raised. A sweep that goes on has its own limits."""
        sweep = run.sweep
        goes_on_with_sweep = sweep is not None and (not sweep.is_finished or sweep is run.experiment.sweep_to_continue)
        return not (run.external or goes_on_with_sweep) and bool(_limits_met(run))

    def act(self) -> None:
        changes: dict[str, Any] = dict.fromkeys(self._met, "off") | {self._limit: self._done + self.more.value()}
        if self.rate.text().strip():
            changes[RATE] = Edit.read(0, RATE, self.rate.text()).value
        self._controller.resume(self._run, single_step=self._single_step, also=changes)

    def _explain(self) -> str:
        run, unit = self._run, SETTINGS[self._limit].label.lower()
        is_reached = self._limit in self._met
        amount = _with_limits_of_form(run)[self._limit] if is_reached else self._done
        length = f"{amount:,.12g} {unit.removesuffix('s') if amount == 1 else unit}"
        ended = f"has reached its limit of {length}" if is_reached else f"ended early, after {length}"
        sentences = [f"Run {run.id} {ended}. It can go on from its last step."]
        sentences += [f"That turns “{SETTINGS[key].label}” off." for key in self._met if key != self._limit]
        if run.waiting:
            sentences.append(
                f"It takes the fixes that wait ({changes_text(run.waiting)}), and keeps what the old labels have "
                "taught it, which a new run with the fixes would not."
            )
        return " ".join(sentences)


def _progress(timeline: Timeline) -> dict[str, float]:
    """Return how far a run has come, in the unit of each limit."""
    steps = timeline.steps
    epochs, seconds = (float(column[-1]) if len(steps) else 0.0 for column in (steps.epoch, steps.seconds))
    return {_EPOCHS: epochs, _STEPS: len(steps), _SECONDS: seconds}


def _with_limits_of_form(run: OpenRun) -> Recipe:
    stored = run.timeline.settings
    changes = run.experiment.draft.changes_from(run.record.header, stored)
    return stored.changed({key: value for key, value in changes.items() if key in (*LIMIT_KEYS, *_RULES)})


def _limits_met(run: OpenRun) -> list[str]:
    """Return the keys of the limits and rules that would end the run at once, if it went on as the form has them."""
    stored, wanted, progress = run.timeline.settings, _with_limits_of_form(run), _progress(run.timeline)
    reached = [key for key in LIMIT_KEYS if wanted[key] != "off" and round(progress[key], 6) >= wanted[key]]
    reason = f"stop.{run.record.outcome.stop_reason}"
    still_holds = reason in (*LIMIT_KEYS, *_RULES) and wanted[reason] == stored[reason]
    return [*reached, reason] if still_holds and reason not in reached else reached


def _limit_to_raise(run: OpenRun, met: list[str]) -> str:
    """Return the limit that was reached, or else the first that the run has, or else its epochs."""
    wanted = _with_limits_of_form(run)
    usual = _EPOCHS if run.timeline.has_epochs else _STEPS
    return next((key for key in (*met, *LIMIT_KEYS) if key in LIMIT_KEYS and wanted[key] != "off"), usual)
