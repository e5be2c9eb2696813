"""Keeps a preview of the data and the model up to date with the form."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from trainreel.engine.errors import Cancelled, explain
from trainreel.engine.experiment.records import Header
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.recipe_files import example_name
from trainreel.gui.state.draft import Draft
from trainreel.gui.worker.job import Job
from trainreel.gui.worker.previews import Preview, preview
from trainreel.gui.worker.thread import EngineThread


class Previewer(QObject):
    """Reads a draft's data again whenever a setting that it depends on changes."""

    changed = Signal()

    def __init__(self, draft: Draft, engine: EngineThread, parent: QObject) -> None:
        super().__init__(parent)
        self.preview = Preview()
        self._draft = draft
        self._engine = engine
        self._subject = _subject(draft.recipe)
        self._job: Job | None = None
        draft.changed.connect(self._draft_changed)

    @property
    def reading(self) -> bool:
        return self._job is not None

    def adopt(self, header: Header, recipe: Recipe) -> None:
        """Put a run's settings into the form. The run has recorded what they gave, so its data need not be there."""
        known = self.preview if self._subject == _subject(recipe) else Preview()
        self.cancel()
        self._subject = _subject(recipe)
        self._draft.load(recipe)
        streamed = header.plans[-1].window_rows is not None
        self._show(replace(known, data=header.data, model=header.model, streamed=streamed, problem=""))

    def look_closer(self) -> None:
        """Read the data behind an adopted preview, if it is still there, to list what it holds."""
        path, data = self._draft.recipe.data.path, self.preview.data
        is_there = path is not None and (example_name(path) or Path(path).exists())
        lacks_contents = data is not None and data.preprocessing.traits.answers_rows and not self.preview.contents
        if is_there and lacks_contents and not self._engine.busy:
            self.refresh()

    def cancel(self) -> None:
        if self._job is not None:
            self._job.cancel()
            self._job = None

    def refresh(self) -> None:
        self.cancel()
        recipe = self._draft.recipe
        self._subject = _subject(recipe)
        self.preview = Preview()
        if recipe.data.path is not None:
            self._job = self._engine.submit(partial(preview, recipe), self._show, self._show_error)
        self.changed.emit()

    def _draft_changed(self) -> None:
        if _subject(self._draft.recipe) != self._subject:
            self.refresh()

    def _show(self, found: Preview) -> None:
        self.preview = found
        self._job = None
        if found.data is not None:
            self._draft.expect(found.data.preprocessing.task)
        self.changed.emit()

    def _show_error(self, error: Exception) -> None:
        if not isinstance(error, Cancelled):
            self._show(Preview(problem=explain(error)))


def _subject(recipe: Recipe) -> object:
    """Return the settings that a preview depends on."""
    return recipe.data, recipe.model, recipe.training.seed
