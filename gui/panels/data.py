"""The Data tab: what was understood of the data, and the model that it gives."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFormLayout, QFrame, QScrollArea, QWidget

from trainreel.engine.experiment.wording import data_facts
from trainreel.gui.session import Session
from trainreel.gui.widgets import label


class DataPanel(QScrollArea):
    def __init__(self, session: Session) -> None:
        super().__init__(widgetResizable=True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self._previewer = session.previewer
        session.previewer.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        page = QWidget()
        rows = QFormLayout(page)
        rows.setContentsMargins(16, 14, 16, 14)
        rows.setHorizontalSpacing(18)
        rows.setVerticalSpacing(8)
        for name, text in self._facts():
            if text:
                value = label(text, wrap=True)
                value.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
                rows.addRow(label(name, faint=True), value)
        self.setWidget(page)

    def _facts(self) -> list[tuple[str, str]]:
        preview = self._previewer.preview
        facts = [("Data", "Reading…" if self._previewer.reading else preview.outline), ("Problem", preview.problem)]
        if preview.outline:
            facts.append(("Memory", "It will be streamed. A scan before the first run finds its classes and scaling."))
        if preview.data is not None:
            facts += [
                *data_facts(preview.data, preview.streamed),
                *(("Warning", text) for text in preview.data.warnings),
            ]
        if preview.model is not None:
            facts += [
                ("Model", f"{preview.model.name}, {preview.model.parameters:,} parameters"),
                ("In PyTorch", preview.model.code),
            ]
        return facts
