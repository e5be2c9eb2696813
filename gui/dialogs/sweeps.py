"""The questions before a cross-validation or a repeat over seeds, and what those share with a search's."""

from typing import Any, NamedTuple

from PySide6.QtWidgets import QLineEdit, QSpinBox, QWidget

from trainreel.engine.errors import InputError
from trainreel.engine.settings.recipe import DEFAULT_EPOCHS, LIMIT_KEYS, Recipe
from trainreel.engine.settings.sweeps import Sweep
from trainreel.engine.settings.values import spell
from trainreel.gui.state.controller import RunController
from trainreel.gui.state.experiment import Experiment
from trainreel.gui.widgets.asking import FormDialog
from trainreel.gui.widgets.controls import label, whole_number

MOST_FOLDS = MOST_SEEDS = 100
USUAL_FOLDS = 5
_MOST_WORKERS = 64
_EPOCHS = "stop.max_epochs"


class Words(NamedTuple):
    """A dialog's title, the explanation at its top, and the text of its main button."""

    title: str
    explanation: str
    verb: str


class SweepDialog(FormDialog):
    """Starts a sweep of the settings in the form. A subclass adds its rows, calls `finish`, and writes `read`."""

    def __init__(self, controller: RunController, experiment: Experiment, parent: QWidget, words: Words) -> None:
        title, explanation, verb = words
        stops = " What is in progress is stopped and saved first." if controller.link or controller.sweeps.own else ""
        super().__init__(title, explanation + stops, verb, parent)
        self._sweeps = controller.sweeps
        self._experiment = experiment
        self.recipe, self.shown = experiment.draft.recipe, experiment.draft.shown
        is_presets = _EPOCHS in experiment.draft.preset.chosen or experiment.draft.is_unknown(_EPOCHS)
        self._usual_epochs = "" if is_presets else spell(self.shown[_EPOCHS])
        self.epochs = QLineEdit(spell(DEFAULT_EPOCHS) if _is_endless(self.shown) else self._usual_epochs)
        self.epochs.setPlaceholderText("as the preset chooses" if is_presets else "off")
        self.workers = whole_number(0, _MOST_WORKERS, controller.sweeps.jobs or 0)
        self.workers.setSpecialValueText("as many as fit")
        self.workers.setToolTip("The number of runs that train at the same time, each in a process of its own")
        self.summary = label(wrap=True)

    def read(self, recipe: Recipe) -> Sweep:
        """Return the sweep of this recipe that the dialog shows, or raise `InputError`."""
        raise NotImplementedError

    def finish(self, *counts: QSpinBox) -> None:
        """Add the last rows, and keep the summary in step with these fields."""
        self.rows.addRow("Epochs in each run", self.epochs)
        self.rows.addRow("Runs at a time", self.workers)
        self.rows.addRow(self.summary)
        for changed in (self.epochs.textEdited, *(count.valueChanged for count in counts)):
            changed.connect(self.check)
        self.check()

    def check(self) -> None:
        """Say how many runs there will be, or else what is wrong."""
        try:
            self.summary.setText(self.describe(self._sweep()))
        except InputError as error:
            self.summary.setText("")
            self.warn(str(error))
        else:
            self.warn("")

    def describe(self, sweep: Sweep) -> str:
        final = ", of which the last is the final model" if sweep.folds else ""
        return f"That is {sweep.run_count:,} run{'s' * (sweep.run_count > 1)}{final}."

    def act(self) -> None:
        sweep = self._sweep()
        self._sweeps.jobs = self.workers.value() or None
        self._sweeps.start(self._experiment, sweep)

    def _sweep(self) -> Sweep:
        changes: dict[str, Any] = {}
        if self.shown.training.max_steps_per_second != "off":
            changes["training.max_steps_per_second"] = "off"
        if (epochs := self.epochs.text().strip()) != self._usual_epochs:
            changes[_EPOCHS] = epochs or "off"
        if _is_endless(self.shown.changed(changes)):
            raise InputError("With no limit, the first run would never end. Give a number of epochs.")
        return self.read(self.recipe.changed(changes))


class RepeatDialog(SweepDialog):
    """Asks how many seeds to train the form's settings with, and for how long."""

    def __init__(self, controller: RunController, experiment: Experiment, parent: QWidget) -> None:
        explanation = (
            "Trains the settings in the form once for each seed, at full speed, and shows their mean and spread. "
            "A seed sets the split, the first weights, the batch order and dropout. "
            f"The first seed is {experiment.draft.recipe.training.seed}, as in the form."
        )
        super().__init__(controller, experiment, parent, Words("Repeat over seeds", explanation, "Repeat"))
        self.seeds = whole_number(2, MOST_SEEDS, 5)
        self.rows.addRow("Number of seeds", self.seeds)
        self.finish(self.seeds)
        self.seeds.selectAll()
        self.seeds.setFocus()

    def read(self, recipe: Recipe) -> Sweep:
        return Sweep.read(recipe, seeds=self.seeds.value())


class CrossValidationDialog(SweepDialog):
    """Asks for the number of folds, and says how they will be cut."""

    def __init__(self, controller: RunController, experiment: Experiment, parent: QWidget) -> None:
        explanation = (
            "Cuts the rows into folds. For each fold, a model with the settings in the form trains on the other rows, "
            "and is scored on that fold. Then a final model trains on all the rows."
        )
        super().__init__(controller, experiment, parent, Words("Cross-validate", explanation, "Cross-validate"))
        self.folds = whole_number(2, MOST_FOLDS, USUAL_FOLDS)
        self.rows.addRow("Folds", self.folds)
        self.cutting = label(cutting_text(experiment), faint=True, wrap=True)
        self.rows.addRow(self.cutting)
        experiment.previewer.changed.connect(self._describe_cutting)  # the data may still be being read
        self._was_searched = any(report.sweep.vary for report in experiment.sweeps.reports.values())
        self.finish(self.folds)
        self.folds.selectAll()
        self.folds.setFocus()

    def read(self, recipe: Recipe) -> Sweep:
        return Sweep.read(recipe, folds=self.folds.value())

    def describe(self, sweep: Sweep) -> str:
        flattered = " If a search on these rows chose the settings, the score is still a little too good."
        return super().describe(sweep) + (flattered if self._was_searched else "")

    def _describe_cutting(self) -> None:
        self.cutting.setText(cutting_text(self._experiment))
        self.check()


def cutting_text(experiment: Experiment) -> str:
    """Return how the rows will be cut into folds, and where in the form that is changed."""
    settings, data = experiment.draft.shown.data, experiment.previewer.preview.data
    windows = data.preprocessing.windows if data else None
    if windows and windows.is_split_by_time:
        how = "The folds follow each other in time, and each trains only on the rows before it."
    elif settings.group or settings.split == "group":
        how = f"Each group{f' of {settings.group}' if settings.group else ''} stays whole within one fold."
    elif settings.split == "ordered":
        how = "The folds follow the order of the rows, and each trains only on the rows before it."
    elif settings.split == "auto" and data is not None and data.preprocessing.traits.target == "classes":
        how = "The rows are shuffled, and each fold gets its share of each class."
    else:
        how = "The rows are shuffled."
    test = f" The {data.rows['test']:,} test rows are in no fold." if data is not None and data.rows.get("test") else ""
    return f"{how}{test} For rows that belong together or follow in time, set “Split” and “Group” in the form."


def _is_endless(recipe: Recipe) -> bool:
    return all(recipe[key] == "off" for key in LIMIT_KEYS)
