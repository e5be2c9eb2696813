"""Keeps a preview of the data and the model up to date with the form."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from PySide6.QtCore import QObject, Signal

from trainreel.engine.errors import Cancelled, explain
from trainreel.engine.experiment.records import Header
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.recipe_files import example_name
from trainreel.gui.state.draft import Draft
from trainreel.gui.worker import files as jobs
from trainreel.gui.worker.files import Preview
from trainreel.gui.worker.thread import EngineThread


class Previewer(QObject):
    changed = Signal()

    def __init__(self, draft: Draft, engine: EngineThread, parent: QObject) -> None:
        super().__init__(parent)
        self.preview = Preview()
        self.reading = False
        self._draft = draft
        self._engine = engine
        self._subject = _subject(draft.recipe)
        self._outdated = Event()
        draft.changed.connect(self._follow)

    def adopt(self, header: Header, recipe: Recipe) -> None:
        """Puts a run's settings into the form. It has recorded what they gave, so its data need not be there."""
        same = self.preview if self._subject == _subject(recipe) and not self.reading else Preview()
        self.cancel()
        self._subject = _subject(recipe)
        self._draft.load(recipe)
        streamed = header.plans[-1].window_rows is not None
        self._show(self._outdated, replace(same, data=header.data, model=header.model, streamed=streamed, problem=""))

    def look_closer(self) -> None:
        """Reads the data behind an adopted preview, if it is still there, to list what it holds."""
        path, preview = self._draft.recipe.data.path, self.preview
        is_there = path is not None and (example_name(path) or Path(path).exists())
        if (
            is_there
            and preview.data
            and preview.data.preprocessing.traits.answers_rows
            and not preview.contents
            and not self._engine.busy
        ):
            self.refresh()

    def cancel(self) -> None:
        self._outdated.set()
        self._outdated, self.reading = Event(), False

    def refresh(self) -> None:
        self.cancel()
        recipe, outdated = self._draft.recipe, self._outdated
        self._subject, self.reading, self.preview = _subject(recipe), recipe.data.path is not None, Preview()
        if self.reading:
            work = partial(jobs.preview, self._engine, recipe, outdated)
            self._engine.submit(work, partial(self._show, outdated), partial(self._show_error, outdated))
        self.changed.emit()

    def _follow(self) -> None:
        if _subject(self._draft.recipe) != self._subject:
            self.refresh()

    def _show(self, outdated: Event, preview: Preview) -> None:
        if outdated.is_set():
            return
        self.preview, self.reading = preview, False
        self.changed.emit()

    def _show_error(self, outdated: Event, error: Exception) -> None:
        if not isinstance(error, Cancelled):
            self._show(outdated, Preview(problem=explain(error)))


def _subject(recipe: Recipe) -> Any:
    return recipe.data, recipe.model, recipe.training.seed
