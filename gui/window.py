"""The main window. It only assembles."""

import re
from functools import partial
from pathlib import Path

from PySide6.QtCore import QByteArray, QEvent, Qt, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QGuiApplication
from PySide6.QtWidgets import QMainWindow, QSplitter, QStackedWidget, QTabWidget, QWidget

from trainreel.gui.actions.commands import FileCommands
from trainreel.gui.actions.menus import Commands
from trainreel.gui.analysis.layers import LayersView
from trainreel.gui.analysis.predictions import PredictionsTab
from trainreel.gui.analysis.rate import RateView
from trainreel.gui.analysis.results import ResultsView
from trainreel.gui.analysis.spike import SpikeView
from trainreel.gui.forms.form import SettingsForm
from trainreel.gui.panels.banner import Banner
from trainreel.gui.panels.compare import ComparePanel
from trainreel.gui.panels.curves import CurvesPanel
from trainreel.gui.panels.data import DataPanel
from trainreel.gui.panels.log import LogPanel, SamplePanel
from trainreel.gui.panels.notices import RunNotices
from trainreel.gui.panels.runs import RunsPanel
from trainreel.gui.panels.status import StatusBar
from trainreel.gui.panels.welcome import WelcomePage
from trainreel.gui.state.live import Phase
from trainreel.gui.state.lookout import Lookout
from trainreel.gui.state.messages import Message
from trainreel.gui.state.remote import LinkWatch
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, column, stand_for
from trainreel.gui.widgets.preferences import preferences
from trainreel.gui.widgets.theme import apply_theme
from trainreel.gui.widgets.throttle import settle_layouts


class MainWindow(QMainWindow):
    """Makes the session, hands it to each panel, and lays the panels out."""

    closed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.session = session = Session(self)
        self.lookout = Lookout(session, self)
        LinkWatch(session, self)
        self.banner, self.welcome, self.form = Banner(session), WelcomePage(session), SettingsForm(session)
        self.curves, self.data, self.runs = CurvesPanel(session), DataPanel(session), RunsPanel(session)
        self.form.elsewhere += self.data.windows.fields.values()
        self.log, self.sample, self.status = LogPanel(session), SamplePanel(session), StatusBar(session)
        self.files = FileCommands(session, self.curves.board, self)
        self.commands = commands = Commands(session, self.files, self.form, self)
        for_runs = [commands.rewind, commands.try_edit, commands.verify, commands.save_run, commands.export]
        self.runs.add_commands(commands.relabel, commands.delete, for_runs)
        self.notices = RunNotices(session, self)
        self.compare = ComparePanel(session)
        self.results, self.layers = ResultsView(session), LayersView(session)
        self.spike, self.rate = SpikeView(session), RateView(session)
        self.predictions = PredictionsTab(session)
        views = {"Results": self.results, "Predictions": self.predictions, "Layers": self.layers}
        views |= {"Spike": self.spike, "Find a rate": self.rate}
        self.tabs = _tabs({"Curves": self.curves, **views, "Compare": self.compare, "Data": self.data})
        self.lower_tabs = _tabs({"Log": self.log, "Generated text": self.sample})
        self.lower_tabs.setTabBarAutoHide(True)
        self._splitters = {"rows": _splitter(Qt.Orientation.Vertical, {self.tabs: 530, self.lower_tabs: 114}, 0)}
        columns = {self.form: 310, self._splitters["rows"]: 760, self.runs: 210}
        self._splitters["columns"] = _splitter(Qt.Orientation.Horizontal, columns, 1)
        self.pages = QStackedWidget()
        self.pages.addWidget(self.welcome)
        self.pages.addWidget(self._splitters["columns"])
        centre = QWidget()
        column(self.banner, (self.pages, 1), on=centre, margins=FLUSH, spacing=0)
        self.setCentralWidget(centre)
        self.setStatusBar(self.status)
        self.setAcceptDrops(True)
        self._connect()
        self._restore_layout()
        self._refresh()
        self._choose_lower_tabs()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        if len(paths) > 1:
            text = "Drop one file or folder at a time. Several HDF5 files go in a list file, one name on each line."
            self.session.messenger.post(Message(text, is_error=True))
        elif paths:
            self.files.open_path(paths[0])
            event.acceptProposedAction()

    def closeEvent(self, event: QCloseEvent) -> None:
        """Close now or else afterwards, once any run has been stopped and saved, and other jobs have ended."""
        session = self.session
        is_busy = session.engine.busy or session.controller.sweeps.own is not None
        if is_busy or (session.experiment.remote and session.phase is not Phase.LEAVING):
            event.ignore()
            session.ask_before_leaving(partial(session.leave_and_finish_jobs, self.close))
            return
        self.store_layout()
        self.session.shut_down()
        self.closed.emit()

    def store_layout(self) -> None:
        stored = preferences()
        stored.setValue("geometry", self.saveGeometry())
        for name, splitter in self._splitters.items():
            stored.setValue(name, splitter.saveState())
        stored.sync()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and self.isVisible():
            self.commands.colour_icons()
            self.banner.show_message(self.banner.message)  # its style sheet keeps the change from reaching it

    def _connect(self) -> None:
        self.welcome.exampleRequested.connect(self.files.open_example)
        self.welcome.openRequested.connect(self.files.open_path)
        self.welcome.fileRequested.connect(self.files.open)
        self.welcome.folderRequested.connect(self.files.open_folder)
        self.session.messenger.messagePosted.connect(self._reveal_setting)
        self.session.replaced.connect(self._choose_tab)
        self.files.logs.imported.connect(self._choose_tab)
        for changed in (self.session.runsChanged, self.tabs.currentChanged):
            changed.connect(self._choose_lower_tabs)
        self.curves.branch.clicked.connect(self.commands.rewind.trigger)
        self.commands.rewind.changed.connect(self._mirror_rewind)
        self.curves.explain.clicked.connect(lambda: self.tabs.setCurrentWidget(self.spike))
        fixes = self.results.samples.summary
        for button, command in ((fixes.proceed, self.commands.proceed), (fixes.try_them, self.commands.try_edit)):
            stand_for(button, command)
        self.spike.rewind.clicked.connect(self.commands.rewind_before.trigger)
        self.session.controller.sweeps.started.connect(lambda: self.tabs.setCurrentWidget(self.compare))
        self.compare.sweep.crossValidationWanted.connect(self.commands.cross_validate.trigger)
        self.compare.sweep.exportWanted.connect(self.files.export)
        self.commands.predictionsWanted.connect(self._open_predictions)
        self.predictions.rows.decisionsWanted.connect(self._open_decisions)
        self.session.stateChanged.connect(self._refresh)
        self.session.controller.phaseChanged.connect(settle_layouts)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._follow_system_theme)

    def _restore_layout(self) -> None:
        stored = preferences()
        self.resize(1280, 720)
        room = self.screen().availableSize()
        if room.width() < 1300 or room.height() < 780:  # with the title bar
            self.setWindowState(Qt.WindowState.WindowMaximized)
        if isinstance(geometry := stored.value("geometry"), QByteArray):
            self.restoreGeometry(geometry)
        for name, splitter in self._splitters.items():
            if isinstance(state := stored.value(name), QByteArray):
                splitter.restoreState(state)

    def _refresh(self) -> None:
        session = self.session
        experiment = session.experiment
        self.pages.setCurrentWidget(self.welcome if experiment.is_empty else self._splitters["columns"])
        unsaved = "" if experiment.saved_as else " (unsaved)"
        name = experiment.remote.address if experiment.remote else experiment.name
        self.setWindowTitle("Trainreel" if experiment.is_empty else f"{name}{unsaved} – Trainreel")
        starts_here = session.phase is Phase.STARTING and session.controller.capabilities.shares_file
        if starts_here and self.tabs.currentWidget() not in (self.results, self.layers, self.curves):
            series = session.previewer.preview.series
            is_forecast = series is not None and series.windows.horizon > 0  # which is best watched as it forms
            self.tabs.setCurrentWidget(self.results if is_forecast else self.curves)

    def _mirror_rewind(self) -> None:
        """Grey the button beside the picked step with its command, and for the same reason."""
        command, button = self.commands.rewind, self.curves.branch
        usual = "Go back to the picked step, and go on from there"
        button.setEnabled(command.isEnabled())
        button.setToolTip(usual if command.isEnabled() else command.toolTip())

    def _open_predictions(self) -> None:
        self.tabs.setCurrentWidget(self.predictions)
        self.predictions.rows.ask_for_data()

    def _open_decisions(self) -> None:
        self.tabs.setCurrentWidget(self.results)
        self.results.open_page(self.results.decisions)

    def _choose_tab(self) -> None:
        is_spirals = self.session.draft.recipe.data.path == "example:spirals"  # it is there for its boundary
        before_any_run = self.results if is_spirals else self.data
        with_runs = self.compare if self.session.experiment.sweeps.selected else self.curves
        self.tabs.setCurrentWidget(with_runs if self.session.experiment.runs else before_any_run)

    def _choose_lower_tabs(self) -> None:
        selected = self.session.selected
        self.lower_tabs.setVisible(selected is not None and self.tabs.currentWidget() is self.curves)
        is_text = selected is not None and selected.traits.generates_text
        if is_text != (self.lower_tabs.indexOf(self.sample) >= 0):
            if is_text:
                self.lower_tabs.setCurrentIndex(self.lower_tabs.addTab(self.sample, "Generated text"))
            else:
                self.lower_tabs.removeTab(1)

    def _reveal_setting(self, message: Message | None) -> None:
        """Bring a setting's field into view, if an error message names it as the way out."""
        named = re.findall(r"\b[a-z]+\.\w+", message.text) if message and message.is_error else []
        if keys := [key for key in named if key in self.form.fields]:
            self.form.reveal(keys[0])

    def _follow_system_theme(self) -> None:
        apply_theme()


def _tabs(pages: dict[str, QWidget]) -> QTabWidget:
    tabs = QTabWidget(documentMode=True)
    for title, page in pages.items():
        tabs.addTab(page, title)
    return tabs


def _splitter(orientation: Qt.Orientation, sizes: dict[QWidget, int], stretching: int) -> QSplitter:
    splitter = QSplitter(orientation, childrenCollapsible=False)
    for widget in sizes:
        splitter.addWidget(widget)
    splitter.setStretchFactor(stretching, 1)
    splitter.setSizes(list(sizes.values()))
    return splitter
