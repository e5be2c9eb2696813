"""A seeded monkey that uses the real window at random, and seldom waits for the engine.

The seed fixes its choices. What they meet depends on timing too, so two runs with one seed may part ways.
"""

import random
import sys
import time
import traceback
from collections import Counter, deque
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from driving import LEFT, Driver
from ledger import Ledger
from PySide6.QtCore import QEvent, Qt, qInstallMessageHandler
from PySide6.QtWidgets import QAbstractButton, QApplication, QFileDialog, QMenu, QMessageBox

from trainreel.engine.error_log import log_path
from trainreel.gui.analysis.fix_list import FixList
from trainreel.gui.dialogs.export import ExportDialog
from trainreel.gui.dialogs.fixes import RelabelDialog
from trainreel.gui.dialogs.runs import BranchDialog, LabelDialog, TrialDialog
from trainreel.gui.dialogs.search import SearchDialog
from trainreel.gui.dialogs.shortcuts import ShortcutList
from trainreel.gui.dialogs.sweeps import SweepDialog
from trainreel.gui.state.live import Phase
from trainreel.gui.window import MainWindow

COMMANDS = {
    "start": 12, "proceed": 5, "pause": 5, "step": 3, "stop": 4, "rewind": 4, "try_edit": 6, "repeat": 1, "verify": 1,
    "relabel": 2, "delete": 6, "restore": 1, "new": 1, "open": 2, "save": 3, "save_as": 5, "load_recipe": 1,
    "save_recipe": 0.5, "save_run": 0.5, "export": 1, "predict": 1, "save_report": 0.3, "save_plots": 0.3,
    "save_metrics": 0.5, "cross_validate": 1, "search": 1, "predict_to_file": 0.3, "undo": 4, "redo": 2,
    "list_fixes": 1, "save_fixes": 0.5, "restore_defaults": 0.5, "go_to_rate": 0.5,
}  # fmt: skip
EDITS = {
    "optimizer.learning_rate": [0.003, 0.02, 0.5, "fast", 1e39],
    "optimizer.momentum": [0, 0.5, 0.9, 7],
    "training.display_period": [1, 5, 20],
    "stop.max_steps": [30, 90, 200, "off"],
    "training.seed": range(1000),
    "data.validation_fraction": [0.2, 0.3],
}
FILES = ["a.reel", "b.reel", "c.reel"]
ALARMING = ("elsewhere", ".reel is damaged", "To report this")
"""Words of messages that a lone window on sound files should never have cause to show."""
_OFFSCREEN_ONLY = "This plugin does not support"


class Monkey:
    """Works in the current folder. `run` raises AssertionError, with the last actions, at the first fault."""

    def __init__(self, qtbot, seed, *, runs_sweeps=False):
        """Unless it `runs_sweeps`, it cancels their dialogs, since each worker takes seconds to start."""
        self._runs_sweeps = runs_sweeps
        self.pressed, self.phases, self.errors_shown = Counter(), Counter(), Counter()
        self.ledger = Ledger(Path.cwd())
        self._qtbot, self._random = qtbot, random.Random(seed)
        self._recent, self._faults = deque(maxlen=40), []
        self._asked_about = None
        """The experiment and the runs that were on show when the last command was pressed."""
        self._write_data()
        self._launch()

    def run(self, actions, check_every=60, is_enough=lambda: True):
        """Take so many actions, and up to four times as many until `is_enough`, since timing decides what they meet."""
        with self._catching_faults():
            try:
                for count in range(1, 4 * actions + 1):
                    self._act()
                    assert not self._faults, self._faults[0]
                    if count % check_every == 0 or count == actions:
                        self.check()
                        if count >= actions and is_enough():
                            return
            except Exception as error:
                error.add_note("The last actions:\n" + "\n".join(self._recent))
                raise
            finally:
                self._quit()

    def check(self):
        self._close_dialogs()
        while self.app.try_to_press("stop") or self.app.session.engine.busy:
            self._qtbot.wait(150)
            self._close_dialogs()
        self.app.settle()
        self.ledger.check(self.app.window)
        assert not self._faults, self._faults[0]
        assert not (log_path().exists() and log_path().read_text()), log_path().read_text()

    def _act(self):
        session = self.app.session
        phase = session.phase.name.lower()
        if session.engine.busy and session.phase in (Phase.EMPTY, Phase.IDLE):
            phase += ", engine busy"
        dialog = QApplication.activeModalWidget()
        if dialog is not None:
            choices = {self._answer: 14, self._cancel: 2, self._dawdle: 5, self._system_opens_a_file: 1}
        elif session.phase is Phase.EMPTY:
            choices = {self._drop: 6, self._use_start_page: 4, self._press: 2}
        else:
            choices = {
                self._press: 50, self._edit: 10, self._drop: 4, self._take_offer: 8, self._click_run: 8,
                self._switch_tab: 5, self._use_tab: 4, self._keep_engine_busy: 3, self._dawdle: 5, self._relaunch: 0.5,
                self._fix_samples: 4, self._use_view_or_help: 4,
            }  # fmt: skip
        done = self._pick(choices)()
        self.pressed[done.partition(":")[0]] += 1
        self.phases[phase] += 1
        self._recent.append(f"[{phase}] {done}")
        if pause := self._pick({0: 4, 1: 2, 20: 2, 80: 2}):
            self._qtbot.wait(pause)

    # Each action returns what it did.

    def _press(self):
        commands, session = self.app.window.commands, self.app.session
        tries = [self._pick(COMMANDS) for _ in range(3)]
        name = next((name for name in tries if getattr(commands, name).isEnabled()), tries[0])
        self._asked_about = session.experiment, self._selected_runs()
        return name if self.app.try_to_press(name) else f"a greyed command: {name}"

    def _edit(self):
        key = self._random.choice([*EDITS, "optimizer.learning_rate", "training.shuffle", "schedules"])
        if key == "schedules":
            self._qtbot.mouseClick(self.app.window.form.schedules.add, LEFT)
        elif not self.app.window.form.fields[key].editor.isEnabled():
            return f"a greyed field: {key}"
        elif key == "training.shuffle":
            self.app.tick(key)
        else:
            self.app.type(key, self._random.choice(EDITS[key]))
            self._qtbot.keyClick(self.app.field(key).editor.line, Qt.Key.Key_Escape)  # if it was refused
        return f"edit: {key}"

    def _drop(self):
        path = self._something_to_open()
        self.app.drop_without_waiting(path)
        return f"drop: {path.name}"

    def _system_opens_a_file(self):
        path = self._something_to_open()
        self.app.window.files.open_path(path)
        return f"open from the system, under a dialog: {path.name}"

    def _use_start_page(self):
        page = self.app.window.welcome
        files = self._random.choice([page.recent, page.unsaved])
        if not files.count():
            self.app.click(page.examples["spirals"])
            return "example"
        files.setCurrentRow(self._random.randrange(files.count()))
        if files is page.unsaved and self._random.random() < 0.4:
            self._asked_about = Path(files.currentItem().data(Qt.ItemDataRole.UserRole)), None
            self.app.click(page.discard)
            return "discard"
        self._qtbot.keyClick(files, Qt.Key.Key_Return)
        return "open from the start page"

    def _take_offer(self):
        banner = self.app.window.banner
        buttons = [button for button in (banner.offer, banner.alternative) if button.isVisible()]
        if not buttons:
            return self._dawdle()
        button = self._random.choice(buttons)
        text = button.text()
        self.app.click(button)
        return f"offer: {text}"

    def _click_run(self):
        panel = self.app.window.runs
        if not panel.items:
            return self._press()
        if panel.tree.sweep_items and self._random.random() < 0.3:
            panel.tree.setCurrentItem(self._random.choice(list(panel.tree.sweep_items.values())))
            return "select: a sweep"
        number = self._random.choice(list(panel.items))
        panel.tree.scrollToItem(panel.items[number])
        self.app.click_run(number)
        if self._random.random() < 0.25:
            self._qtbot.keyClick(panel.tree, Qt.Key.Key_Space)
            return f"show or hide: run {number}"
        return f"select: run {number}"

    def _switch_tab(self):
        bar = self.app.window.stages.tabs
        index = self._random.randrange(bar.count())
        self._qtbot.mouseClick(bar, LEFT, pos=bar.tabRect(index).center())
        buttons = [button for button in self.app.window.stages.switch.buttons if button.isVisible()]
        if buttons:
            self._qtbot.mouseClick(self._random.choice(buttons), LEFT)
        return f"page: {self.app.window.stages.titles[self.app.window.stages.page]}"

    def _use_view_or_help(self):
        window = self.app.window
        themes = [action for menu in window.view_menu.findChildren(QMenu) for action in menu.actions()]
        commands = [action for action in window.view_menu.actions() if action.text() and not action.menu()]
        helps = [window.help_menu.manual, window.help_menu.shortcuts]
        command = self._random.choice([*commands, self._random.choice(themes), *helps])
        command.trigger()
        if (manual := window.help_menu.manual_window) is not None and manual.isVisible():
            self._qtbot.keyClicks(manual.query, self._random.choice(["threshold", "rewind run", "<b>"]))
            self._qtbot.keyClick(manual.query, Qt.Key.Key_Return)
            manual.close()
        return f"{command.iconText()}"

    def _use_tab(self):
        window = self.app.window
        views = window.results, window.results.reasons.view, window.layers, window.spike, window.rate
        buttons = [window.spike.largest, window.spike.rewind, window.rate.find_rate, window.rate.apply]
        buttons += [
            window.curves.branch,
            window.curves.explain,
            window.results.scores.matrix,
            window.results.scores.back,
            window.results.scores.to_samples,
        ]
        decisions = window.results.decisions
        buttons += [decisions.threshold, decisions.controls.probabilities, decisions.go_to_rows, decisions.refit]
        buttons += [decisions.remove, *window.stages.switch.buttons]
        buttons += [window.results.reasons.view.work_out, window.results.in_time.chart, window.data.series.chart]
        rows, case = window.predictions.rows, window.predictions.case
        buttons += [rows.open_file, rows.typing, rows.least_sure, rows.save, rows.renew, rows.button, case.typical]
        buttons += [rows.table.viewport(), rows.table.heads.viewport()]
        buttons += [window.compare.sweep.use, window.compare.sweep.export, window.runs.steer]
        for place in (window.data, window.model, window.exports):
            buttons += [each for each in place.findChildren(QAbstractButton) if each.isEnabled()]
        shown = [button for button in [*buttons, *(view.button for view in views)] if button.isVisible()]
        if window.curves.board.isVisible() and "loss" in window.curves.board.plots and self._random.random() < 0.5:
            self.app.click_step(self._random.randint(0, self.app.steps))
            return "click on a curve"
        if not shown:
            return self._switch_tab()
        button = self._random.choice(shown)
        self._qtbot.mouseClick(button, LEFT)
        return f"button in a tab: {button.accessibleName() or button.property('text')}"

    def _fix_samples(self):
        window, choice = self.app.window, self._random.choice
        page, view = window.results.samples, window.results.samples.gallery.view
        window.stages.open(window.results)
        window.results.pages.open(page)
        self._qtbot.wait(60)
        if page.isVisible() and page.gallery.samples:
            spot = view.visualRect(view.model().index(self._random.randrange(min(len(page.gallery.samples), 5)), 0))
            self._qtbot.mouseClick(view.viewport(), LEFT, pos=spot.center())
        buttons = [*page.buttons.of.values(), page.buttons.of[page.buttons.exclude], page.refresh, page.other_rows]
        buttons += [page.summary.proceed, page.summary.try_them, window.form.fixes.take_over, window.form.fixes.list]
        if not (usable := [button for button in buttons if button.isVisible() and button.isEnabled()]):
            return "tab: Samples"
        button = choice(usable)
        button.click()
        return f"fix: {button.text()}"

    def _keep_engine_busy(self):
        """Torch loads only once in a process, so this stands for that, and for a large table."""
        seconds = self._random.uniform(0.1, 0.5)
        self.app.session.engine.submit(lambda _: time.sleep(seconds), lambda _: None, self._faults.append)
        return "hold up the engine"

    def _dawdle(self):
        self._qtbot.wait(self._random.randint(100, 400))
        return "wait"

    def _relaunch(self):
        self._quit()
        self._launch()
        return "quit and launch"

    def _cancel(self):
        QApplication.activeModalWidget().reject()
        return "cancel a dialog"

    def _answer(self):
        dialog, choice = QApplication.activeModalWidget(), self._random.choice
        title = dialog.windowTitle()
        if isinstance(dialog, QFileDialog):
            return self._answer_with_a_path(dialog)
        if isinstance(dialog, QMessageBox):
            return self._agree_to_destroy(dialog)
        if isinstance(dialog, SweepDialog):
            return self._start_sweep(dialog) if self._runs_sweeps else self._cancel()
        if isinstance(dialog, ShortcutList):
            return self._cancel()
        if isinstance(dialog, FixList):
            self._qtbot.mouseClick(choice([dialog.restore_all, dialog.undo]), LEFT)
            dialog.reject()
        elif isinstance(dialog, ExportDialog):
            dialog.format.setCurrentIndex(dialog.format.findData(".safetensors"))
            dialog.reject() if dialog.usage.isVisible() else self._qtbot.mouseClick(dialog.export, LEFT)
        else:
            if isinstance(dialog, BranchDialog):
                dialog.step.setValue(self._random.randint(0, dialog.step.maximum()))
                dialog.paused.setChecked(self._random.random() < 0.2)
                self.app.fill(dialog.rate, choice(["", 0.01]))
            elif isinstance(dialog, TrialDialog):
                self.app.fill(dialog.steps, choice([5, 20]))
            elif isinstance(dialog, RelabelDialog):
                self.app.fill(dialog.line, choice([0, 1, "none"]))
            elif isinstance(dialog, LabelDialog):
                self.app.fill(dialog.name, choice(["first", "<b>x</b>", "a & b"]))
            self._qtbot.mouseClick(dialog.go, LEFT)
        return f"answer a dialog: {title}"

    def _start_sweep(self, dialog):
        title, sweeps = dialog.windowTitle(), self.app.session.controller.sweeps
        count = dialog.tries if isinstance(dialog, SearchDialog) else getattr(dialog, "folds", None) or dialog.seeds
        self.app.fill(count, self._random.choice([2, 5]))
        self.app.fill(dialog.epochs, self._random.choice([2, 50]))
        self._qtbot.mouseClick(dialog.go, LEFT)
        if self._random.random() < 0.7:  # or the next commands would nearly always stop it before its first run
            self.app.until(lambda: not sweeps.is_starting)
        return f"answer a dialog: {title}"

    def _agree_to_destroy(self, dialog):
        subject, runs = self._asked_about
        [button] = [button for button in dialog.buttons() if button.text() in ("Delete", "Discard")]
        self.ledger.note_deleted(*runs) if button.text() == "Delete" else self.ledger.note_replaced(subject)
        done = f"confirm {button.text()}: {dialog.text()}"
        self.app.click(button)
        return done

    def _answer_with_a_path(self, dialog):
        title = dialog.windowTitle()
        if title == "Save the experiment":
            path = Path(self._random.choice(FILES)).resolve()
            self.ledger.note_saved_as(self._asked_about[0], path)
        elif dialog.acceptMode() == QFileDialog.AcceptMode.AcceptSave:
            path = Path(f"out.{dialog.defaultSuffix()}")
        elif title == "Load a recipe":
            path = self._fresh_recipe()
        else:
            path = Path("data.npz") if "predict" in title else self._something_to_open()
        dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)  # the monkey always agrees
        self.app.answer(path)
        return f"choose a file: {title}, {path.name}"

    # What the actions need.

    def _pick(self, weights):
        return self._random.choices(list(weights), list(weights.values()))[0]

    def _selected_runs(self):
        experiment = self.app.session.experiment
        return experiment.runs_of(experiment.sweeps.selected) or [experiment.selected]

    def _write_data(self):
        generator = np.random.RandomState(0)
        x, y = generator.randn(60, 4).astype(np.float32), np.arange(60) % 3
        np.savez("data.npz", x=x + np.eye(3, 4, dtype=np.float32)[y], y=y)
        rows = [f"{a:.3f},{b:.3f},{a - b + noise / 10:.3f}" for a, b, noise, _ in x]
        Path("table.csv").write_text("\n".join(["a,b,size", *rows]))
        days = [f"{np.datetime64('2024-01-01') + day},{np.sin(day) + noise:.3f}" for day, noise in enumerate(x[:, 0])]
        Path("series.csv").write_text("\n".join(["day,level", *days]))
        Path("broken.npz").write_text("not an archive")
        Path("broken").mkdir()
        Path("broken/d.reel").write_text("not an experiment, though long enough to be taken for a database")

    def _fresh_recipe(self):
        """Write a recipe with a seed of its own, so that the ledger can tell its runs from all others."""
        settings = {
            "data.path": self._random.choice(["'data.npz'", "'table.csv'", "'series.csv'"]),
            "model.hidden": [8],
            "model.dropout": 0.1,
            "optimizer.kind": "'rmsprop'",
            "training.batch_size": 8,
            "training.compile": "false",
            "training.seed": self._random.randrange(10**6),
            "training.max_steps_per_second": 150,
            "stop.max_steps": self._random.choice([20, 60, 400]),
            "stop.max_epochs": 100,
        }
        Path("recipe.toml").write_text("\n".join(f"{key} = {value}" for key, value in settings.items()))
        return Path("recipe.toml").resolve()

    def _something_to_open(self):
        saved = {name: 4 for name in FILES if Path(name).exists()}
        name = self._pick(saved | {"recipe": 5, "table.csv": 1, "broken.npz": 0.3, "broken/d.reel": 1})
        return self._fresh_recipe() if name == "recipe" else Path(name).resolve()

    def _launch(self):
        window = MainWindow()
        window.show()
        self.app = Driver(window, self._qtbot)
        window.session.runsChanged.connect(lambda: self.ledger.note_listed(window.session.experiment))
        window.session.messenger.messagePosted.connect(self._read)

    def _read(self, message):
        if message is not None and message.is_error:
            self.errors_shown["".join(letter for letter in message.text[:60] if not letter.isdigit())] += 1
            if any(word in message.text for word in ALARMING):
                self._faults.append(f"The window said: {message.text}")

    def _close_dialogs(self):
        while (dialog := QApplication.activeModalWidget()) is not None:
            dialog.reject()
            self._qtbot.wait(20)

    def _quit(self):
        self._close_dialogs()
        self.app.window.close()
        self.app.until(self.app.window.isHidden)
        self.app.window.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    @contextmanager
    def _catching_faults(self):
        def warned(kind, context, text):
            if _OFFSCREEN_ONLY not in text:
                self._faults.append(f"Qt warned: {text}")

        hook, handler = sys.excepthook, qInstallMessageHandler(warned)
        sys.excepthook = lambda *error: self._faults.append("".join(traceback.format_exception(*error)))
        try:
            yield
        finally:
            sys.excepthook = hook
            qInstallMessageHandler(handler)
