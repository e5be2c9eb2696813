"""The questions before a search or a grid: which settings to vary, over what, and how to score them."""

import math
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QGridLayout, QLineEdit, QRadioButton, QWidget

from trainreel.engine.errors import InputError
from trainreel.engine.monitoring.sweep_notes import few_rows_text
from trainreel.engine.settings.fixes import FIX_KEYS
from trainreel.engine.settings.labels import in_labels
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.sweeps import NEVER_VARIED, Sweep
from trainreel.engine.settings.values import Setting, spell
from trainreel.engine.settings.variations import Span, Variation, offered, offered_for, read_variation, usual_search
from trainreel.gui.dialogs.sweeps import MOST_FOLDS, MOST_SEEDS, SweepDialog, Words, cutting_text
from trainreel.gui.forms.field import why_unused
from trainreel.gui.forms.plain_values import plain_allowed, plain_text, typed_value
from trainreel.gui.state.controller import RunController
from trainreel.gui.state.experiment import Experiment
from trainreel.gui.state.own_code import KIND
from trainreel.gui.state.sweeps import setting_titles
from trainreel.gui.widgets.controls import (
    FLUSH,
    STRETCH,
    button_text,
    label,
    named,
    row,
    scrolling,
    tooltip,
    whole_number,
)

_USUAL_TRIES, _MOST_TRIES = 20, 1000
_TEST_SHARE = 0.2
_ROWS_IN_SIGHT = 7
_NOT_WORTH_VARYING = ("training.display_period", "training.max_steps_per_second")
_HINT = "Write a range as 0.01..1, and a list as 32|64|128."


class VariedSettings(QWidget):
    """A row for each setting that can be varied, with a check box and the values to try."""

    changed = Signal()

    def __init__(self, shown: Recipe) -> None:
        super().__init__()
        self.ticks: dict[str, QCheckBox] = {}
        self.lines: dict[str, QLineEdit] = {}
        self._shown = shown
        self._ranges: dict[str, tuple[str, str]] = {}
        """For each range that a grid has made a list of: that list, and the range."""
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 4, 0)
        self._grid.setVerticalSpacing(3)
        self._grid.setAlignment(Qt.AlignmentFlag.AlignTop)

    def add(self, key: str, title: str, *, is_ticked: bool) -> None:
        setting, variation = self._shown.settings[key], offered_for(key, self._shown)
        tick = self.ticks[key] = QCheckBox(button_text(title))
        tick.setChecked(is_ticked)
        tick.setToolTip(tooltip(in_labels(setting.help)))
        line = QLineEdit(_plain_variation(setting, variation) if variation else "")
        named(line, f"The values of {title}", f"Each is {plain_allowed(setting)}.")
        line.setPlaceholderText(f"now {plain_text(setting, self._shown[key]) or setting.unset}")
        line.setCursorPosition(0)
        self.lines[key] = line
        for place, widget in enumerate((tick, line)):
            self._grid.addWidget(widget, len(self.lines), place)
        tick.toggled.connect(self.changed)
        line.textEdited.connect(lambda: self.changed.emit() if tick.isChecked() else tick.setChecked(True))

    def chosen(self) -> dict[str, str]:
        return {key: line.text() for key, line in self.lines.items() if self.ticks[key].isChecked()}

    def suit(self, *, is_grid: bool) -> None:
        """Turn each range into its ends and its middle, since a grid needs lists, or turn those back."""
        for key, line in self.lines.items():
            if is_grid and (listed := _as_list(key, line.text())):
                self._ranges[key] = listed, line.text()
                line.setText(listed)
            elif not is_grid and key in self._ranges and line.text() == self._ranges[key][0]:
                line.setText(self._ranges[key][1])


class SearchDialog(SweepDialog):
    """Offers sensible ranges for the settings that matter most, and any other setting from a list."""

    def __init__(self, controller: RunController, experiment: Experiment, parent: QWidget) -> None:
        explanation = f"Trains the settings in the form with other values for those that you tick. {_HINT}"
        super().__init__(controller, experiment, parent, Words("Search for better settings", explanation, "Search"))
        self.setMinimumWidth(self.fontMetrics().averageCharWidth() * 96)
        keys = [key for key in self.shown.settings if _can_vary(key, experiment)]
        self._titles = setting_titles(keys)
        self.varied, usual = VariedSettings(self.shown), usual_search(self.shown)
        self.others = named(QComboBox(placeholderText="Add another setting…", maxVisibleItems=20), "Add a setting")
        on_offer = [key for key in offered(self.shown) if key in keys]
        for key in sorted(on_offer, key=lambda key: key not in usual and key.startswith("optimizer.")):
            self.varied.add(key, self._titles[key], is_ticked=key in usual)
        for key in keys:
            if key not in on_offer:
                self.others.addItem(f"{key.partition('.')[0].capitalize()}: {self.shown.settings[key].label}", key)
        self._scroll = scrolling(self.varied)
        self._scroll.setFixedHeight(_ROWS_IN_SIGHT * (self.epochs.sizeHint().height() + 3))
        self.search, self.grid = QRadioButton("A guided search, with"), QRadioButton("Every combination")
        self.search.setChecked(True)
        self.search.setToolTip(
            "Optuna chooses each try by how the earlier ones did, and tries that lag behind are ended early"
        )
        self.tries = named(whole_number(1, _MOST_TRIES, _USUAL_TRIES), "Tries")
        self.folds = named(whole_number(1, MOST_FOLDS, 1), "Folds", cutting_text(experiment))
        self.folds.setSpecialValueText("none")
        self.seeds = named(whole_number(1, MOST_SEEDS, 1), "Seeds", "Each candidate is trained this many times.")
        self.test = QCheckBox(f"Set {_TEST_SHARE:.0%} of the rows aside, for a final score that the search never sees")
        self.rows.addRow(self._scroll)
        self.rows.addRow(self.others)
        self.rows.addRow("Try", row(self.search, self.tries, label("tries"), 16, self.grid, STRETCH, margins=FLUSH))
        self.rows.addRow("Folds", row(self.folds, 16, label("Seeds"), self.seeds, STRETCH, margins=FLUSH))
        self.rows.addRow("Test", self.test)
        data = experiment.previewer.preview.data
        has_test = self.shown.data.test_fraction or self.shown.data.test_path or (data and data.rows.get("test"))
        self.rows.setRowVisible(self.test, not has_test)
        self.others.activated.connect(self._add_other)
        self.grid.toggled.connect(self._suit_way)
        for changed in (self.varied.changed, self.test.toggled):
            changed.connect(self.check)
        self.finish(self.tries, self.folds, self.seeds)
        self.go.setFocus()

    def read(self, recipe: Recipe) -> Sweep:
        if not (vary := self.varied.chosen()):
            raise InputError("Nothing would be varied. Tick a setting.")
        for key, text in vary.items():
            if not text.strip():
                raise InputError(f"{self._titles[key]} has no values. {_HINT}")
            if self.grid.isChecked() and (listed := _as_list(key, text)):
                raise InputError(f"{self._titles[key]} has a range, and a grid needs a list, such as {listed}.")
        is_open = recipe[KIND] is None and KIND not in vary and not recipe.is_left_to_tuned
        if is_open and any(key.startswith("optimizer.") for key in vary):
            recipe = recipe.changed({KIND: self.shown[KIND]})  # a number means something only for that one
        if self.test.isChecked():
            recipe = recipe.changed({"data.test_fraction": _TEST_SHARE})
        tries, folds = self.tries.value(), self.folds.value()
        trials = None if self.grid.isChecked() else tries
        counts = {"trials": trials, "folds": folds if folds > 1 else None, "seeds": self.seeds.value()}
        values = {key: _typed_values(self.shown.settings[key], text) for key, text in vary.items()}
        return Sweep.read(recipe, values, **counts, shown=self.shown)

    def describe(self, sweep: Sweep) -> str:
        rows = "its folds" if sweep.folds else "the validation rows"
        data = self._experiment.previewer.preview.data
        few = few_rows_text(data.rows["validation"] * sweep.seeds) if data and not sweep.folds else ""
        return f"{super().describe(sweep)} {few or f'Each candidate is scored on {rows}.'}"

    def _add_other(self, index: int) -> None:
        key = self.others.itemData(index)
        self.others.removeItem(index)
        self.others.setCurrentIndex(-1)
        self.varied.add(key, self._titles[key], is_ticked=True)
        self._suit_way()
        self.varied.lines[key].setFocus()
        self.varied.resize(self.varied.width(), self.varied.sizeHint().height())
        self._scroll.verticalScrollBar().setValue(self.varied.height())

    def _suit_way(self) -> None:
        self.tries.setEnabled(not self.grid.isChecked())
        self.varied.suit(is_grid=self.grid.isChecked())
        self.check()


def _can_vary(key: str, experiment: Experiment) -> bool:
    if key in NEVER_VARIED or key in _NOT_WORTH_VARYING or key in FIX_KEYS:
        return False
    has_own_model = bool(experiment.handed_model)
    if has_own_model and key.startswith("model.") and key != "model.output":  # a network would take its place
        return False
    return not why_unused(key, experiment.draft, experiment.previewer.preview, has_own_model=has_own_model)


def _typed_values(setting: Setting, text: str) -> str | list[Any]:
    """Return a line's text as a sweep takes it. Where each value is a list, it is read as the form would read it."""
    if setting.key != "model.hidden":
        return text
    return [typed_value(setting, item.strip()) for item in text.split("|") if item.strip()]


def _plain_variation(setting: Setting, variation: Variation) -> str:
    """Return the values to try as they are typed here, where lists have no brackets: "32, 32 | 64, 64"."""
    if not any(isinstance(value, list) for value in variation.values):
        return variation.text
    return " | ".join(plain_text(setting, setting.read(value)) for value in variation.values)


def _as_list(key: str, text: str) -> str:
    """Return a range's ends and its middle as a list, or "" if the text is no range."""
    try:
        span = read_variation(key, text)
    except InputError:
        return ""
    if not isinstance(span, Span):
        return ""
    middle = math.sqrt(span.low * span.high) if span.is_logarithmic else (span.low + span.high) / 2
    return "|".join(dict.fromkeys(spell(span.rounded(value)) for value in (span.low, middle, span.high)))
