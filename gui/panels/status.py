"""The status bar: phase, device, progress, speed, time left, and whether the work is saved."""

from time import monotonic

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QProgressBar, QStatusBar

from trainreel.engine.data.description import SplitName
from trainreel.engine.data.wording import split_title
from trainreel.engine.experiment.events import PAUSED, TRAINING
from trainreel.engine.monitoring.headline import BEFORE_CALIBRATION, HeadlineRule, choice_text
from trainreel.engine.monitoring.status import RunStatus, position_of
from trainreel.engine.monitoring.sweeps import SweepReport
from trainreel.engine.monitoring.wording import device_text, duration_text
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.held_up import held_up
from trainreel.gui.state.live import Phase
from trainreel.gui.state.session import Session
from trainreel.gui.state.sweeps import progress_text
from trainreel.gui.widgets.controls import label, named
from trainreel.gui.widgets.elided_label import ElidedLabel
from trainreel.gui.widgets.throttle import Throttle

_PHASES = {Phase.EMPTY: "Ready", Phase.IDLE: "Ready", Phase.STALLED: "Waiting for disk space", Phase.LEAVING: "Closing"}
_ON_THE_WAY = {Phase.PAUSED: "Pausing", Phase.TRAINING: "Continuing"}
_SWEEPING = {"sweep": "Searching", "folds": "Cross-validating", "seeds": "Repeating"}
_UNFINISHED = ("stopped", "diverged", "failed", "interrupted", "open")


class StatusBar(QStatusBar):
    """Describes the run or the sweep in progress or, when there is none, the selected one."""

    def __init__(self, session: Session) -> None:
        super().__init__(sizeGripEnabled=False)
        self._session = session
        self._first_seen: tuple[str, float, int] | None = None
        """The running sweep's name, when it was first seen, and how many of its runs had ended by then."""
        self.phase, self.details, self.saved = label(bold=True), ElidedLabel(), label(faint=True)
        self.bar = named(QProgressBar(maximum=1000, textVisible=False), "Progress")
        self.bar.setFixedSize(140, 10)
        self.phase.setContentsMargins(8, 0, 4, 0)
        self.details.setContentsMargins(4, 0, 0, 0)
        self.saved.setContentsMargins(0, 0, 8, 0)
        self.addWidget(self.phase)
        self.addWidget(self.bar)
        self.addWidget(self.details, 1)
        self.addPermanentWidget(self.saved)
        self._link_check = QTimer(self, singleShot=True, interval=400)
        """Runs while the link is shown as lost. No signal tells of an outage that ends before anything else saw it."""
        self._link_check.timeout.connect(self._refresh)
        Throttle(self, self._refresh, 400, session.controller.advanced, session.engine.activityChanged)
        for signal in (session.stateChanged, session.runsChanged, session.calibrationChanged):
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        session, link = self._session, self._session.controller.link
        run = session.selected if session.phase is Phase.IDLE else session.experiment.live
        doing = _PHASES.get(session.phase, session.phase.name.capitalize())
        if link and link.stall and link.stall.is_gone:
            doing = "Waiting for its file"
        elif link and link.is_yet_to_obey:
            doing = _ON_THE_WAY.get(session.phase, doing)
        status = RunStatus("", None)
        if run and link and link.gauge:
            status = link.gauge.read(run.timeline)
        elif session.phase is Phase.IDLE and (of_sweep := self._of_sweep()):
            run, (doing, status) = None, of_sweep
        elif run:
            doing, status = _ending(run)
        share, activity = status.share, session.activity
        device = _device(run) if run else ""
        details = [status.position, status.speed, status.time_left, _score(run) if run and not run.is_live else ""]
        if activity is not None and activity not in (TRAINING, PAUSED) and session.phase is not Phase.STALLED:
            doing = activity.name
            share = share if session.phase is Phase.TRAINING else activity.share
            if link is None or activity != session.engine.activities.get(link.job):  # it is not the run's doing
                device = ""
        elif (remote := session.experiment.remote) and remote.trouble and session.phase is not Phase.LEAVING:
            doing, device = "No link", ""  # what the run does now is not known
            self._link_check.start()
            waiting = held_up(session.experiment)
            details = [waiting and f"Waiting to send {waiting}", status.position]
        self.phase.setText(f"{doing} on {device}" if device else doing)
        self.details.setText("  ·  ".join(filter(None, details)))
        self.bar.setVisible(share is not None)
        self._set_bar(round(1000 * (share or 0)))
        self.saved.setText(self._saved())

    def _of_sweep(self) -> tuple[str, RunStatus] | None:
        """Return a word for the sweep that is running or selected, and how far it has come."""
        sweeps, controller = self._session.experiment.sweeps, self._session.controller.sweeps
        if controller.is_starting:
            return "Stopping" if controller.is_stopping else "Starting a worker", RunStatus("", 0)
        running = sweeps.running
        self._first_seen = self._first_seen if running else None
        if (report := running or sweeps.reports.get(sweeps.selected or "")) is None:
            return None
        position, share = f"{report.title}: {progress_text(report)}", report.runs_ended / report.sweep.run_count
        if running is None:
            return "Finished" if report.is_finished else "Stopped", RunStatus(position, share)
        doing = _SWEEPING[report.sweep.kind] + ("" if controller.own else " in another process")
        training = sum(run.is_training_elsewhere for run in self._session.experiment.runs_of(report.name))
        status = RunStatus(position, share, f"{training} training" if training else "", self._time_left(report))
        return "Stopping" if controller.is_stopping else doing, status

    def _time_left(self, report: SweepReport) -> str:
        if self._first_seen is None or self._first_seen[0] != report.name:
            self._first_seen = report.name, monotonic(), report.runs_ended
        _, then, ended_then = self._first_seen
        ended, left = report.runs_ended - ended_then, report.sweep.run_count - report.runs_ended
        return f"about {duration_text((monotonic() - then) * left / ended)} left" if ended > 1 else ""

    def _set_bar(self, value: int) -> None:
        """Move the bar with the window's next paint. Left to itself, it would paint and flush the window at once."""
        if value != self.bar.value():
            self.bar.setUpdatesEnabled(False)
            self.bar.setValue(value)
            self.bar.setUpdatesEnabled(True)

    def _saved(self) -> str:
        experiment, link = self._session.experiment, self._session.controller.link
        if remote := experiment.remote:
            return f"{'no link' if remote.trouble else 'linked'} to {remote.address.host}"
        if link and link.run and not link.run.record.why_not("export_weights"):
            return f"{'' if experiment.saved_as else 'not yet named; '}last snapshot at step {link.saved_step:,}"
        if experiment.saved_as is None:
            return "kept, but not yet saved under a name" if experiment.runs else ""
        return "settings changed" if experiment.draft.touched and not experiment.draft.is_as_stored else "saved"


def _device(run: OpenRun) -> str:
    """Return where a run trains, or "" if that is not known."""
    if header := run.external:
        return header.device.upper() + (f", {header.ranks} ranks" if header.ranks > 1 else "")
    return device_text(run.record.header.plans[-1])


def _score(run: OpenRun) -> str:
    """Return the headline of a run that has ended, on its fold or its validation rows."""
    split: SplitName = "test" if run.is_fold else "validation"
    header = run.record.metadata
    text = HeadlineRule.of(header).text(run.record.outcome.scores.get(split, {}))
    before = f" {BEFORE_CALIBRATION}" if run.was_calibrated else ""
    outcome = run.record.outcome
    is_of_best = outcome.best_step is not None and outcome.best_step != outcome.steps and choice_text(run.record)
    return text and f"{'best weights: ' if is_of_best else ''}{split_title(split, header.recipe.data)} {text}{before}"


def _ending(run: OpenRun) -> tuple[str, RunStatus]:
    """Return a word for how a run ended, and how far it got."""
    outcome, position = run.record.outcome, position_of(run.timeline)
    speed = f"{outcome.samples_per_second:,.0f} samples/s" if outcome.samples_per_second else ""
    reason = outcome.stop_reason or "open"
    whole = "Imported" if run.record.metadata.kind == "imported" else "Finished"
    word = reason.capitalize() if reason in _UNFINISHED else whole
    return word, RunStatus(position.position, position.share, speed)
