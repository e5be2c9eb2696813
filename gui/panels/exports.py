"""The Export page: all that can be taken away from a run."""

from collections.abc import Mapping
from typing import NamedTuple

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QGridLayout, QPushButton, QWidget

from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, STRETCH, column, label, scrolling, stand_for
from trainreel.gui.widgets.elided_label import ElidedLabel

_NO_RUN = "Press New run. Once there is a model, you can export it here."


class _Output(NamedTuple):
    """A kind of file: its button's text, and what it holds."""

    verb: str
    about: str


_OUTPUTS = {
    "model": _Output(
        "Export the model…",
        "ONNX or torch.export, which run without Trainreel, or the weights alone. Each file is checked once written.",
    ),
    "predictions": _Output("Predict to a file…", "The model's answers for new data of any size, as a CSV file."),
    "report": _Output("Save a report…", "One web page with the data, the settings, the curves and the results."),
    "plots": _Output("Save the plots…", "The curves as they are drawn now, as a PNG or SVG picture."),
    "metrics": _Output("Save the metrics…", "The loss and the scores of every step, as a CSV file."),
    "recipe": _Output("Save as a recipe…", "The settings and the edits, in a text file that trains the run again."),
    "fixes": _Output("Save the fixes…", "The samples that you excluded or relabelled, as a CSV file."),
    "events": _Output("Save for TensorBoard…", "The metrics, as a folder of logs that TensorBoard reads."),
}


class ExportPage(QWidget):
    """Has a button for each of the commands that write a file, beside words on what the file holds."""

    def __init__(self, session: Session, commands: Mapping[str, QAction]) -> None:
        super().__init__()
        self._session = session
        self.heading = ElidedLabel(bold=True)
        self.buttons = {name: QPushButton(output.verb) for name, output in _OUTPUTS.items()}
        grid = QGridLayout()
        grid.setSpacing(14)
        grid.setColumnStretch(1, 1)
        for place, (name, button) in enumerate(self.buttons.items()):
            grid.addWidget(button, place, 0)
            grid.addWidget(label(_OUTPUTS[name].about, wrap=True), place, 1)
            stand_for(button, commands[name])
        page = QWidget()
        column(self.heading, grid, STRETCH, on=page, margins=(14, 12, 14, 8), spacing=14)
        column(scrolling(page), on=self, margins=FLUSH)
        session.runsChanged.connect(self._name_run)
        self._name_run()

    def _name_run(self) -> None:
        run = self._session.selected
        self.heading.setText(f"{run.record.title}: what you can take away" if run else _NO_RUN)
