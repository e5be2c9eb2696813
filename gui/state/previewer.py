"""The preview of the data and the model that the form's settings give."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QSignalBlocker, Signal

from trainreel.engine.errors import Cancelled, explain
from trainreel.engine.experiment.records import Header
from trainreel.engine.models.declarations import Declared
from trainreel.engine.runs.asked import as_asked, subject_of
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.recipe_files import example_name
from trainreel.engine.settings.tuned.filling import needs_validation
from trainreel.gui.state.draft import Draft
from trainreel.gui.worker.job import ExperimentFile, Job
from trainreel.gui.worker.previews import Preview, declarations, preview
from trainreel.gui.worker.thread import EngineThread


class Previewer(QObject):
    """Reads a draft's data again whenever a setting that it depends on changes."""

    changed = Signal()

    def __init__(self, draft: Draft, engine: EngineThread, file: ExperimentFile, parent: QObject) -> None:
        super().__init__(parent)
        self.preview = Preview()
        self._draft = draft
        self._engine = engine
        self._file = file
        self._subject = _subject(draft.recipe)
        self._job: Job | None = None
        self._code_job: Job | None = None
        draft.changed.connect(self._draft_changed)

    @property
    def reading(self) -> bool:
        return self._job is not None

    def adopt(self, header: Header, settings: Recipe) -> None:
        """Put a run's settings into the form. The run has recorded what they gave, so its data need not be there."""
        recipe = as_asked(header, settings)
        known = self.preview if self._subject == _subject(recipe) else Preview()
        self.cancel()
        self._subject = _subject(recipe)
        with QSignalBlocker(self._draft):  # the preview's own signal follows, and the form need not refresh twice
            self._draft.load(recipe)
        self.read_code()
        streamed = header.plans[-1].window_rows is not None
        found = replace(known, data=header.data, model=header.model, subject=subject_of(header), streamed=streamed)
        self._show(replace(found, problem=""))
        if header.recipe.data.folds != "off" and self._is_data_there and not self._engine.busy:
            self.refresh()  # a new run would have all the rows

    def look_closer(self) -> None:
        """Read the data behind an adopted preview, if it is still there, to list what it holds."""
        data = self.preview.data
        lacks_contents = data is not None and self.preview.prepared is None
        if self._is_data_there and lacks_contents and not self._engine.busy:
            self.refresh()

    def cancel(self) -> None:
        if self._job is not None:
            self._job.cancel()
            self._job = None

    def read_code(self) -> None:
        """Find out what the user's code declares. It is a job of its own, since the data may take minutes."""
        if self._code_job is not None:
            self._code_job.cancel()
        recipe = self._draft.recipe
        if self._file.remote is None and (recipe.model.is_code or self._file.handed is not None):
            work, done = partial(declarations, recipe), self._draft.expect_code
            self._code_job = self._engine.submit(work, done, self._code_unread, file=self._file)
        else:
            self._draft.expect_code(Declared())

    def refresh(self) -> None:
        if self._file.remote is not None:  # its paths are another machine's
            return
        self.cancel()
        recipe = self._draft.recipe
        self._subject = _subject(recipe)
        self.preview = Preview()
        self.read_code()
        if recipe.data.path is not None:
            self._job = self._engine.submit(partial(preview, recipe), self._show, self._show_error, file=self._file)
        self.changed.emit()

    @property
    def _is_data_there(self) -> bool:
        path = self._draft.recipe.data.path
        return path is not None and bool(example_name(path) or Path(path).exists())

    def _code_unread(self, error: Exception) -> None:
        if not isinstance(error, Cancelled):
            self._draft.expect_code(Declared())  # a run will say what is wrong with the file

    def _draft_changed(self) -> None:
        if _subject(self._draft.recipe) != self._subject:
            self.refresh()

    def _show(self, found: Preview) -> None:
        self.preview = found
        self._job = None
        self._draft.expect(found.subject)
        self.changed.emit()

    def _show_error(self, error: Exception) -> None:
        if not isinstance(error, Cancelled):
            self._show(Preview(problem=explain(error)))


def _subject(recipe: Recipe) -> object:
    """Return the settings that a preview depends on."""
    for_preset = None
    if recipe.is_left_to_tuned:
        keys = [key for key in recipe.set_keys if key.startswith(("data.", "model."))]
        for_preset = keys, recipe.method.full_batch, needs_validation(recipe)
    return recipe.data, recipe.model, recipe.training.seed, for_preset
