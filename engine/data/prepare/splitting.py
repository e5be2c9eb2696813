"""Sharing the training data's rows among the splits: first the test share, then the fold, then validation."""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.names import LEFT_OUT
from trainreel.engine.data.prepare.folds import group_folds, row_folds
from trainreel.engine.data.prepare.splits import HELD_OUT, TESTED, UNUSED, assign_groups, assign_rows
from trainreel.engine.errors import InputError
from trainreel.engine.settings.sections import DataSettings


def sets_rows_aside(settings: DataSettings) -> bool:
    """Say whether the test split is cut from the training data, as a share or as a fold."""
    return settings.test_fraction > 0 or settings.folds != "off"


def refuse_unfit_shares(settings: DataSettings, given: Container[SplitName]) -> None:
    """Refuse shares and folds that contradict each other, or the splits that are `given` as data of their own."""
    if settings.folds == "off" and settings.fold != 1:
        raise InputError(f"data.fold is {settings.fold}, but there are no folds. Set data.folds.")
    if settings.folds != "off" and settings.fold > settings.folds:
        raise InputError(f"data.fold is {settings.fold}, but there are {settings.folds} folds. Choose one of those.")
    if settings.test_fraction and "test" in given:
        beside = settings.companions and settings.test_path is None
        way_out = " If they are a file beside the data, you can turn data.companions off instead." if beside else ""
        raise InputError(
            "The data has test rows of its own, and a run has only one test split. "
            f"Set data.test_fraction to 0.{way_out}"
        )
    if "validation" not in given and settings.test_fraction + settings.validation_fraction >= 1:
        raise InputError(
            "The test and validation shares leave no rows to train on. "
            "Lower data.test_fraction or data.validation_fraction."
        )


def refuse_unnamed_groups(settings: DataSettings) -> None:
    """Refuse a split by group if the settings do not say what the groups are."""
    if settings.split == "group" and settings.group is None:
        raise InputError("data.split is group, but nothing says what the groups are. Set data.group.")


@dataclass(frozen=True)
class Splitter:
    """Makes the split assignment of the training data.

    Each draw has its own random numbers, and no later one changes it. So the test share is the same rows whatever the
    folds and the validation share.
    """

    settings: DataSettings
    seed: int
    groups: Values | None = None
    """The number of each row's group, if rows are held out in whole groups."""

    def assign(self, codes: Values, *, validates: bool) -> Values:
        """Return the side of each row. Validation rows are drawn only if it `validates`.

        `codes` has each row's class number, or 0 if there are no classes, or `LEFT_OUT` if it has no target.
        """
        settings = self.settings
        # Both shares are of all the rows. In a fold, validation has the same part of what is left.
        fraction = settings.validation_fraction / (1 - settings.test_fraction) if validates else 0.0
        if not sets_rows_aside(settings):
            return self._draw(codes, fraction)
        left = codes.copy()
        is_tested = self._test_share(left)
        left[is_tested] = LEFT_OUT
        if settings.folds != "off":
            is_tested = self._take_fold(left, settings.folds)
        assignment = self._draw(left, fraction)
        assignment[is_tested] = TESTED
        return assignment

    def _draw(self, codes: Values, fraction: float, *draw: int) -> Values:
        if self.groups is not None:
            return assign_groups(codes, self.groups, fraction, self.seed, draw)
        return assign_rows(codes, fraction, self.settings.split, self.seed, draw)

    def _test_share(self, codes: Values) -> Values:
        """Return the mask of the test share."""
        assignment = self._draw(codes, self.settings.test_fraction, TESTED)
        is_tested: Values = assignment == HELD_OUT
        if self.settings.test_fraction and not is_tested.any() and (assignment != UNUSED).any():
            unit = "row" if self.groups is None else "group"
            raise InputError(f"Only one {unit} has a target, so none can be set aside. Set data.test_fraction to 0.")
        return is_tested

    def _take_fold(self, codes: Values, count: int) -> Values:
        """Return the mask of the run's fold, and mark in `codes` as left out all rows that it must not train on."""
        settings, is_usable = self.settings, codes != LEFT_OUT
        folds = np.zeros(len(codes), np.int16)
        if self.groups is None:
            folds[is_usable] = row_folds(codes[is_usable], count, settings.split, self.seed)
        else:
            folds[is_usable] = group_folds(codes[is_usable], self.groups[is_usable], count, self.seed)
        is_scored: Values = folds == settings.fold
        codes[folds >= settings.fold if settings.split == "ordered" else is_scored] = LEFT_OUT
        return is_scored
