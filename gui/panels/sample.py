"""What a language model wrote at each validation."""

from PySide6.QtWidgets import QWidget

from trainreel.engine.monitoring.wording import scores_text
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import fixed_width_view, named
from trainreel.gui.widgets.layouts import FLUSH, column
from trainreel.gui.widgets.throttle import Throttle

_SAMPLES = 20


class SamplePanel(QWidget):
    """The latest generated texts of the selected run, newest first."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.view = named(fixed_width_view(), "Generated text")
        self.view.setFrameShape(self.view.Shape.NoFrame)
        column(self.view, on=self, margins=FLUSH)
        throttle = Throttle(self, self._refresh, 500)
        session.runsChanged.connect(throttle.request)
        session.controller.advanced.connect(throttle.request)

    def _refresh(self) -> None:
        run = self._session.selected
        samples = [taken for taken in reversed(run.timeline.measurements[-_SAMPLES:]) if taken.text] if run else []
        text = "\n\n".join(f"── step {taken.step:,}  {scores_text(taken.values)} ──\n{taken.text}" for taken in samples)
        if text != self.view.toPlainText():
            self.view.setPlainText(text)
