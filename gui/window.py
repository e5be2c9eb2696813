"""The main window. It only assembles."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QByteArray, QEvent, Qt, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QGuiApplication
from PySide6.QtWidgets import QMainWindow, QStackedWidget, QTabWidget, QWidget

from trainreel.engine.settings.labels import keys_named
from trainreel.gui.actions.availability import Availability
from trainreel.gui.actions.commands import Commands
from trainreel.gui.actions.file_commands import FileCommands
from trainreel.gui.actions.help_menu import FIRST_STEPS, HelpMenu
from trainreel.gui.actions.menu import Command
from trainreel.gui.actions.toolbar import Toolbar
from trainreel.gui.actions.view_menu import ViewMenu
from trainreel.gui.analysis.layers import LayersView
from trainreel.gui.analysis.predictions import PredictionsPage
from trainreel.gui.analysis.rate import RateView
from trainreel.gui.analysis.results import ResultsView
from trainreel.gui.analysis.spike import SpikeView
from trainreel.gui.forms.form import SettingsForm
from trainreel.gui.panels.banner import Banner
from trainreel.gui.panels.compare import ComparePanel
from trainreel.gui.panels.curves import CurvesPanel
from trainreel.gui.panels.data.panel import DataPanel
from trainreel.gui.panels.exports import ExportPage
from trainreel.gui.panels.log import LogPanel, SamplePanel
from trainreel.gui.panels.model import ModelPage
from trainreel.gui.panels.next_step import NextStep
from trainreel.gui.panels.notices import RunNotices
from trainreel.gui.panels.runs import RunsPanel
from trainreel.gui.panels.status import StatusBar
from trainreel.gui.panels.welcome import WelcomePage
from trainreel.gui.state.live import Phase
from trainreel.gui.state.lookout import Lookout
from trainreel.gui.state.losses import LossWatch
from trainreel.gui.state.messages import Message
from trainreel.gui.state.remote import LinkWatch
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.arrangement import Arrangement
from trainreel.gui.widgets.controls import FLUSH, column, named, stand_for
from trainreel.gui.widgets.preferences import preferences
from trainreel.gui.widgets.stages import Pages, Stages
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
        LossWatch(session, self)
        centre = QWidget()
        self.next_step = NextStep(session)
        self.banner = Banner(session, self.next_step, centre)
        self.welcome, self.form = WelcomePage(session), SettingsForm(session)
        self.curves, self.data, self.runs = CurvesPanel(session), DataPanel(session), RunsPanel(session)
        self.form.elsewhere += self.data.fields
        self.log, self.sample, self.status = LogPanel(session), SamplePanel(session), StatusBar(session)
        self.files = FileCommands(session, self.curves.board, self)
        self.commands = commands = Commands(session, self.files, self.form, self)
        Availability(commands, session)
        for_runs = commands.rewind, commands.try_edit, commands.verify, commands.save_run, commands.export
        self.runs.add_commands(commands.relabel, commands.delete, list(for_runs))
        self.notices = RunNotices(session, self)
        self.compare = ComparePanel(session)
        self.results, self.layers = ResultsView(session), LayersView(session)
        self.spike, self.rate = SpikeView(session), RateView(session)
        self.predictions = PredictionsPage(session)
        self.model, self.exports = ModelPage(session), ExportPage(session, commands.for_export)
        self._lay_out(centre)
        self.view_menu = ViewMenu(session, self.stages, self.arrangement, self.menuBar())
        self.help_menu = HelpMenu(session.messenger, self.manual_topic, self)
        self._colour_icons()
        self._connect()
        self._restore_geometry()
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
        self.help_menu.close_manual()
        self.session.shut_down()
        self.closed.emit()

    def store_layout(self) -> None:
        preferences().setValue("geometry", self.saveGeometry())
        self.arrangement.store()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and self.isVisible():
            self._colour_icons()

    def _lay_out(self, centre: QWidget) -> None:
        training = {
            "Curves": self.curves,
            "Model": self.model,
            "Layers": self.layers,
            "Spike": self.spike,
            "Find a rate": self.rate,
        }
        self.stages = Stages(
            {
                "Data": [self.data.pages],
                "Training": [Pages(training)],
                "Results": [self.results.pages, Pages({"Compare": self.compare})],
                "Use": [Pages({"Predictions": self.predictions, "Export": self.exports})],
            }
        )
        self.lower_tabs = QTabWidget(documentMode=True, tabBarAutoHide=True)
        self.lower_tabs.setFocusProxy(None)  # type: ignore[arg-type]  # or Tab sticks before its hidden bar
        self.lower_tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.lower_tabs.addTab(self.log, "Log")
        self.lower_tabs.addTab(self.sample, "Generated text")
        for part in (self.lower_tabs, self.lower_tabs.tabBar()):
            named(part, "Log or generated text")
        self.arrangement = Arrangement(
            self.stages, settings=self.form, runs=self.runs, log=self.lower_tabs, footer=self.next_step
        )
        self.pages = QStackedWidget()
        self.pages.addWidget(self.welcome)
        self.pages.addWidget(self.arrangement)
        column(self.pages, on=centre, margins=FLUSH)
        self.toolbar = Toolbar(self.commands)
        self.addToolBar(self.toolbar)
        self.setCentralWidget(centre)
        self.setStatusBar(self.status)
        self.setAcceptDrops(True)

    def _connect(self) -> None:
        self.welcome.exampleRequested.connect(self.files.open_example)
        self.welcome.openRequested.connect(self.files.open_place)
        self.welcome.fileRequested.connect(self.files.open)
        self.welcome.folderRequested.connect(self.files.open_folder)
        stand_for(self.welcome.first_steps, self.help_menu.first_steps)
        self.welcome.manualRequested.connect(self.help_menu.open_manual)
        self.session.messenger.messagePosted.connect(self._reveal_setting)
        self.session.replaced.connect(self._choose_page)
        self.files.logs.imported.connect(self._choose_page)
        for changed in (self.session.runsChanged, self.stages.changed):
            changed.connect(self._choose_lower_tabs)
        stand_for(self.curves.branch, self.commands.rewind)
        self.curves.explain.clicked.connect(lambda: self.stages.open(self.spike))
        fixes = self.results.samples.summary
        for button, command in ((fixes.proceed, self.commands.proceed), (fixes.try_them, self.commands.try_edit)):
            stand_for(button, command)
        stand_for(self.spike.rewind, self.commands.rewind_before)
        self.session.controller.sweeps.started.connect(lambda: self.stages.open(self.compare))
        self.compare.sweep.crossValidationWanted.connect(self.commands.cross_validate.trigger)
        self.compare.sweep.exportWanted.connect(self.files.export)
        self.commands.settingWanted.connect(self._go_to_setting)
        self.commands.predictionsWanted.connect(self._open_predictions)
        self.predictions.rows.decisionsWanted.connect(self._open_decisions)
        self.session.stateChanged.connect(self._refresh)
        self.session.controller.phaseChanged.connect(settle_layouts)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._follow_system_theme)

    def _restore_geometry(self) -> None:
        self.setMinimumHeight(560)
        self.resize(1280, 720)
        room = self.screen().availableSize()
        if room.width() < 1300 or room.height() < 780:  # with the title bar
            self.setWindowState(Qt.WindowState.WindowMaximized)
        if isinstance(geometry := preferences().value("geometry"), QByteArray):
            self.restoreGeometry(geometry)

    def _refresh(self) -> None:
        session = self.session
        experiment = session.experiment
        self.pages.setCurrentWidget(self.welcome if experiment.is_empty else self.arrangement)
        unsaved = "" if experiment.saved_as else " (unsaved)"
        name = experiment.remote.address if experiment.remote else experiment.name
        self.setWindowTitle("Trainreel" if experiment.is_empty else f"{name}{unsaved} – Trainreel")
        starts_here = session.phase is Phase.STARTING and session.controller.capabilities.shares_file
        if starts_here and not self.stages.is_open(self.results, self.layers, self.curves):
            series = session.previewer.preview.series
            is_forecast = series is not None and series.windows.horizon > 0  # which is best watched as it forms
            self.stages.open(self.results if is_forecast else self.curves)

    def _colour_icons(self) -> None:
        for command in self.findChildren(Command):
            command.colour_icon()

    def manual_topic(self) -> str:
        """Return the link to the manual's page about what is showing."""
        if self.session.experiment.is_empty:
            return FIRST_STEPS
        results, is_sweep = self.results, self.session.experiment.sweep_in_view is not None
        topics: dict[QWidget, str] = {
            self.data.series_page: "series.md",
            self.curves: "curves.md",
            self.layers: "diagnosis.md#layers",
            self.spike: "diagnosis.md#explain-a-spike",
            self.rate: "diagnosis.md#find-a-rate",
            results.scores: "results.md",
            results.in_time: "results.md#in-time",
            results.decisions: "decisions.md",
            results.samples: "fixing-data.md",
            results.reasons: "reasons.md",
            self.compare: "sweeps.md#in-the-window" if is_sweep else "curves.md#comparing-runs",
            self.predictions: "predictions.md#in-the-window",
            self.exports: "export.md",
        }
        return topics.get(self.stages.page, "exploring.md")

    def _open_predictions(self) -> None:
        self.stages.open(self.predictions)
        self.predictions.rows.ask_for_data()

    def _open_decisions(self) -> None:
        self.stages.open(self.results.decisions)

    def _choose_page(self) -> None:
        is_spirals = self.session.draft.recipe.data.path == "example:spirals"  # it is there for its boundary
        before_any_run = self.results if is_spirals else self.data
        with_runs = self.compare if self.session.experiment.sweeps.selected else self.curves
        self.stages.open(with_runs if self.session.experiment.runs else before_any_run)

    def _choose_lower_tabs(self) -> None:
        selected = self.session.selected
        self.arrangement.offer_log(self.stages.is_open(self.curves))
        is_text = selected is not None and selected.traits.generates_text
        if is_text != (self.lower_tabs.indexOf(self.sample) >= 0):
            if is_text:
                self.lower_tabs.setCurrentIndex(self.lower_tabs.addTab(self.sample, "Generated text"))
            else:
                self.lower_tabs.removeTab(1)

    def _reveal_setting(self, message: Message | None) -> None:
        """Bring a setting's field into view, if an error message names it as the way out."""
        keys = keys_named(message.text) if message and message.is_error else []
        if key := next((key for key in keys if key in self.form.fields), None):
            self._go_to_setting(key)

    def _go_to_setting(self, key: str) -> None:
        self.arrangement.toggles["settings"].setChecked(True)
        self.form.reveal(key)

    def _follow_system_theme(self) -> None:
        apply_theme()
