"""What a language model wrote at each validation."""

from PySide6.QtWidgets import QVBoxLayout, QWidget

from trainreel.engine.monitoring.wording import scores_text
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import fixed_width_view
from trainreel.gui.widgets.throttle import Throttle

_SAMPLES = 20


class SamplePanel(QWidget):
    """The latest generated texts of the selected run, newest first."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.view = fixed_width_view()
        self.view.setAccessibleName("Generated text")
        self.view.setFrameShape(self.view.Shape.NoFrame)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.view)
        throttle = Throttle(self, self._refresh, 500)
        session.runsChanged.connect(throttle.request)
        session.controller.advanced.connect(throttle.request)

    def _refresh(self) -> None:
        selected = self._session.selected
        latest = reversed(selected.timeline.measurements[-_SAMPLES:] if selected else [])
        text = "\n\n".join(
            f"── step {sample.step:,}  {scores_text(sample.values)} ──\n{sample.text}"
            for sample in latest
            if sample.text
        )
        if text != self.view.toPlainText():
            self.view.setPlainText(text)
