"""Forecasting: a regression of the next rows of a series on a window of its past."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import DataDescription, SplitName
from trainreel.engine.data.prepare.prepared import PreparedData, RowsToScore, Split
from trainreel.engine.errors import listing
from trainreel.engine.monitoring.baseline_names import LINEAR
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.tasks.answers import Answers
from trainreel.engine.tasks.forecast_answers import ForecastErrors, ForecastFit
from trainreel.engine.tasks.forecast_baselines import fit_linear, repeating_baselines
from trainreel.engine.tasks.forecast_tally import MOST_HELD_VALUES, ForecastTally
from trainreel.engine.tasks.regression import Regression, prediction_columns
from trainreel.engine.tasks.step import StepResult
from trainreel.engine.tasks.tally import Tally, Totals
from trainreel.engine.tasks.user_functions import UserFunctions
from trainreel.engine.tasks.usual_baselines import BaselineModel


class Forecast(Regression):
    """Predicts each target for each step ahead. The model reads (samples, columns, history), with the targets first.

    It gives (samples, horizon, targets), or the same values in one row.
    """

    def __init__(self, data: DataDescription, recipe: Recipe, functions: UserFunctions, device: torch.device) -> None:
        super().__init__(data, recipe, functions, device)
        assert self.preprocessing.windows is not None
        self.windows = self.preprocessing.windows
        self._may_be_corrected = False
        self._is_pooled = False
        self._scored_names = self.preprocessing.target
        self._repeating = repeating_baselines(self.preprocessing)
        self._linear: tuple[Split, BaselineModel] | None = None
        """The linear baseline, with the training rows that it was fitted to."""
        self._folds = 1 if recipe.data.folds == "off" else recipe.data.folds
        inputs = self.preprocessing.inputs
        if recipe.model.hidden == () and recipe.model.kind in ("auto", "forecaster") and len(inputs) > 1:
            others = listing(inputs[len(self.preprocessing.target) :]) or "the other targets"
            self.notes.append(
                f"With no hidden layers, each target is forecast from its own past alone, and not from {others}. "
                "To use all the inputs, set model.hidden to sizes such as [64, 64], and check that on test rows."
            )

    def _mean_squares(self, errors: Tensor) -> Tensor:
        """Pool each target's steps ahead."""
        return errors.square().reshape(-1, len(self._scored_names)).mean(0)

    def prediction_table(self, predicted: Values) -> list[tuple[str, Values]]:
        """Give a column for each target, with a row for each window and step ahead."""
        names = self.preprocessing.target
        return prediction_columns(names, predicted.reshape(-1, len(names)))

    @property
    def exported_shape(self) -> tuple[int, ...]:
        return self.windows.horizon, len(self.preprocessing.target)

    def describe_output(self) -> str:
        names = listing(map(repr, self.preprocessing.target), most=40)
        rows = f"the {self.windows.horizon:,} rows" if self.windows.horizon > 1 else "the row"
        return f"(batch, horizon, targets): {names} in {rows} after the window"

    def answers(self, *columns: Values) -> Answers:
        """Return the answers, from the columns of a tally or, for a few windows, from their `answer_columns`."""
        actual, predicted, *tallied = columns
        errors = ForecastErrors.of((*self._repeating, LINEAR), *tallied) if tallied else None
        fit = ForecastFit(self.target_names, actual, predicted, columns=self.preprocessing.target, tallied=errors)
        return Answers(fit=fit)

    def baselines(self, train: Split, on_progress: ProgressCallback) -> dict[str, BaselineModel]:
        if self._linear is None or self._linear[0] is not train:
            self._linear = train, fit_linear(train, on_progress)
        return {**self._repeating, LINEAR: self._linear[1]}

    def tally(
        self, data: PreparedData, split: SplitName, on_progress: ProgressCallback, *, keeps_answers: bool
    ) -> Tally | None:
        """Return a forecast's tally. New data comes without the training rows, so it has no linear baseline."""
        if self.output_kind == "raw":
            return None
        is_new = isinstance(data, RowsToScore)
        baselines = self._repeating if is_new else self.baselines(data.splits["train"], on_progress)
        room = MOST_HELD_VALUES // (self._folds if split == "test" else 1)  # the folds' answers are pooled
        return ForecastTally(data, split, baselines, room if keeps_answers else 0)

    def target_totals(self, result: StepResult) -> Sequence[Tensor]:
        return ()

    def unbeaten_baseline(self, split: SplitName, scores: Mapping[str, Any], totals: Totals) -> str:
        """Return "", since the training mean is no rival to a forecast. Its `tally` gives the verdict."""
        return ""
