"""The status bar: phase, device, progress, speed, time left, and whether the work is saved."""

from PySide6.QtWidgets import QProgressBar, QStatusBar

from trainreel.engine.training.events import PAUSED, TRAINING
from trainreel.engine.training.status import Reading, position_of
from trainreel.gui.session import Phase, Session
from trainreel.gui.throttle import Throttle
from trainreel.gui.widgets import label, named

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
        for signal in (session.advanced, session.activityChanged):
            signal.connect(throttle.request)
        for signal in (session.stateChanged, session.runsChanged, session.draft.changed):
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        session = self._session
        timeline = session.live or (session.selected if session.phase is Phase.IDLE else None)
        reading, phase = Reading("", None), "Ready"
        if session.live and session.gauge:
            reading = session.gauge.read(session.live)
            phase = {Phase.PAUSED: "Paused", Phase.STOPPING: "Stopping"}.get(session.phase, "Training")
        elif timeline:
            outcome, position = timeline.run.outcome, position_of(timeline)
            speed = f"{outcome.samples_per_second:,.0f} samples/s" if outcome.samples_per_second else ""
            reading, phase = (
                Reading(position.position, position.share, speed),
                _ENDINGS.get(outcome.stop_reason, "Finished"),
            )
        share = reading.share
        if session.activity not in (None, TRAINING, PAUSED) and session.activity is not None:
            phase = session.activity.name
            share = share if session.phase is Phase.TRAINING else session.activity.share
        self.phase.setText(f"{phase} on {timeline.run.header.plans[-1].device.upper()}" if timeline else phase)
        self.details.setText("  ·  ".join(filter(None, [reading.position, reading.speed, reading.time_left])))
        self.bar.setVisible(share is not None)
        self.bar.setValue(round(1000 * (share or 0)))
        self.saved.setText(self._saved())

    def _saved(self) -> str:
        session = self._session
        if not session.timelines and not session.is_named:
            return ""
        if session.live:
            return f"{'' if session.is_named else 'no name yet; '}last snapshot at step {session.saved_step:,}"
        if not session.is_named:
            return "no name yet; kept on the start page"
        return "settings changed" if session.draft.touched else "saved"
