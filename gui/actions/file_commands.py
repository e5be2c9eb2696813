"""What the commands about files do. Each is handed its experiment or its run when it is pressed, and keeps it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QApplication, QWidget

from trainreel.engine.errors import DataMoved, InputError
from trainreel.engine.experiment.reel import is_experiment
from trainreel.engine.experiment.store import SUFFIX
from trainreel.engine.logs.finding import holds_logs
from trainreel.engine.models.trust import Untrusted
from trainreel.engine.remote.address import Address
from trainreel.engine.remote.link import Link
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.recipe_files import (
    EXAMPLE_PREFIX,
    load_recipe,
    names_own_data,
    preferring_tuned,
    recipe_for,
    save_recipe,
)
from trainreel.gui.analysis.fix_list import FixList
from trainreel.gui.dialogs.consent import ConsentDialog
from trainreel.gui.dialogs.export import ExportDialog
from trainreel.gui.dialogs.remote import AddressDialog
from trainreel.gui.plots.board import Board
from trainreel.gui.state.experiment import Experiment, OpenRun
from trainreel.gui.state.logs import LogFollower
from trainreel.gui.state.messages import Message
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.asking import ask_for_folder, ask_to_destroy, ask_to_open, ask_to_save
from trainreel.gui.worker import exports, predicting, remote
from trainreel.gui.worker.job import ExperimentFile

_WATCHABLE = {"training.max_steps_per_second": 60, "stop.max_epochs": "off"}
"""An example trains in a second or two, so in the window it is paced and runs until stopped."""
_LESSONS = {"spirals": {"optimizer.learning_rate": 2e-4}}
"""At this rate it takes half a minute with no momentum, and seconds with some."""
_RECIPES = {".toml": "TOML recipe", ".json": "JSON recipe"}
_CSV = {".csv": "CSV"}


class FileCommands(QObject):
    """Asks for paths and for consent, and hands the answers to the window's state."""

    def __init__(self, session: Session, board: Board, window: QWidget) -> None:
        super().__init__(window)
        self._session = session
        self._messenger = session.messenger
        self._board = board
        self._window = window
        self.logs = LogFollower(session, self)
        session.messenger.placeNeeded.connect(self._ask_for_place)
        session.messenger.saveAsNeeded.connect(self.save_as)
        session.messenger.consentNeeded.connect(self._ask_consent)
        session.addressNeeded.connect(self.ask_for_address)
        session.fixing.listWanted.connect(self.list_fixes)
        session.fixing.savingWanted.connect(self.save_fixes)
        session.droppingAsked.connect(self._ask_to_drop)

    def new(self) -> None:
        self._session.begin(Recipe())

    def open(self) -> None:
        ask_to_open(self._window, "Open data, a recipe or an experiment", self.open_path)

    def open_folder(self) -> None:
        ask_for_folder(self._window, "Open a folder of data", self.open_path)

    def import_logs(self, experiment: Experiment) -> None:
        title = "Choose a folder of TensorBoard's or Lightning's logs"
        ask_for_folder(self._window, title, partial(self.logs.import_logs, experiment))

    def ask_for_address(self, failed: Link | None = None) -> None:
        AddressDialog(self._session, self._window, failed).open()

    def open_place(self, place: Path | Address) -> None:
        if isinstance(place, Address):
            self._session.open_address(place)
        else:
            self.open_path(place)

    def open_path(self, path: Path) -> None:
        session = self._session
        if is_experiment(path):
            session.open(ExperimentFile(path))
        elif path.suffix.lower() == ".py":  # a model, for the data that is open, or for its own datasets()
            choose_model = partial(session.controller.change, session.experiment, "model.source")
            session.controller.when_idle(session.experiment, partial(self._attempt, choose_model, path))
        elif holds_logs(path):
            self.logs.import_logs(session.experiment, path)
        else:
            self._attempt(self._begin_with, path)

    def open_example(self, name: str) -> None:
        recipe = recipe_for(EXAMPLE_PREFIX + name, _WATCHABLE | _LESSONS.get(name, {}))
        self._session.begin(recipe, then=self._session.controller.start)

    def save(self, experiment: Experiment) -> None:
        if experiment.saved_as is None:
            self.save_as(experiment)
        else:
            experiment.save()

    def save_as(self, experiment: Experiment) -> None:
        def save(path: Path) -> None:
            named = path if is_experiment(path) else path.with_name(path.name + SUFFIX)
            if named != path and named.exists():  # the dialog did not ask about this name
                raise InputError(f"{named.name} exists already. Type its whole name to replace it.")
            if experiment.remote is None:
                experiment.save(named)
            else:
                self._fetch(experiment, experiment.remote, named)

        kinds = {SUFFIX: "Experiment"}
        ask_to_save(self._window, "Save the experiment", experiment.name, kinds, partial(self._attempt, save))

    def load_recipe(self, experiment: Experiment) -> None:
        def load(path: Path) -> None:
            recipe = load_recipe(path)
            if recipe.data.path is None:  # a recipe of settings alone applies to the open data
                recipe = recipe.changed({"data.path": experiment.draft.recipe.data.path})
            experiment.draft.load(recipe, touched=True)

        ask_to_open(self._window, "Load a recipe", partial(self._attempt, load), "Recipes (*.toml *.json)")

    def save_recipe(self, experiment: Experiment) -> None:
        save = partial(self._save_here, experiment, partial(save_recipe, experiment.draft.recipe))
        ask_to_save(self._window, "Save the settings", experiment.name, _RECIPES, save)

    def save_plots(self, experiment: Experiment) -> None:
        kinds = {".png": "PNG image", ".svg": "SVG drawing"}
        save = partial(self._save_here, experiment, self._board.save)
        ask_to_save(self._window, "Save the plots", f"{experiment.name}-curves", kinds, save)

    def save_run_as_recipe(self, run: OpenRun) -> None:
        write = partial(run.write_file, exports.write_recipe)
        ask_to_save(self._window, "Save the run as a recipe", _file_name(run), _RECIPES, write)

    def save_report(self, run: OpenRun) -> None:
        write = partial(run.write_file, partial(exports.write_report, run.experiment.name))
        ask_to_save(self._window, "Save a report", _file_name(run), {".html": "Web page"}, write)

    def save_events(self, run: OpenRun) -> None:
        write = partial(run.write_file, exports.write_tensorboard_events)
        ask_for_folder(self._window, "Choose TensorBoard's folder of logs", write)

    def save_metrics(self, run: OpenRun) -> None:
        def save(path: Path) -> None:
            # Steps already taken never change, so the engine thread may read them while more are added.
            steps, measurements = run.timeline.steps, tuple(run.timeline.measurements)
            if run.record.metadata.kind == "imported":  # under the log's own tags
                steps, measurements = run.timeline.recorded, ()
            run.write_file(partial(exports.write_metrics, steps, measurements), path)

        ask_to_save(self._window, "Save the metrics", _file_name(run), _CSV, save)

    def list_fixes(self, run: OpenRun | None) -> None:
        FixList(self._session, run, self._window).open()

    def save_fixes(self, run: OpenRun) -> None:
        write = partial(run.write_file, partial(exports.write_fixes, run.wanted_fixes))
        parent = QApplication.activeModalWidget() or self._window
        ask_to_save(parent, "Save the fixes", f"{_file_name(run)}-fixes", _CSV, write)

    def export(self, run: OpenRun) -> None:
        ExportDialog(run, self._window).open()

    def predict_to_file(self, run: OpenRun, *, keep_columns: bool = False) -> None:
        def ask_where(data: Path) -> None:
            work = partial(predicting.write_predictions, data, run.experiment.draft.reading, keep_columns=keep_columns)
            write = partial(run.write_file, work)
            ask_to_save(self._window, "Save the predictions", f"{data.stem}-predictions", _CSV, write)

        ask = ask_for_folder if run.record.header.data.preprocessing.file_rule else ask_to_open
        ask(self._window, "Choose new data to predict", ask_where)

    def _begin_with(self, source: Path) -> None:
        recipe = recipe_for(source, {})
        self._session.begin(preferring_tuned(recipe) if names_own_data(source, recipe) else recipe)

    def _fetch(self, experiment: Experiment, link: Link, path: Path) -> None:
        """Copy an experiment from another machine. The window goes on following the original."""
        fetched = Message(f"Saved a copy as {path}.", offer=("Open it", partial(self.open_path, path)))
        work, messenger = partial(remote.fetch_file, link, path), self._messenger
        job = experiment.submit(work, lambda _: messenger.post(fetched), messenger.report_error)
        messenger.post(Message(f"Fetching {path.name} from {link.address.host}…", offer=("Cancel", job.cancel)))

    def _save_here(self, experiment: Experiment, write: Callable[[Path], None], out: Path) -> None:
        """Write a file on this thread, once the engine thread has found that it replaces none of the data."""

        def save(path: Path) -> None:
            write(path)
            self._messenger.post(Message(f"Saved {path}."))

        check = partial(exports.check_destination, out, experiment.draft.recipe)
        experiment.submit(check, lambda _: self._attempt(save, out), self._messenger.report_error)

    def _attempt(self, action: Callable[[Path], None], path: Path) -> None:
        try:
            action(path)
        except InputError as error:
            self._messenger.report_error(error)

    def _ask_to_drop(self, text: str, agreed: Callable[[], None]) -> None:
        ask_to_destroy(self._window, "Drop and leave", text, agreed)

    def _ask_consent(self, refusal: Untrusted, agreed: Callable[[], None]) -> None:
        ConsentDialog(refusal, agreed, QApplication.activeModalWidget() or self._window).open()

    def _ask_for_place(self, moved: DataMoved, found: Callable[[Path], None]) -> None:
        ask = ask_to_open if Path(moved.location).suffix else ask_for_folder
        ask(self._window, "Where is the data now?", found)


def _file_name(run: OpenRun) -> str:
    return f"{run.experiment.name}-run{run.id}"
