"""The Series page: the series along time, under the settings that cut it into windows."""

from PySide6.QtWidgets import QGridLayout, QWidget

from trainreel.engine.analysis.time_plots import shade_names
from trainreel.engine.settings.catalog import SETTINGS
from trainreel.gui.analysis.series_view import SeriesView
from trainreel.gui.forms.field import Field
from trainreel.gui.panels.data.choices import Picker
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, column
from trainreel.gui.worker.previews import Preview

_GUESS, _NONE = "(guess it)", "(none)"
_LABEL_CHARACTERS = 14


class SeriesPage(QWidget):
    """History, Horizon, Time and Group over the plot. They are the form's own settings, which it has folded away."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        keys = "data.history", "data.horizon"
        self.fields = {key: Field(SETTINGS[key], session, label_characters=_LABEL_CHARACTERS) for key in keys}
        label_width = self.fontMetrics().averageCharWidth() * _LABEL_CHARACTERS + 4
        self.time, self.group = Picker("data.time", label_width), Picker("data.group", label_width)
        self.view = SeriesView(session)
        grid = QGridLayout()
        grid.setHorizontalSpacing(20)
        for number, control in enumerate([*self.fields.values(), self.time, self.group]):
            grid.addWidget(control, *divmod(number, 2))
            grid.setColumnStretch(number % 2, 1)
        column(grid, (self.view, 1), on=self, margins=FLUSH, spacing=4)
        self.time.box.activated.connect(self._choose_time)
        self.group.box.activated.connect(self._choose_group)
        session.stateChanged.connect(self._refresh_fields)
        session.replaced.connect(self._drop_unfinished)

    def take(self, preview: Preview) -> None:
        settings, names = self._session.draft.recipe.data, [entry.name for entry in preview.contents]
        windows = preview.data.preprocessing.windows if preview.data else None
        time = (windows.timing.columns if windows else settings.time) or (_GUESS,)
        self.time.show_options([_GUESS, *names], time)
        self.group.show_options([_NONE, *names], [(windows.group if windows else settings.group) or _NONE])
        self.view.show_series(preview.series, shade_names(settings))

    def _choose_time(self, index: int) -> None:
        name = self.time.box.itemText(index)
        self._choose(name, {"data.time": [name] if index else None})

    def _choose_group(self, index: int) -> None:
        name = self.group.box.itemText(index)
        self._choose(name, {"data.group": name if index else None})

    def _choose(self, name: str, changes: dict[str, object]) -> None:
        """Give a column its new role, in place of being an input."""
        inputs = [other for other in self._session.draft.recipe.data.inputs or () if other != name]
        self._session.draft.set(changes | {"data.inputs": inputs or None})

    def _refresh_fields(self) -> None:
        for field in self.fields.values():
            field.refresh()

    def _drop_unfinished(self) -> None:
        for field in self.fields.values():
            field.editor.settle()
