"""Telling a user who is looking at another program that the run has ended or diverged."""

import numpy as np
from PySide6.QtCore import QObject
from PySide6.QtWidgets import QApplication, QWidget

from trainreel.engine.monitoring.sweeps import SweepReport
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.desktop import Desktop

_ENDINGS = {"diverged": "has diverged", "failed": "has failed", "interrupted": "was interrupted"}
_LONGEST_TEXT = 300


class RunNotices(QObject):
    """Follows the run in progress, and sends a desktop notice of its end while the window is in the background."""

    def __init__(self, session: Session, window: QWidget) -> None:
        super().__init__(window)
        self.desktop = Desktop(window)
        self._session = session
        self._window = window
        self._run: OpenRun | None = None
        self._steps_checked = 0
        self._has_diverged = False
        session.controller.phaseChanged.connect(self._follow_live_run)
        session.controller.advanced.connect(self._check_loss)
        session.controller.ended.connect(self._tell_of_end)
        session.controller.sweeps.finished.connect(self._tell_of_sweep)

    def _follow_live_run(self) -> None:
        link = self._session.controller.link
        if link is not None and link.run is not self._run:
            self._run = link.run
            self._steps_checked = link.run.record.outcome.steps if link.run else 0
            self._has_diverged = False

    def _check_loss(self) -> None:
        """Tell of the first new loss that is not finite. A user's own loop may go on after it, and ours ends there."""
        run = self._run
        if run is None or not run.external or self._has_diverged:
            return
        first, self._steps_checked = self._steps_checked, len(run.timeline.steps)
        if (new := run.timeline.steps.between(first, self._steps_checked).loss()) is None:
            return
        if (wrong := np.flatnonzero((new.weights > 0) & ~np.isfinite(new.values))).size:
            self._has_diverged = True
            step = run.timeline.step_text(first + int(wrong[0]) + 1)
            self._tell(run, _ENDINGS["diverged"], f"Its loss was not finite at step {step}.")

    def _tell_of_end(self) -> None:
        run, self._run = self._run, None
        if run is None or run.record.metadata.kind == "imported":  # a log does not say when its run is over
            return
        outcome = run.record.outcome
        is_known = outcome.stop_reason == "stopped" or (outcome.stop_reason == "diverged" and self._has_diverged)
        if outcome.stop_reason is not None and not is_known:  # it has none if the window only stopped following
            self._tell(run, _ENDINGS.get(outcome.stop_reason, "has ended"), outcome.message)

    def _tell_of_sweep(self, report: SweepReport) -> None:
        self._notify("All the runs have finished", self._session.experiment.name, report.headline)

    def _tell(self, run: OpenRun, what: str, details: str) -> None:
        names = ", ".join(filter(None, [run.experiment.name, run.record.label.name]))
        self._notify(f"Run {run.id} {what}", names, details)

    def _notify(self, title: str, names: str, details: str) -> None:
        """The title holds nothing of the user's, since some desktops read even that as markup."""
        if QApplication.activeWindow() is None or self._window.isMinimized():
            text = f"{names}: {details}" if details else names
            shortened = text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"
            self.desktop.notify(title, shortened)
