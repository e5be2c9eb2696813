"""Whose settings the form shows: those of the next run, or those of a run that Trainreel only watched or imported."""

from collections.abc import Mapping
from typing import Any

from PySide6.QtCore import QObject, Signal

from trainreel.engine.settings.recipe import Recipe
from trainreel.gui.state.draft import Draft
from trainreel.gui.state.external import ExternalSettings
from trainreel.gui.state.own_code import KIND, OPTIMIZER_KEYS, with_defaults_open
from trainreel.gui.state.previewer import Previewer
from trainreel.gui.state.run_facts import RunFacts
from trainreel.gui.worker.job import ExperimentFile
from trainreel.gui.worker.thread import EngineThread


class FormState(QObject):
    """An experiment's draft with its preview, and any external run's settings that stand in front of it."""

    changed = Signal()
    """An external run's settings have come, changed or gone. The draft has signals of its own."""

    def __init__(self, engine: EngineThread, file: ExperimentFile, parent: QObject) -> None:
        super().__init__(parent)
        self.draft = Draft(self)
        self.previewer = Previewer(self.draft, engine, file, self)
        self.external: ExternalSettings | None = None
        self.draft.edited.connect(self.show_draft)

    @property
    def shown(self) -> Recipe:
        """The settings that the fields show."""
        return (self.external or self.draft).shown

    def show_draft(self) -> None:
        """Have the form show the next run's settings again."""
        if self.external is not None:
            self.external = None
            self.changed.emit()

    def show_values(self, changes: Mapping[str, Any]) -> None:
        """Show a live run's values, in whichever settings the form has. This is no step to undo."""
        if self.external is None:
            self.draft.update(changes)
        else:
            self.external.set(changes)
            self.changed.emit()

    def show_settings_of(self, run: RunFacts) -> None:
        """Show a run's latest settings. Those that it took from the user's code stay open, unless it edited them."""
        if run.external:
            self.external = ExternalSettings(run.timeline, run.external)
            self.changed.emit()
            return
        self.external = None
        header, keys = run.record.header, run.keys_left_to_code
        edited = {edit.setting for edit in run.timeline.edits}
        edited |= set(OPTIMIZER_KEYS) if KIND in edited else set()
        self.draft.tell(header.recipe, keys)
        settings = run.timeline.settings.without(keys - edited).changed(run.waiting_edits)
        self.previewer.adopt(header, settings.model_copy(update={"edits": ()}))

    def show_first_settings_of(self, run: RunFacts) -> None:
        """Show the settings that a run began with, as a step that can be undone."""
        header, keys = run.record.header, run.keys_left_to_code
        self.external = None
        self.draft.tell(header.recipe, keys)
        with self.draft.step(f"Restore the first settings of run {run.id}"):
            self.previewer.adopt(header, header.recipe.without(keys))

    def show_stored(self, recipe: Recipe, selected: RunFacts | None) -> None:
        """Show the settings that a file or a recipe has brought. Beside runs, they count as the user's changes."""
        if selected is not None and not selected.external:
            self.draft.tell(selected.record.header.recipe, selected.keys_left_to_code)
        self.draft.load(with_defaults_open(recipe), touched=selected is not None, is_as_stored=True)
        self.previewer.read_code()
