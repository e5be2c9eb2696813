"""The strip at the foot of the window, which keeps room for messages and meanwhile says what to do next."""

from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from trainreel.gui.state.live import Phase
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import row
from trainreel.gui.widgets.elided_label import ElidedLabel


class NextStep(QWidget):
    """A faint hint, in a strip that is as high as two lines of a message."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.hint = ElidedLabel(faint=True)
        row(self.hint, on=self, margins=(12, 0, 8, 0))
        self.setFixedHeight(2 * self.fontMetrics().lineSpacing() + 8)
        for signal in (session.stateChanged, session.runsChanged):
            signal.connect(self._refresh)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(0, 0, self.width(), 1, self.palette().mid())

    def _refresh(self) -> None:
        self.hint.setText(_hint(self._session))


def _hint(session: Session) -> str:
    experiment, run, live = session.experiment, session.selected, session.experiment.live
    if live is not None and not live.why_not("steer"):
        return {
            Phase.TRAINING: "To steer the run, change a setting and press Enter.",
            Phase.PAUSED: "The run is paused. Press Continue to go on, or Step to take one step.",
        }.get(session.phase, "")
    if session.phase is not Phase.IDLE or experiment.sweeps.running or session.controller.sweeps.own:
        return ""
    if run is None:
        is_ready = not (session.previewer.reading or session.previewer.preview.problem or experiment.remote)
        return "Check that the data was understood, and then press New run to train." if is_ready else ""
    if run.why_not("run_model"):
        return ""
    return "Results shows how good the selected run is. Use makes predictions with it, and exports it."
