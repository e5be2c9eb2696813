"""The File, Edit and Run menus."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow

from trainreel.engine.monitoring.recovery import RATE
from trainreel.engine.settings.recipe_files import EXAMPLES
from trainreel.gui.actions.file_commands import FileCommands
from trainreel.gui.actions.menu import Command, Menu
from trainreel.gui.actions.run_commands import RunCommands
from trainreel.gui.forms.form import SettingsForm
from trainreel.gui.state.experiment import Experiment, OpenRun
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import button_text
from trainreel.gui.widgets.preferences import recent_places

REWIND, ROLL_BACK = "Re&wind…", "Roll &back…"
"""The two names of one command: for a run that Trainreel trains, and for one that it watches."""


class Commands(QObject):
    """Every command that acts on the experiment, as an attribute.

    Those that use the form first take what is being typed in it. `Availability` greys those that do not apply.
    """

    predictionsWanted = Signal()
    settingWanted = Signal(str)

    def __init__(self, session: Session, files: FileCommands, form: SettingsForm, window: QMainWindow) -> None:
        super().__init__(window)
        self._session = session
        self._files = files
        self._form = form
        runs = RunCommands(session.controller, window)
        file, edit, run = (Menu(title, window.menuBar()) for title in ("&File", "&Edit", "&Run"))
        self._add_opening(file, files)
        self._add_saving(file, files)
        file.add("&Quit", window.close, "Ctrl+Q")
        self._add_editing(edit, runs)
        self._add_running(run, runs)

    @property
    def for_export(self) -> dict[str, QAction]:
        """The commands that write something of a run to a file, by what they write."""
        return {
            "model": self.export,
            "predictions": self.predict_to_file,
            "report": self.save_report,
            "plots": self.save_plots,
            "metrics": self.save_metrics,
            "recipe": self.save_run,
            "fixes": self.save_fixes,
            "events": self.save_events,
        }

    def _add_opening(self, menu: Menu, files: FileCommands) -> None:
        self.new = menu.add("&New", files.new, "Ctrl+N", "file-outline")
        self.open = menu.add("&Open…", files.open, "Ctrl+O", "folder-open-outline")
        self.open_folder = menu.add("Open a &folder…", files.open_folder, "Ctrl+Shift+O", "folder-image")
        self.open_remote = menu.add("Open on anot&her machine…", files.ask_for_address)
        self.recent = Menu("Open &recent", menu)
        self.recent.aboutToShow.connect(self._list_recent)
        examples = Menu("Open an e&xample", menu)
        for name in EXAMPLES:
            examples.add(name.capitalize(), partial(files.open_example, name))
        self.import_logs = menu.add("&Import logs…", self._on_experiment(files.import_logs))
        menu.addSeparator()

    def _add_saving(self, menu: Menu, files: FileCommands) -> None:
        on_experiment, on_run, with_form = self._on_experiment, self._on_run, self._with_form
        self.save = menu.add("&Save", with_form(on_experiment(files.save)), "Ctrl+S", "content-save-outline")
        self.save_as = menu.add("Save &as…", with_form(on_experiment(files.save_as)), "Ctrl+Shift+S")
        menu.addSeparator()
        self.load_recipe = menu.add("&Load a recipe…", on_experiment(files.load_recipe))
        self.save_recipe = menu.add("Save the se&ttings as a recipe…", with_form(on_experiment(files.save_recipe)))
        menu.addSeparator()
        # Ctrl+E is taken: under X11 it goes to the end of a field.
        self.export = menu.add("&Export…", on_run(files.export), "Ctrl+Shift+E", "export-variant")
        self.predict = menu.add("Pre&dict…", self.predictionsWanted.emit, "Ctrl+P", "table-arrow-right")
        self.predict_to_file = menu.add("&Predict to a file…", on_run(files.predict_to_file))
        keeping = partial(files.predict_to_file, keep_columns=True)
        self.predict_keeping = menu.add("Predict, &keeping the columns…", on_run(keeping))
        of_run = Menu("&More from the run", menu)
        self.save_report = of_run.add("Save a &report…", on_run(files.save_report))
        self.save_plots = of_run.add("Save the &plots…", on_experiment(files.save_plots))
        self.save_metrics = of_run.add("Save the &metrics…", on_run(files.save_metrics))
        self.save_run = of_run.add("Save the run as a re&cipe…", on_run(files.save_run_as_recipe))
        self.save_fixes = of_run.add("Save the &fixes as a table…", on_run(files.save_fixes))
        self.save_events = of_run.add("Save for Tensor&Board…", on_run(files.save_events))
        menu.addSeparator()

    def _add_editing(self, menu: Menu, runs: RunCommands) -> None:
        history, on_run = self._session.history, self._on_run
        self.undo, self.redo = history.createUndoAction(self, "&Undo"), history.createRedoAction(self, "&Redo")
        self.undo.setShortcuts(QKeySequence.StandardKey.Undo)
        self.redo.setShortcuts(QKeySequence.StandardKey.Redo)
        self.undo.setIconText("Undo")  # for the list of shortcuts, since the menu also names the step
        self.redo.setIconText("Redo")
        menu.addActions([self.undo, self.redo])
        menu.addSeparator()
        self.go_to_rate = menu.add("&Go to the learning rate", partial(self.settingWanted.emit, RATE), "Ctrl+K")
        self.restore = menu.add("Restore the run's &first settings", on_run(runs.restore_settings))
        self.restore_defaults = menu.add("Restore the default &settings", self._on_experiment(runs.restore_defaults))
        self.list_fixes = menu.add("&List the fixes to the data…", on_run(self._files.list_fixes))
        menu.addSeparator()
        self.relabel = menu.add("&Name and notes…", on_run(runs.relabel), "F2", "pencil-outline")
        self.delete = menu.add("&Delete the run…", on_run(runs.delete), icon="trash-can-outline")

    def _add_running(self, menu: Menu, runs: RunCommands) -> None:
        add, on_experiment, on_run, with_form = menu.add, self._on_experiment, self._on_run, self._with_form
        controller = self._session.controller
        self.start = add("&New run", with_form(on_experiment(controller.start)), "Ctrl+R", "play-box-outline")
        self.proceed = add("&Continue", with_form(on_run(runs.proceed)), "F5", "play")
        self.start.is_prominent = self.proceed.is_prominent = True
        self.pause = add("&Pause", partial(controller.send, "pause"), "F6", "pause")
        self.step = add("S&tep", with_form(on_run(partial(runs.proceed, single_step=True))), "F7", "skip-next")
        self.stop = add("&Stop", on_experiment(runs.stop), "F8", "stop")
        menu.addSeparator()
        self.rewind = add(REWIND, on_run(runs.rewind), "Ctrl+B", "source-branch")
        self.try_edit = add("Tr&y an edit…", on_run(runs.try_edit), "Ctrl+T", "scale-balance")
        self.verify = add("&Verify", on_run(controller.verify))
        menu.addSeparator()
        cross_validate, search = (with_form(on_experiment(act)) for act in (runs.cross_validate, runs.search))
        self.cross_validate = add("Cr&oss-validate…", cross_validate, "Ctrl+L", "view-week-outline")
        self.search = add("Searc&h…", search, "Ctrl+F", "magnify")
        self.repeat = add("&Repeat over seeds…", with_form(on_experiment(runs.repeat)))
        self.rewind_before = Command("Rewind to before the step", on_run(runs.rewind_before_picked_step), menu)
        """It is in no menu. The Spike page has a button for it."""

    def _on_experiment(self, act: Callable[[Experiment], None]) -> Callable[[], None]:
        return lambda: act(self._session.experiment)

    def _on_run(self, act: Callable[[OpenRun], None]) -> Callable[[], None]:
        return lambda: act(self._session.selected) if self._session.selected else None

    def _with_form(self, act: Callable[[], None]) -> Callable[[], None]:
        return lambda: act() if self._form.commit() else None

    def _list_recent(self) -> None:
        self.recent.clear()
        for place in recent_places():
            self.recent.add(button_text(str(place)), partial(self._files.open_place, place))
        if self.recent.isEmpty():
            self.recent.addAction("No experiments yet").setEnabled(False)
