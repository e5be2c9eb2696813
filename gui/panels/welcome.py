"""The start page: examples, a place to drop data, and experiments to go back to."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QIcon, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QLabel, QListWidget, QListWidgetItem, QPushButton, QWidget

from trainreel.engine.remote.address import Address, is_address
from trainreel.engine.settings.recipe_files import EXAMPLES
from trainreel.gui.state.live import Phase
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.asking import ask_to_destroy
from trainreel.gui.widgets.controls import FLUSH, STRETCH, centred, column, label, named, row, tooltip
from trainreel.gui.widgets.preferences import recent_places
from trainreel.gui.worker.files import is_unsaved, unsaved_experiments, unsaved_title
from trainreel.resources import ICON

_PATH = Qt.ItemDataRole.UserRole


class WelcomePage(QWidget):
    """What the window shows while nothing is open."""

    exampleRequested = Signal(str)
    openRequested = Signal(object)
    """A `Path` or an `Address`."""
    fileRequested = Signal()
    folderRequested = Signal()
    manualRequested = Signal(str)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.examples = {name: self._example(name, text) for name, text in EXAMPLES.items()}
        self.recent, self.unsaved = self._file_list("Recent experiments"), self._file_list("Unsaved experiments")
        self.discard = QPushButton("Discard…")
        self.discard.setToolTip("Delete the selected unsaved experiment")
        self.discard.clicked.connect(self._ask_to_discard)
        self._recent_box = _titled("Recent experiments", self.recent)
        self._unsaved_box = _titled("Not saved under a name", self.unsaved, self.discard)
        logo = QLabel(pixmap=QIcon(str(ICON)).pixmap(52, 52))
        motto = label("Train a PyTorch model while you watch and steer.", faint=True, scale=1.1)
        self.first_steps, self.own_code = QPushButton("First steps"), QPushButton("Use your own code")
        self.own_code.clicked.connect(lambda: self.manualRequested.emit("watching.md"))
        title = column(label("Trainreel", bold=True, scale=2), motto, spacing=0)
        heading = row(logo, (title, 1), self.first_steps, self.own_code)
        examples = label("Or watch an example train", bold=True), row(*self.examples.values())
        earlier = row(self._recent_box, self._unsaved_box)
        page = QWidget(maximumWidth=820)
        column((None, 2), heading, 6, self._drop_place(), *examples, earlier, (None, 3), on=page, spacing=12)
        row(page, on=self, margins=(9, 0, 9, 36))  # a message lies over the foot
        session.stateChanged.connect(self.refresh)  # the last experiment may still be on its way to a new name

    def showEvent(self, event: QEvent) -> None:
        self.refresh()

    def refresh(self) -> None:
        self.discard.setEnabled(self._session.phase is Phase.EMPTY)
        if not self.isVisible() or self._session.phase is not Phase.EMPTY:
            return
        for view, box, paths in (
            (self.recent, self._recent_box, recent_places()),
            (self.unsaved, self._unsaved_box, unsaved_experiments()),
        ):
            view.clear()
            for path in paths:
                item = QListWidgetItem(_title(path), view)
                item.setData(_PATH, str(path))
                item.setToolTip(tooltip(f"{path}\nDouble-click to open it."))
            view.setCurrentRow(0 if view is self.unsaved else -1)
            box.setVisible(bool(paths))

    def _example(self, name: str, text: str) -> QPushButton:
        button = named(QPushButton(), f"Example: {name}")
        button.setMinimumHeight(self.fontMetrics().height() * 5 + 12)
        title, about = label(name.capitalize(), bold=True, scale=1.15), label(text, faint=True, wrap=True)
        column(title, about, STRETCH, on=button, margins=(14, 10, 14, 10), spacing=2)
        button.clicked.connect(lambda: self.exampleRequested.emit(name))
        return button

    def _drop_place(self) -> QWidget:
        self.drop_place = place = _DropPlace()
        file, folder = QPushButton("Open a file…"), QPushButton("Open a folder…")
        file.clicked.connect(self.fileRequested)
        folder.clicked.connect(self.folderRequested)
        kinds = (
            "A spreadsheet, a folder of images or recordings, HDF5, NumPy or MATLAB arrays, a text, "
            "a recipe or an experiment"
        )
        texts = centred(label("Drop your data here", bold=True, scale=1.25)), centred(label(kinds, faint=True))
        column(*texts, 6, row(STRETCH, file, folder, STRETCH, spacing=12), on=place, margins=(16, 22, 16, 22))
        return place

    def _file_list(self, name: str) -> QListWidget:
        view = named(QListWidget(), name)
        view.setMaximumHeight(self.fontMetrics().height() * 7)
        view.itemActivated.connect(lambda item: self._open(item.data(_PATH)))
        return view

    def _open(self, place: str) -> None:
        self.openRequested.emit(Address.parse(place) if is_address(place) else Path(place))

    def _ask_to_discard(self) -> None:
        item = self.unsaved.currentItem()
        text = f"Delete {item.text()}, with its runs and weights? This cannot be undone."
        ask_to_destroy(self, "Discard", text, partial(self._session.discard, Path(item.data(_PATH)), self.refresh))


class _DropPlace(QWidget):
    """A dashed box in the theme's colours. The whole window takes a drop, and this only says so."""

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(self.palette().mid(), 2, Qt.PenStyle.DashLine))
            painter.setBrush(self.palette().base())
            painter.drawRoundedRect(self.rect().adjusted(1, 1, -1, -1), 10, 10)


def _title(place: Path | Address) -> str:
    if isinstance(place, Address):
        return f"{place.name} on {place.host}"
    return unsaved_title(place) if is_unsaved(place) else place.name


def _titled(title: str, view: QWidget, *buttons: QWidget) -> QWidget:
    heading = row((label(title, bold=True), 1), *buttons, spacing=12)
    heading.addStrut(view.fontMetrics().height() + 12)
    box = QWidget()
    column(heading, view, on=box, margins=FLUSH)
    return box
