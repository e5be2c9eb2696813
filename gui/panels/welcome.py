"""The start page: examples, a place to drop data, and experiments to go back to."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import (
    QFrame,
    QHBoxLayout,
    QLabel,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from trainreel.engine.settings.recipe_files import EXAMPLES
from trainreel.gui.state.live import Phase
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.asking import ask_to_destroy
from trainreel.gui.widgets.controls import label, named, tooltip
from trainreel.gui.widgets.preferences import recent_files
from trainreel.gui.worker.unsaved import unsaved_experiments, unsaved_title
from trainreel.resources import ICON

_PATH = Qt.ItemDataRole.UserRole


class WelcomePage(QWidget):
    """What the window shows while nothing is open."""

    exampleRequested = Signal(str)
    openRequested = Signal(object)
    fileRequested = Signal()
    folderRequested = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.examples = {name: self._example(name, text) for name, text in EXAMPLES.items()}
        self.recent, self.unsaved = self._file_list("Recent"), self._file_list("Unsaved")
        self.discard = QPushButton("Discard…")
        self.discard.setToolTip("Delete the selected unsaved experiment")
        self.discard.clicked.connect(self._ask_to_discard)
        self._recent_box = _titled("Recent experiments", self.recent)
        self._unsaved_box = _titled("Not saved under a name", self.unsaved, self.discard)
        logo = QLabel(pixmap=QIcon(str(ICON)).pixmap(52, 52))
        titles = QVBoxLayout()
        titles.setSpacing(0)
        titles.addWidget(label("Trainreel", bold=True, scale=2))
        titles.addWidget(label("Train a PyTorch model while you watch and steer.", faint=True, scale=1.1))
        heading = _row(logo)
        heading.addLayout(titles, 1)
        page = QWidget(maximumWidth=820)
        column = QVBoxLayout(page)
        column.setSpacing(12)
        column.addStretch(2)
        column.addLayout(heading)
        column.addSpacing(6)
        column.addWidget(self._drop_place())
        column.addWidget(label("Or watch an example train", bold=True))
        column.addLayout(_row(*self.examples.values()))
        column.addLayout(_row(self._recent_box, self._unsaved_box))
        column.addStretch(3)
        QHBoxLayout(self).addWidget(page)
        session.stateChanged.connect(self.refresh)  # the last experiment may still be on its way to a new name

    def showEvent(self, event: QEvent) -> None:
        self.refresh()

    def refresh(self) -> None:
        if not self.isVisible():
            return
        self.discard.setEnabled(self._session.phase is Phase.EMPTY)
        for view, box, paths in (
            (self.recent, self._recent_box, recent_files()),
            (self.unsaved, self._unsaved_box, unsaved_experiments()),
        ):
            view.clear()
            for path in paths:
                item = QListWidgetItem(unsaved_title(path) if view is self.unsaved else path.name, view)
                item.setData(_PATH, str(path))
                item.setToolTip(tooltip(f"{path}\nDouble-click to open it."))
            view.setCurrentRow(0 if view is self.unsaved else -1)
            box.setVisible(bool(paths))

    def _example(self, name: str, text: str) -> QPushButton:
        button = named(QPushButton(), f"Example: {name}")
        button.setMinimumHeight(self.fontMetrics().height() * 5 + 12)
        column = QVBoxLayout(button)
        column.setContentsMargins(14, 10, 14, 10)
        column.setSpacing(2)
        column.addWidget(label(name.capitalize(), bold=True, scale=1.15))
        column.addWidget(label(text, faint=True, wrap=True))
        column.addStretch()
        button.clicked.connect(partial(self._pick, name))
        return button

    def _pick(self, name: str, *_: object) -> None:
        self.exampleRequested.emit(name)

    def _drop_place(self) -> QFrame:
        place = QFrame()
        place.setObjectName("drop")
        place.setStyleSheet("#drop { border: 2px dashed palette(mid); border-radius: 10px; background: palette(base) }")
        buttons = QPushButton("Open a file…"), QPushButton("Open a folder…")
        buttons[0].clicked.connect(self.fileRequested)
        buttons[1].clicked.connect(self.folderRequested)
        row = _row(*buttons)
        row.insertStretch(0)
        row.addStretch()
        column = QVBoxLayout(place)
        column.setContentsMargins(16, 22, 16, 22)
        kinds = "A spreadsheet, a folder of images, HDF5, NumPy or MATLAB arrays, a text, a recipe or an experiment"
        for text in (label("Drop your data here", bold=True, scale=1.25), label(kinds, faint=True)):
            column.addWidget(text, alignment=Qt.AlignmentFlag.AlignCenter)
        column.addSpacing(6)
        column.addLayout(row)
        return place

    def _file_list(self, name: str) -> QListWidget:
        view = named(QListWidget(), name)
        view.setMaximumHeight(self.fontMetrics().height() * 7)
        view.itemActivated.connect(self._open)
        return view

    def _open(self, item: QListWidgetItem) -> None:
        self.openRequested.emit(Path(item.data(_PATH)))

    def _ask_to_discard(self) -> None:
        item = self.unsaved.currentItem()
        text = f"Delete {item.text()}, with its runs and weights? This cannot be undone."
        ask_to_destroy(self, "Discard", text, partial(self._session.discard, Path(item.data(_PATH)), self.refresh))


def _row(*widgets: QWidget) -> QHBoxLayout:
    row = QHBoxLayout()
    row.setSpacing(12)
    for widget in widgets:
        row.addWidget(widget)
    return row


def _titled(title: str, view: QWidget, *buttons: QWidget) -> QWidget:
    heading = _row(label(title, bold=True), *buttons)
    heading.setStretch(0, 1)
    heading.addStrut(view.fontMetrics().height() + 12)
    box = QWidget()
    column = QVBoxLayout(box)
    column.setContentsMargins(0, 0, 0, 0)
    column.addLayout(heading)
    column.addWidget(view)
    return box
