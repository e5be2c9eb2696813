"""The menus and the toolbar, and when each of their commands applies."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version

import qtawesome
from PySide6.QtCore import QObject, QSize, Qt
from PySide6.QtGui import QAction, QActionGroup
from PySide6.QtWidgets import QMainWindow, QMenu

from trainreel.engine.error_log import log_path
from trainreel.engine.settings.recipe_files import EXAMPLES
from trainreel.gui.actions.files import FileCommands
from trainreel.gui.actions.runs import RunCommands
from trainreel.gui.state.controller import Phase
from trainreel.gui.state.messages import Message
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import button_text
from trainreel.gui.widgets.theme import CHOICES, choose_theme, chosen_theme, theme
from trainreel.gui.worker import places


class Commands(QObject):
    """`commit_form` takes what is being typed, and says whether it was valid."""

    def __init__(
        self,
        session: Session,
        files: FileCommands,
        runs: RunCommands,
        commit_form: Callable[[], bool],
        window: QMainWindow,
    ) -> None:
        super().__init__(window)
        self._session, self._files, self._commit_form = session, files, commit_form
        self._icons: dict[QAction, str] = {}
        file, run, view, about = (window.menuBar().addMenu(title) for title in ("&File", "&Run", "&View", "&Help"))
        self.new = self._add(file, "&New", files.new, "Ctrl+N", "file-outline")
        self.open = self._add(file, "&Open…", files.open, "Ctrl+O", "folder-open-outline")
        self.open_folder = self._add(file, "Open &folder…", files.open_folder, "Ctrl+Shift+O", "folder-image")
        self.recent = file.addMenu("Open &recent")
        examples = file.addMenu("Open an e&xample")
        for name in EXAMPLES:
            self._add(examples, name.capitalize(), partial(files.open_example, name))
        file.addSeparator()
        self.save = self._add(file, "&Save", self._with_form(files.save), "Ctrl+S", "content-save-outline")
        self.save_as = self._add(file, "Save &as…", self._with_form(files.save_as), "Ctrl+Shift+S")
        file.addSeparator()
        self.load_recipe = self._add(file, "&Load a recipe…", files.load_recipe)
        self.save_recipe = self._add(file, "Save the se&ttings as a recipe…", self._with_form(files.save_recipe))
        self.save_run = self._add(file, "Save the run as a re&cipe…", files.save_run_as_recipe)
        file.addSeparator()
        self.export = self._add(
            file, "&Export…", files.export, "Ctrl+Shift+E", "export-variant"
        )  # on X11, fields take Ctrl+E
        self.predict = self._add(file, "Pre&dict…", files.predict, "Ctrl+P", "table-arrow-right")
        self.save_report = self._add(file, "Save a rep&ort…", files.save_report)
        self.save_plots = self._add(file, "Save the &plots…", files.save_plots)
        self.save_metrics = self._add(file, "Save the &metrics…", files.save_metrics)
        self.save_events = self._add(file, "Save for Tensor&Board…", files.save_events)
        file.addSeparator()
        self._add(file, "&Quit", window.close, "Ctrl+Q")
        self.start = self._add(run, "&New run", self._with_form(session.runner.start), "Ctrl+R", "play-box-outline")
        self.proceed = self._add(run, "&Continue", self._with_form(session.runner.proceed), "F5", "play")
        self.pause = self._add(run, "&Pause", session.runner.pause, "F6", "pause")
        step = self._with_form(partial(session.runner.proceed, single_step=True))
        self.step = self._add(run, "S&tep", step, "F7", "skip-next")
        self.stop = self._add(run, "&Stop", session.runner.stop, "F8", "stop")
        run.addSeparator()
        self.rewind = self._add(run, "Re&wind…", runs.rewind, "Ctrl+B", "source-branch")
        self.try_edit = self._add(run, "Tr&y an edit…", runs.try_edit, "Ctrl+T", "scale-balance")
        self.repeat = self._add(run, "R&epeat over seeds…", self._with_form(runs.repeat))
        self.verify = self._add(run, "&Verify", runs.verify)
        run.addSeparator()
        self.relabel = self._add(run, "N&ame and notes…", runs.relabel, "F2", "pencil-outline")
        self.delete = self._add(run, "&Delete…", runs.delete, icon="trash-can-outline")
        self.restore = self._add(run, "&Restore the run's first settings", self._restore_settings)
        self._add_themes(view)
        self._add(about, "Where is the error &log?", self._show_log)
        self._add(about, "&About", self._show_about)
        self._add_toolbar(window)
        self.recent.aboutToShow.connect(self._list_recent)
        for signal in (session.stateChanged, session.runsChanged, session.draft.changed):
            signal.connect(self._refresh)
        self.colour_icons()
        self._refresh()

    def colour_icons(self) -> None:
        colours = theme()
        for action, name in self._icons.items():
            colour = colours.accent if action in (self.start, self.proceed) else colours.text
            action.setIcon(
                qtawesome.icon(f"mdi6.{name}", color=colour, color_disabled=colours.tint(colours.faint, 0.55))
            )

    def _add(self, menu: QMenu, text: str, act: Callable[[], object], keys: str = "", icon: str = "") -> QAction:
        action = menu.addAction(text)
        action.setShortcut(keys)
        action.setToolTip(f"{action.iconText()} ({keys})" if keys else action.iconText())
        action.triggered.connect(lambda: act())
        if icon:
            self._icons[action] = icon
        return action

    def _with_form(self, act: Callable[[], None]) -> Callable[[], None]:
        return lambda: act() if self._commit_form() else None

    def _add_themes(self, menu: QMenu) -> None:
        group = QActionGroup(self)
        for choice in CHOICES:
            action = group.addAction(self._add(menu, f"&{choice} theme", partial(choose_theme, choice)))
            action.setCheckable(True)
            action.setChecked(choice == chosen_theme())

    def _add_toolbar(self, window: QMainWindow) -> None:
        self.toolbar = bar = window.addToolBar("Commands")
        bar.setMovable(False)
        bar.toggleViewAction().setVisible(False)
        bar.setIconSize(QSize(20, 20))
        bar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        bar.addActions([self.new, self.open, self.open_folder, self.save])
        bar.addSeparator()
        bar.addActions([self.start, self.proceed, self.pause, self.step, self.stop])
        bar.addSeparator()
        bar.addActions([self.rewind, self.try_edit])
        bar.addSeparator()
        bar.addActions([self.export, self.predict])

    def _refresh(self) -> None:
        session, phase = self._session, self._session.runner.phase
        idle, selected = phase is Phase.IDLE, session.selected
        resumable = idle and selected is not None and selected.run.outcome.stop_reason != "diverged"
        # Another process holds the file of a run that is only followed.
        steady = phase not in (Phase.STARTING, Phase.STOPPING) and not session.runner.is_following
        for enabled, actions in (
            (session.is_open and steady, (self.start, self.repeat)),
            (session.is_open and (steady or session.runner.stalled), (self.save, self.save_as)),
            (selected is not None and steady, (self.rewind,)),
            (resumable or (steady and selected is not None and selected is session.runner.live), (self.try_edit,)),
            (
                selected is not None and selected is not session.runner.live and not session.runner.is_following,
                (self.delete,),
            ),
            (session.is_open, (self.save_recipe,)),
            (idle, (self.load_recipe,)),
            (selected is not None and selected.run.header.data.preprocessing.traits.answers_rows, (self.predict,)),
            (
                selected is not None,
                (
                    self.export,
                    self.save_plots,
                    self.save_metrics,
                    self.save_run,
                    self.save_report,
                    self.save_events,
                    self.relabel,
                ),
            ),
            (resumable or phase is Phase.PAUSED, (self.proceed,)),
            (phase is Phase.TRAINING, (self.pause,)),
            (resumable or phase in (Phase.TRAINING, Phase.PAUSED), (self.step,)),
            (not idle, (self.stop,)),
            (idle and selected is not None, (self.restore, self.verify)),
        ):
            for action in actions:
                action.setEnabled(enabled)

    def _list_recent(self) -> None:
        self.recent.clear()
        for path in places.recent_files():
            self._add(self.recent, button_text(str(path)), partial(self._files.open_path, path))
        if self.recent.isEmpty():
            self.recent.addAction("No experiments yet").setEnabled(False)

    def _restore_settings(self) -> None:
        if self._session.selected is not None:
            self._session.draft.load(self._session.selected.run.header.recipe)

    def _show_log(self) -> None:
        state = "Attach it to a report." if log_path().exists() and log_path().stat().st_size else "It is empty."
        self._session.messagePosted.emit(Message(f"Unexpected errors are written to {log_path()}. {state}"))

    def _show_about(self) -> None:
        versions = ", ".join(f"{name} {version(name)}" for name in ("trainreel", "torch", "PySide6-Essentials"))
        self._session.messagePosted.emit(
            Message(f"Trainreel trains PyTorch models while you watch and steer. {versions}.")
        )
