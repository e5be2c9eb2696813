"""The menus and the toolbar, and the phases in which each of their commands applies."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version

import qtawesome
from PySide6.QtCore import QObject, QSize, Qt, Signal
from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu

from trainreel.engine.error_log import log_path
from trainreel.engine.experiment.abilities import Ability
from trainreel.engine.settings.recipe_files import EXAMPLES
from trainreel.gui.actions.commands import FileCommands, RunCommands
from trainreel.gui.dialogs.doctor import DoctorDialog
from trainreel.gui.forms.form import SettingsForm
from trainreel.gui.state.experiment import Experiment, OpenRun
from trainreel.gui.state.live import Phase
from trainreel.gui.state.messages import Message
from trainreel.gui.state.rolling_back import why_not_roll_back
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import button_text, tooltip
from trainreel.gui.widgets.preferences import recent_places
from trainreel.gui.widgets.theme import CHOICES, choose_theme, chosen_theme, theme

_OPEN = set(Phase) - {Phase.EMPTY, Phase.LEAVING}
_RUNNING = {Phase.TRAINING, Phase.PAUSED}
_STEADY = {Phase.IDLE, *_RUNNING}
_REWIND, _ROLL_BACK = "Re&wind…", "Roll &back…"
_FILE_IN_USE = "Another process is writing this experiment. Wait until its run has ended."
_FINISHED = "The sweep has finished. To go on with one of its runs, select that."
_NEEDED = "The sweep needs this run while it goes on. Stop the sweep first."
_NOT_THE_DRAFT = "The form shows a run that Trainreel did not train. Press Set up a new run, at its top."


class Commands(QObject):
    """Every command of the window, as an attribute. Those that use the form first take what is being typed in it."""

    predictionsWanted = Signal()

    def __init__(self, session: Session, files: FileCommands, form: SettingsForm, window: QMainWindow) -> None:
        super().__init__(window)
        self._session = session
        self._files = files
        self._form = form
        self._icons: dict[QAction, str] = {}
        file, run, view, about = (window.menuBar().addMenu(title) for title in ("&File", "&Run", "&View", "&Help"))
        for menu in (file, run):
            menu.setToolTipsVisible(True)  # they say why a command is greyed
        self._add_file_commands(file, files)
        self._add(file, "&Quit", window.close, "Ctrl+Q")
        self._add_run_commands(run, RunCommands(session.controller, window))
        self._add_themes(view)
        self.doctor = self._add(about, "&Doctor: check this computer…", lambda: DoctorDialog(window).show())
        self._add(about, "Where is the error &log?", self._show_log)
        self._add(about, "&About", self._show_about)
        self._add_toolbar(window)
        for signal in (session.stateChanged, session.runsChanged, session.fixing.changed):
            signal.connect(self._refresh)
        self.colour_icons()
        self._refresh()

    def colour_icons(self) -> None:
        colours = theme()
        greyed = colours.tint(colours.faint, 0.55)
        for action, name in self._icons.items():
            colour = colours.accent if action in (self.start, self.proceed) else colours.text
            action.setIcon(qtawesome.icon(f"mdi6.{name}", color=colour, color_disabled=greyed))

    def _add_file_commands(self, menu: QMenu, files: FileCommands) -> None:
        add, on_experiment, on_run = partial(self._add, menu), self._on_experiment, self._on_run
        self.new = add("&New", files.new, "Ctrl+N", "file-outline")
        self.open = add("&Open…", files.open, "Ctrl+O", "folder-open-outline")
        self.open_folder = add("Open &folder…", files.open_folder, "Ctrl+Shift+O", "folder-image")
        self.open_remote = add("Open on anot&her machine…", files.ask_for_address)
        self.recent = menu.addMenu("Open &recent")
        self.recent.aboutToShow.connect(self._list_recent)
        examples = menu.addMenu("Open an e&xample")
        for name in EXAMPLES:
            self._add(examples, name.capitalize(), partial(files.open_example, name))
        self.import_logs = add("&Import logs…", on_experiment(files.import_logs))
        menu.addSeparator()
        self.save = add("&Save", self._with_form(on_experiment(files.save)), "Ctrl+S", "content-save-outline")
        self.save_as = add("Save &as…", self._with_form(on_experiment(files.save_as)), "Ctrl+Shift+S")
        menu.addSeparator()
        self.load_recipe = add("&Load a recipe…", on_experiment(files.load_recipe))
        self.save_recipe = add("Save the se&ttings as a recipe…", self._with_form(on_experiment(files.save_recipe)))
        self.save_run = add("Save the run as a re&cipe…", on_run(files.save_run_as_recipe))
        menu.addSeparator()
        self.export = add("&Export…", on_run(files.export), "Ctrl+Shift+E", "export-variant")  # X11 fields take Ctrl+E
        self.predict = add("Pre&dict…", self.predictionsWanted.emit, "Ctrl+P", "table-arrow-right")
        self.predict_to_file = add("Predict to a file…", on_run(files.predict_to_file))
        self.predict_keeping = add(
            "Predict, &keeping the columns…", on_run(partial(files.predict_to_file, keep_columns=True))
        )
        self._predicting = [self.predict, self.predict_to_file, self.predict_keeping]
        self.save_report = add("Save a rep&ort…", on_run(files.save_report))
        self.save_plots = add("Save the &plots…", on_experiment(files.save_plots))
        self.save_metrics = add("Save the &metrics…", on_run(files.save_metrics))
        self.save_fixes = add("Save fixes as a table…", on_run(files.save_fixes))
        self.save_events = add("Save for Tensor&Board…", on_run(files.save_events))
        menu.addSeparator()

    def _add_run_commands(self, menu: QMenu, runs: RunCommands) -> None:
        add, on_experiment, on_run = partial(self._add, menu), self._on_experiment, self._on_run
        controller = self._session.controller
        self.start = add("&New run", self._with_form(on_experiment(controller.start)), "Ctrl+R", "play-box-outline")
        self.proceed = add("&Continue", self._with_form(on_run(runs.proceed)), "F5", "play")
        self.pause = add("&Pause", partial(controller.send, "pause"), "F6", "pause")
        self.step = add("S&tep", self._with_form(on_run(partial(runs.proceed, single_step=True))), "F7", "skip-next")
        self.stop = add("&Stop", on_experiment(runs.stop), "F8", "stop")
        menu.addSeparator()
        self.rewind = add(_REWIND, on_run(runs.rewind), "Ctrl+B", "source-branch")
        self.try_edit = add("Tr&y an edit…", on_run(runs.try_edit), "Ctrl+T", "scale-balance")
        self.verify = add("&Verify", on_run(controller.verify))
        menu.addSeparator()
        history = self._session.fixing.history
        self.list_fixes = add("&List the fixes…", on_run(self._files.list_fixes))
        self.undo, self.redo = history.createUndoAction(self, "&Undo"), history.createRedoAction(self, "Redo")
        self.undo.setShortcuts(QKeySequence.StandardKey.Undo)
        self.redo.setShortcuts(QKeySequence.StandardKey.Redo)
        menu.addActions([self.undo, self.redo])
        menu.addSeparator()
        cross_validate, search = (self._with_form(on_experiment(act)) for act in (runs.cross_validate, runs.search))
        self.cross_validate = add("Cr&oss-validate…", cross_validate, "Ctrl+L", "view-week-outline")
        self.search = add("Searc&h…", search, "Ctrl+F", "magnify")
        self.repeat = add("R&epeat over seeds…", self._with_form(on_experiment(runs.repeat)))
        menu.addSeparator()
        self.relabel = add("N&ame and notes…", on_run(runs.relabel), "F2", "pencil-outline")
        self.delete = add("&Delete…", on_run(runs.delete), icon="trash-can-outline")
        self.restore = add("&Restore the run's first settings", on_run(runs.restore_settings))
        self.rewind_before = QAction(self)
        """Only the Spike tab has a button for it."""
        self.rewind_before.triggered.connect(on_run(runs.rewind_before_picked_step))

    def _refresh(self) -> None:
        phase, run, controller = self._session.phase, self._session.selected, self._session.controller
        shares_file = controller.capabilities.shares_file
        can_start = phase in _STEADY and shares_file
        can_fetch = self._session.experiment.remote is not None
        has_run = phase in _OPEN and run is not None
        is_live = run is not None and run.is_live
        has_sweep = controller.sweeps.own is not None or self._session.experiment.sweeps.running is not None
        can_resume = phase is Phase.IDLE and run is not None and not (has_sweep or run.record.why_not("resume"))
        can_resume_sweep = (
            phase is Phase.IDLE and not has_sweep and self._session.experiment.sweep_to_continue is not None
        )
        is_watched = run is not None and run.record.metadata.kind == "watched"
        self.rewind.setText(_ROLL_BACK if is_watched else _REWIND)
        reasons = self._reasons()
        for enabled, actions in (
            (phase is not Phase.LEAVING, [self.import_logs]),
            (phase in _OPEN, [self.save_recipe]),
            (phase is Phase.IDLE, [self.load_recipe]),
            (can_start, self._starters),
            (can_start or phase is Phase.STALLED, [self.save]),
            (can_start or phase is Phase.STALLED or (can_fetch and phase in _STEADY), [self.save_as]),
            (can_resume or can_resume_sweep or phase is Phase.PAUSED, [self.proceed]),
            ((can_resume and not can_resume_sweep) or phase in _RUNNING, [self.step]),
            (phase is Phase.TRAINING, [self.pause]),
            (controller.link is not None or has_sweep, [self.stop]),
            (phase in _RUNNING if is_watched else can_start and has_run, [self.rewind]),
            (can_start and has_run, [self.rewind_before]),
            (can_resume or (can_start and is_live), [self.try_edit]),
            (has_run and phase is Phase.IDLE, [self.restore, self.verify]),
            (has_run and shares_file and not is_live, [self.delete]),
            (has_run and run is not None and run.traits.answers_rows, self._predicting),
            (has_run and run is not None and bool(run.waiting or run.fixes), [self.list_fixes]),
            (has_run and run is not None and bool(run.wanted_fixes), [self.save_fixes]),
            (has_run, [self.export, self.relabel, self.save_run, self.save_report]),
            (has_run, [self.save_plots, self.save_metrics, self.save_events]),
        ):
            for action in actions:
                action.setEnabled(enabled and not reasons.get(action))
                self._explain(action, reasons.get(action, ""))

    @property
    def _starters(self) -> list[QAction]:
        """The commands that train the settings in the form."""
        return [self.start, self.cross_validate, self.search, self.repeat]

    def _reasons(self) -> dict[QAction, str]:
        """Return why commands do not apply, whatever the phase. A later reason takes the place of an earlier one."""
        session = self._session
        reasons: dict[QAction, str] = {}
        run, live = session.selected, session.experiment.live
        if session.experiment.external is not None:
            reasons |= dict.fromkeys(self._starters, _NOT_THE_DRAFT)
            reasons[self.save_recipe] = session.experiment.external.run.why_not("make_recipe")
        running = session.experiment.sweeps.running
        if run is not None and running is not None and run.sweep is running:
            if not session.experiment.sweeps.selected:
                reasons[self.delete] = _NEEDED
            if run.is_training_elsewhere:
                reasons[self.verify] = f"Run {run.id} is still training."
        if not session.controller.capabilities.shares_file or (running and not session.controller.sweeps.own):
            starting = [*self._starters, self.rewind, self.try_edit, self.verify, self.load_recipe]
            reasons |= dict.fromkeys([*starting, self.save, self.save_as, self.delete], _FILE_IN_USE)
        if remote := session.experiment.remote:
            reasons.pop(self.save_as, None)
            here_only = [*self._starters, self.save, self.delete, self.load_recipe, self.import_logs]
            reasons |= dict.fromkeys([*here_only, self.restore], remote.why_not())
        continues_sweep = session.experiment.sweep_to_continue is not None and not remote
        if session.experiment.sweeps.selected and not (continues_sweep or session.controller.link):
            reasons |= dict.fromkeys([self.proceed, self.step], _FINISHED)
        needs: list[tuple[OpenRun | None, Ability, list[QAction]]] = [
            (None if session.controller.link or continues_sweep else run, "resume", [self.proceed, self.step]),
            (live, "steer", [self.proceed, self.pause, self.step, self.stop]),
            (run, "branch", [self.rewind, self.rewind_before, self.try_edit]),
            (run, "verify", [self.verify]),
            (run, "make_recipe", [self.save_run, self.restore]),
            (run, "run_model", [*self._predicting, self.save_report, self.save_fixes]),
            (run, "export_weights", [self.export]),
        ]
        for subject, ability, actions in needs:
            if subject is not None and (reason := subject.why_not(ability)):
                reasons |= dict.fromkeys(actions, reason)
        if run is not None and run.record.metadata.kind == "watched":
            reasons[self.rewind] = why_not_roll_back(run)
        return reasons

    def _explain(self, action: QAction, reason: str) -> None:
        """Give a command the reason that it is greyed as its tooltip. With none, a button's names its keys."""
        keys = action.shortcut().toString()
        usual = f"{action.iconText()} ({keys})" if keys and action in self._icons else ""
        action.setToolTip(tooltip(reason) or usual)

    def _add(self, menu: QMenu, text: str, act: Callable[[], object], keys: str = "", icon: str = "") -> QAction:
        action = menu.addAction(text)
        action.setShortcut(keys)
        action.triggered.connect(lambda: act())
        if icon:
            self._icons[action] = icon
        self._explain(action, "")
        return action

    def _on_experiment(self, act: Callable[[Experiment], None]) -> Callable[[], None]:
        return lambda: act(self._session.experiment)

    def _on_run(self, act: Callable[[OpenRun], None]) -> Callable[[], None]:
        return lambda: act(self._session.selected) if self._session.selected else None

    def _with_form(self, act: Callable[[], None]) -> Callable[[], None]:
        return lambda: act() if self._form.commit() else None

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
        for action in (self.new, self.open, self.open_folder, self.save):
            action.setPriority(QAction.Priority.LowPriority)  # an icon alone, so that all fit in 1280 pixels
            bar.addAction(action)
        bar.addSeparator()
        bar.addActions([self.start, self.proceed, self.pause, self.step, self.stop])
        bar.addSeparator()
        bar.addActions([self.rewind, self.try_edit])
        bar.addSeparator()
        bar.addActions([self.cross_validate, self.search])
        bar.addSeparator()
        bar.addActions([self.export, self.predict])

    def _list_recent(self) -> None:
        self.recent.clear()
        for place in recent_places():
            self._add(self.recent, button_text(str(place)), partial(self._files.open_place, place))
        if self.recent.isEmpty():
            self.recent.addAction("No experiments yet").setEnabled(False)

    def _show_log(self) -> None:
        state = "Attach it to a report." if log_path().exists() and log_path().stat().st_size else "It is empty."
        self._session.messenger.post(Message(f"Unexpected errors are written to {log_path()}. {state}"))

    def _show_about(self) -> None:
        versions = ", ".join(f"{name} {version(name)}" for name in ("trainreel", "torch", "PySide6-Essentials"))
        text = f"Trainreel trains PyTorch models while you watch and steer. {versions}."
        self._session.messenger.post(Message(text))
