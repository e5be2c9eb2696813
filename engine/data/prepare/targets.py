"""Statistics of the target, and the one list of classes that all splits share."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.names import label_name
from trainreel.engine.data.source import NUMERIC
from trainreel.engine.errors import InputError

MAX_CLASSES = 30_000
FEW_LABELS = 20
VOID = 255
"""What 8-bit masks commonly put where a pixel has no class."""


@dataclass(kw_only=True)
class TargetStats:
    """Statistics of the target over all splits, from which the task is guessed and the classes are listed."""

    name: str
    columns: int = 1
    rows: int = 0
    labels: Counter[str] = field(default_factory=Counter)
    """The rows of each label. Counting stops once there are more labels than `MAX_CLASSES`."""
    textual: bool = False
    whole_numbers: bool = True
    integer_type: bool = True
    one_hot: bool = True
    """Whether no row has anything but zeros and a single 1."""
    empty_rows: int = 0
    """The rows that are all zeros."""
    binary: bool = True
    """Whether there is nothing but zeros and ones."""
    lowest: float = 0
    highest: float = 0
    """The range of the values, widened to 0. `VOID` is left out of it."""
    has_void: bool = False

    def count(self, pieces: Iterable[Values]) -> None:
        """Add pieces of the target, each shaped (rows, columns), to the statistics."""
        for values in pieces:
            self.columns = values.shape[1]
            self.rows += len(values)
            self.integer_type &= values.dtype.kind in "biu"
            if values.dtype.kind in NUMERIC:
                known = values[~np.isnan(values).any(axis=1)]
                self.whole_numbers &= self.integer_type or bool((known == np.floor(known)).all())
                self.binary &= bool(((known == 0) | (known == 1)).all())
                self.one_hot &= self.binary and bool((known.sum(axis=1) <= 1).all())
                if self.columns > 1 and self.whole_numbers:
                    self._widen_range(known)
                self.empty_rows += int(np.count_nonzero(~known.any(axis=1)))
            else:
                self.textual, self.one_hot, self.binary = True, False, False
            if self.columns == 1 and len(self.labels) <= MAX_CLASSES:
                most = None if self.whole_numbers or self.textual else MAX_CLASSES + 2  # naming fractions is slow
                for value, rows in islice(_value_counts(values), most):
                    self.labels[label_name(value)] += rows
                del self.labels[""]

    def _widen_range(self, values: Values) -> None:
        is_void = values == VOID
        self.has_void |= bool(is_void.any())
        self.lowest = min(self.lowest, float(values.min(initial=0)))
        self.highest = max(self.highest, float(values.max(initial=0, where=~is_void)))

    @property
    def is_multi_hot(self) -> bool:
        """Whether rows are zeros and ones, and some have several ones."""
        return self.binary and not self.one_hot

    @property
    def classes_by_position(self) -> int:
        """The number of classes, if each value of a row could be a class number, and else 0.

        Negative numbers are no class. Nor is `VOID`, unless the numbers run up to it or it is all there is besides 0.
        """
        if self.textual or not self.whole_numbers:
            return 0
        is_void_a_class = self.has_void and not 0 < self.highest < VOID - 1
        return int(max(self.highest, VOID if is_void_a_class else 1)) + 1

    @property
    def is_numbered(self) -> bool:
        """Whether the labels, which must be numbers, count up from 0 or 1 with hardly a gap."""
        numbers = sorted(map(float, self.labels))
        return numbers[0] in (0, 1) and len(numbers) >= 0.9 * (numbers[-1] - numbers[0] + 1)

    @property
    def could_be_classes(self) -> bool:
        """Whether whole numbers recur as classes do, and are few or numbered."""
        count = len(self.labels)
        return self.rows >= 1.5 * count if count <= FEW_LABELS else self.rows >= 5 * count and self.is_numbered

    def classes(self, *, as_numbered: bool) -> tuple[str, ...]:
        """Return the classes in output order. With `as_numbered`, label n is output n, even if there are gaps."""
        if self.columns > 1 and self.one_hot:
            return tuple(map(str, range(self.columns)))
        numbers = [int(label) for label in self.labels if label.isdecimal()] if as_numbered else []
        if len(self.labels) > MAX_CLASSES or max(numbers, default=0) >= MAX_CLASSES:
            measured = "" if self.textual else ", or set data.task to regression if they are measurements"
            raise InputError(
                f"{self.name} has over {MAX_CLASSES:,} classes, which is the limit. "
                f"Merge the rare ones, or choose another data.target{measured}."
            )
        problem = ""
        if self.columns > 1:
            problem = f"has {self.columns:,} columns that are not one-hot"
        elif as_numbered and len(numbers) < len(self.labels):
            problem = "is not made of class numbers from 0"
        elif len(self.labels) < 2:
            problem = f"has only {len(self.labels)} different value{'' if self.labels else 's'}"
        if problem:
            raise InputError(
                f"{self.name} {problem}, so it cannot be classified. "
                "Choose another data.target, or set data.task to regression."
            )
        return tuple(map(str, range(max(numbers) + 1))) if as_numbered else _in_natural_order(sorted(self.labels))


def _value_counts(values: Values) -> Iterable[tuple[object, int]]:
    if values.dtype.kind not in NUMERIC:  # sorting texts is slow
        return Counter(values.ravel().tolist()).items()
    distinct, rows = np.unique(values, return_counts=True)
    return zip(distinct.tolist(), rows.tolist(), strict=True)


def _in_natural_order(labels: Sequence[str]) -> tuple[str, ...]:
    try:
        return tuple(sorted(labels, key=float))
    except ValueError:
        return tuple(labels)
