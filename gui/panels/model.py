"""The Model page: a picture of the model's layers, and its code."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QApplication, QPushButton, QStackedWidget

from trainreel.engine.data.description import Preprocessing
from trainreel.engine.experiment.records import ExternalHeader, Run
from trainreel.engine.settings.labels import in_labels
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.recipe_files import split_source
from trainreel.gui.analysis.fetcher import AnalysisRequest
from trainreel.gui.analysis.view import View
from trainreel.gui.panels.layer_picture import LayerPicture
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.messages import Message
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, STRETCH, column, fixed_width_view, named, row, tool_button
from trainreel.gui.widgets.elided_label import ElidedLabel
from trainreel.gui.widgets.switch import Switch
from trainreel.gui.worker.job import JobContext

if TYPE_CHECKING:
    from trainreel.engine.analysis.diagram import Diagram

_NO_DATA = "Choose data under Source. The model is sized to fit it, and its layers will show here."
_NOT_SCANNED = "Press New run. This data is streamed, and the model is sized by a scan before the first run."
_NO_CODE = "# This model was handed over in Python, so its code is in your program."


class ModelPage(View):
    """Shows the model that the form's settings give. The user's own code is run only if they ask, or a run has it."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._request: AnalysisRequest | str = _NO_DATA
        self._allowed: tuple[str, OpenRun | None, object] | None = None
        """The user's model that they have asked to have drawn, the run that was selected, and a token for the press."""
        self._drawn: Diagram | None = None
        self.headline, self.picture = ElidedLabel(bold=True), LayerPicture()
        self.code = named(fixed_width_view(), "The model in PyTorch")
        self.code.setLineWrapMode(self.code.LineWrapMode.NoWrap)
        self.switch = Switch("The model as a picture or as code", ["Picture", "Code"])
        self.copy = tool_button("Copy code", flat=False)
        self.draw = QPushButton("Draw the model")
        self._forms = QStackedWidget()
        self._forms.addWidget(self.picture)
        self._forms.addWidget(self.code)
        bar = row((self.headline, 1), self.switch, self.copy, spacing=8)
        self.lay_out([self.draw, STRETCH], column(bar, (self._forms, 1), margins=FLUSH, spacing=4))
        self.draw.hide()
        self.switch.changed.connect(lambda: self._forms.setCurrentIndex(self.switch.chosen))
        self.copy.clicked.connect(self._copy)
        self.draw.clicked.connect(self._allow)

    def clear(self) -> None:
        super().clear()
        self._request, self._allowed = _NO_DATA, None

    def request(self) -> AnalysisRequest | str:
        if not self.session.previewer.reading:
            self._request = self._new_request()
        elif isinstance(self._request, str):
            return "Reading the data…"
        return self._request

    def display(self, answer: "Diagram") -> None:
        whose = f"Run {self.answered_run.id}: " if self.answered_run else ""
        frozen = f", of which {answer.frozen:,} are frozen" if answer.frozen else ""
        self.headline.setText(f"{whose}{answer.name}, {answer.parameters:,} parameters{frozen}")
        self.copy.setEnabled(bool(answer.code))
        if answer != self._drawn:  # or the blocks that the user has opened would close
            self._drawn = answer
            self.picture.show_diagram(answer)
            self.code.setPlainText(answer.code or _NO_CODE)

    @property
    def _own_model(self) -> str:
        """The file or the class of the user's that a new run would train, or "" if it would train neither."""
        model = self.session.draft.recipe.model
        return str(model.source) if model.is_code else self.session.experiment.handed_model

    def _new_request(self) -> AnalysisRequest | str:
        experiment, preview = self.session.experiment, self.session.previewer.preview
        is_asked_for = self._allowed is not None and self._allowed[:2] == (self._own_model, self.session.selected)
        self.draw.setVisible(bool(self._own_model) and experiment.external is None)
        if experiment.external is not None:
            return _why_not_drawn(experiment.external.header, experiment.external.run.id)
        if not is_asked_for and (run := self._run_with_own_model()):
            return AnalysisRequest(run, partial(_diagram_of_run, run.record))
        if preview.problem:
            return in_labels(preview.problem)
        if self._own_model:
            if not is_asked_for:
                name = split_source(self._own_model)[0].name
                return f"Press Draw the model. That runs the code of {name} on one batch."
            recipe = experiment.draft.recipe.model_copy(update={"edits": (), "schedules": ()})
            options = self._allowed, recipe.model, recipe.data
            return AnalysisRequest(experiment, partial(_diagram_of_own_model, recipe), options)
        if preview.data is None:
            return _NOT_SCANNED if preview.outline else _NO_DATA
        recipe, data = experiment.draft.shown, preview.data.preprocessing
        return AnalysisRequest(experiment, partial(_diagram_of_settings, recipe, data), (recipe.model, data))

    def _run_with_own_model(self) -> OpenRun | None:
        """Return the selected run, if the form has its model and data, and that model is the user's."""
        run, recipe = self.session.selected, self.session.draft.shown
        if run is None or run.external:
            return None
        header = run.record.header
        is_own = header.code is not None or "model" in header.given
        roles = [(each.model, each.data.path, each.data.inputs, each.data.target) for each in (recipe, header.recipe)]
        return run if is_own and roles[0] == roles[1] else None

    def _allow(self) -> None:
        self._allowed = self._own_model, self.session.selected, object()  # each press reads the file again
        self.fetcher.refresh()

    def _copy(self) -> None:
        QApplication.clipboard().setText(self.code.toPlainText())
        self.session.messenger.post(Message("The model's code has been copied."))


def _why_not_drawn(header: ExternalHeader, number: int) -> str:
    if header.kind == "imported":
        return f"Run {number} was imported from a log, which does not hold its model. Select another run to see one."
    model = f" It is {header.model.name}, with {header.model.parameters:,} parameters." if header.model else ""
    return f"Trainreel only watches run {number}, so its model stays in your script and is not drawn.{model}"


def _diagram_of_settings(recipe: Recipe, data: Preprocessing, context: JobContext) -> "Diagram":
    context.on_progress("Building the model", 0)
    from trainreel.engine.analysis.diagram import diagram_of_settings

    return diagram_of_settings(recipe, data)


def _diagram_of_own_model(recipe: Recipe, context: JobContext) -> "Diagram":
    builder = context.builder()
    from trainreel.engine.analysis.diagram import diagram_of_own_model

    return diagram_of_own_model(builder, recipe)


def _diagram_of_run(run: Run, context: JobContext) -> "Diagram":
    builder = context.builder()
    from trainreel.engine.analysis.diagram import diagram_of_run

    return diagram_of_run(builder, run)
