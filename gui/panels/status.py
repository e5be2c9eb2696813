"""The status bar: phase, device, progress, speed, time left, and whether the work is saved."""

from PySide6.QtWidgets import QProgressBar, QStatusBar

from trainreel.engine.experiment.events import PAUSED, TRAINING
from trainreel.engine.monitoring.status import RunStatus, position_of
from trainreel.engine.monitoring.wording import device_text
from trainreel.gui.state.controller import Phase
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import label, named
from trainreel.gui.widgets.throttle import Throttle

_ENDINGS = {
    "stopped": "Stopped",
    "diverged": "Diverged",
    "failed": "Failed",
    "interrupted": "Interrupted",
    None: "Open",
}


class StatusBar(QStatusBar):
    def __init__(self, session: Session) -> None:
        super().__init__(sizeGripEnabled=False)
        self._session = session
        self.phase, self.details, self.saved = label(bold=True), label(), label(faint=True)
        self.bar = named(QProgressBar(maximum=1000, textVisible=False), "Progress")
        self.bar.setFixedSize(140, 10)
        self.phase.setContentsMargins(8, 0, 4, 0)
        self.details.setContentsMargins(4, 0, 0, 0)
        self.details.setMinimumWidth(1)
        self.saved.setContentsMargins(0, 0, 8, 0)
        self.addWidget(self.phase)
        self.addWidget(self.bar)
        self.addWidget(self.details, 1)
        self.addPermanentWidget(self.saved)
        throttle = Throttle(self, self._refresh, 400)
        for signal in (session.runner.advanced, session.runner.activityChanged):
            signal.connect(throttle.request)
        for signal in (session.stateChanged, session.runsChanged, session.draft.changed):
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        session = self._session
        timeline = session.runner.live or (session.selected if session.runner.phase is Phase.IDLE else None)
        reading, phase = RunStatus("", None), "Ready"
        if session.runner.live and session.runner.gauge:
            reading = session.runner.gauge.read(session.runner.live)
            phase = {Phase.PAUSED: "Paused", Phase.STOPPING: "Stopping"}.get(session.runner.phase, "Training")
        elif timeline:
            outcome, position = timeline.run.outcome, position_of(timeline)
            speed = f"{outcome.samples_per_second:,.0f} samples/s" if outcome.samples_per_second else ""
            reading, phase = (
                RunStatus(position.position, position.share, speed),
                _ENDINGS.get(outcome.stop_reason, "Finished"),
            )
        share = reading.share
        if session.runner.activity not in (None, TRAINING, PAUSED) and session.runner.activity is not None:
            phase = session.runner.activity.name
            share = share if session.runner.phase is Phase.TRAINING else session.runner.activity.share
        phase = "Waiting for disk space" if session.runner.stalled else phase
        queued = f"{len(session.runner.queue)} more queued" if session.runner.queue else ""
        self.phase.setText(f"{phase} on {device_text(timeline.run.header.plans[-1])}" if timeline else phase)
        self.details.setText("  ·  ".join(filter(None, [reading.position, reading.speed, reading.time_left, queued])))
        self.bar.setVisible(share is not None)
        self.bar.setValue(round(1000 * (share or 0)))
        self.saved.setText(self._saved())

    def _saved(self) -> str:
        session = self._session
        if not session.timelines and not session.is_named:
            return ""
        if session.runner.live:
            return f"{'' if session.is_named else 'no name yet; '}last snapshot at step {session.runner.saved_step:,}"
        if not session.is_named:
            return "no name yet; kept on the start page"
        return "settings changed" if session.draft.touched else "saved"
