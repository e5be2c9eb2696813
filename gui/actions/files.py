"""What the File menu does."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QApplication, QWidget

from trainreel.engine.errors import DataMoved, InputError
from trainreel.engine.experiment.reel import is_experiment
from trainreel.engine.experiment.store import SUFFIX
from trainreel.engine.export.metrics_csv import save_metrics
from trainreel.engine.models.trust import Untrusted
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.settings.data import READING_KEYS
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.recipe_files import EXAMPLE_PREFIX, load_recipe, recipe_for, save_recipe
from trainreel.engine.training.commands import CommandQueue
from trainreel.gui.dialogs.consent import ConsentDialog
from trainreel.gui.dialogs.export import ExportDialog
from trainreel.gui.plots.board import Board
from trainreel.gui.state.messages import Message
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.asking import ask_for_folder, ask_to_open, ask_to_save
from trainreel.gui.worker import analysis as work
from trainreel.gui.worker import files as jobs

if TYPE_CHECKING:
    from trainreel.engine.export.destination import Written

WATCHABLE = {"training.max_steps_per_second": 60, "stop.max_epochs": "off"}
"""An example trains in a second or two, so in the window it is paced and runs until stopped."""
_LESSONS = {"spirals": {"optimizer.learning_rate": 2e-4}}
"""At this rate it takes half a minute with no momentum, and seconds with some."""
_RECIPES = {".toml": "TOML recipe", ".json": "JSON recipe"}


class FileCommands(QObject):
    def __init__(self, session: Session, board: Board, window: QWidget) -> None:
        super().__init__(window)
        self._session, self._board, self._window = session, board, window
        session.placeNeeded.connect(self._ask_for_place)
        session.runner.saveAsWanted.connect(self.save_as)
        session.consentNeeded.connect(self._ask_consent)

    def new(self) -> None:
        self._session.begin(Recipe())

    def open(self) -> None:
        ask_to_open(self._window, "Open data, a recipe or an experiment", self.open_path)

    def open_folder(self) -> None:
        ask_for_folder(self._window, "Open a folder of data", self.open_path)

    def open_path(self, path: Path) -> None:
        if is_experiment(path):
            self._session.open(path)
        elif path.suffix.lower() == ".py":  # a model, for the data that is open, or for its own datasets()
            self._session.runner.when_idle(partial(self._attempt, self._session.runner.change, "model.source", path))
        else:
            self._attempt(lambda: self._session.begin(recipe_for(path, {})))

    def open_example(self, name: str) -> None:
        self._session.begin(
            recipe_for(EXAMPLE_PREFIX + name, WATCHABLE | _LESSONS.get(name, {})), then=self._session.runner.start
        )

    def save(self) -> None:
        if self._session.is_named and self._session.path is not None:
            self._session.save(self._session.path)
        else:
            self.save_as()

    def save_as(self) -> None:
        def save(path: Path) -> None:
            named = path if is_experiment(path) else path.with_name(path.name + SUFFIX)
            if named != path and named.exists():  # the dialog did not ask about this name
                self._session.report_error(
                    InputError(f"{named.name} exists already. Type its whole name to replace it.")
                )
            else:
                self._session.save(named)

        ask_to_save(self._window, "Save the experiment", self._session.name, {SUFFIX: "Experiment"}, save)

    def load_recipe(self) -> None:
        def load(path: Path) -> None:
            recipe, draft = load_recipe(path), self._session.draft
            if recipe.data.path is None:  # a recipe of settings alone applies to the open data
                recipe = recipe.changed({"data.path": draft.recipe.data.path})
            draft.load(recipe, touched=True)

        ask_to_open(self._window, "Load a recipe", partial(self._attempt, load), "Recipes (*.toml *.json)")

    def save_recipe(self) -> None:
        self._save_as("the settings", "", _RECIPES, lambda path: save_recipe(self._session.draft.recipe, path))

    def save_run_as_recipe(self) -> None:
        ask_to_save(self._window, "Save the run as a recipe", self._run_name(), _RECIPES, self._writer(work.recipe))

    def save_report(self) -> None:
        ask_to_save(self._window, "Save a report", self._run_name(), {".html": "Web page"}, self._writer(work.report))

    def save_events(self) -> None:
        ask_for_folder(self._window, "Choose TensorBoard's folder of logs", self._writer(work.events))

    def save_plots(self) -> None:
        self._save_as("the plots", "-curves", {".png": "PNG image", ".svg": "SVG drawing"}, self._board.save)

    def save_metrics(self) -> None:
        def save(timeline: Timeline, path: Path) -> None:
            # Steps already taken never change, so the engine thread may read them while more are added.
            write = partial(save_metrics, timeline.steps, tuple(timeline.measurements), path)
            session.engine.submit(write, lambda _: self._confirm(path), session.report_error, beside_training=True)

        session = self._session
        if session.selected is not None:
            ask_to_save(
                self._window, "Save the metrics", self._run_name(), {".csv": "CSV"}, partial(save, session.selected)
            )

    def export(self) -> None:
        if self._session.selected is not None:
            ExportDialog(self._session, self._session.selected, self._window).open()

    def predict(self) -> None:
        def ask_where(data: Path) -> None:
            ask_to_save(
                self._window, "Save the predictions", f"{data.stem}-predictions", {".csv": "CSV"}, partial(write, data)
            )

        def write(data: Path, out: Path) -> None:
            assert session.path is not None, "a run has a file"
            reading = {key: session.draft.recipe[key] for key in READING_KEYS if key != "data.inputs"}
            cancelled = Event()
            session.messagePosted.emit(Message(f"Predicting {data.name}…", offer=("Cancel", cancelled.set)))
            session.engine.submit(
                partial(jobs.predict, session.engine, session.path, number, data, out, reading, cancelled),
                lambda done: session.messagePosted.emit(Message(done.verdict(out))),
                partial(session.report_error, retry=partial(write, data, out)),
                beside_training=True,
            )

        session = self._session
        if session.selected is not None:
            number, reads_images = session.selected.run.id, session.selected.run.header.data.preprocessing.image
            (ask_for_folder if reads_images else ask_to_open)(self._window, "Choose new data to predict", ask_where)

    def _ask_consent(self, refusal: Untrusted, retry: Callable[[], None]) -> None:
        ConsentDialog(refusal, retry, QApplication.activeModalWidget() or self._window).open()

    def _save_as(self, what: str, ending: str, kinds: dict[str, str], write: Callable[[Path], None]) -> None:
        def save(path: Path) -> None:
            write(path)
            self._confirm(path)

        ask_to_save(self._window, f"Save {what}", self._session.name + ending, kinds, partial(self._attempt, save))

    def _confirm(self, path: Path) -> None:
        self._session.messagePosted.emit(Message(f"Saved {path}."))

    def _run_name(self) -> str:
        assert self._session.selected is not None, "the command is greyed without a run"
        return f"{self._session.name}-run{self._session.selected.run.id}"

    def _writer(self, write: Callable[[int, Path, work.JobContext], "Written"]) -> Callable[[Path], None]:
        """What has the engine thread write a file about the selected run."""

        def submit(out: Path) -> None:
            controls = CommandQueue()
            context = work.JobContext(session.engine, session.path, controls, lambda event: None, session.trust_code)
            session.messagePosted.emit(Message(f"Writing {out.name}…", offer=("Cancel", controls.stop)))
            session.engine.submit(
                partial(write, number, out, context),
                lambda written: session.messagePosted.emit(Message(written.verdict)),
                session.report_error,
                beside_training=True,
            )

        session = self._session
        assert session.selected is not None, "the command is greyed without a run"
        number = session.selected.run.id
        return submit

    def _attempt(self, action: Callable[..., None], *arguments: object) -> None:
        try:
            action(*arguments)
        except InputError as error:
            self._session.report_error(error)

    def _ask_for_place(self, moved: DataMoved, retry: Callable[[], None]) -> None:
        ask = ask_to_open if Path(moved.location).suffix else ask_for_folder
        ask(self._window, "Where is the data now?", lambda place: self._session.relocate(moved, place, retry))
