"""What fixes do to one split: the samples that leave it, and the targets that others get."""

import hashlib
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

import numpy as np

from trainreel.engine.arrays import Values


def _no_numbers() -> Values:
    return np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Gaps:
    """The numbers that are missing from 0, 1, 2, …, such as those of excluded samples.

    It converts between the two ways of counting. If 1 is missing, the numbers 0, 2 and 3 are 0, 1 and 2 in the
    closed-up count.
    """

    missing: Values = field(default_factory=_no_numbers)
    """In ascending order."""

    def __len__(self) -> int:
        return len(self.missing)

    def closed(self, numbers: Values | int) -> Values:
        """Return each number's place in the closed-up count, which is how many of those below it are not missing."""
        closed: Values = numbers - self.missing.searchsorted(numbers)
        return closed

    def opened(self, closed: Values | int) -> Values:
        """Return the numbers that have these places in the closed-up count."""
        numbers: Values = closed + self._kept_before.searchsorted(closed, "right")
        return numbers

    def within(self, order: Values) -> "Gaps":
        """Return the places at which the missing numbers stand in `order`, a permutation of all the numbers."""
        return Gaps(np.flatnonzero(np.isin(order, self.missing))) if len(self) else self

    @cached_property
    def _kept_before(self) -> Values:
        return self.missing - np.arange(len(self.missing))


@dataclass(frozen=True, eq=False)
class SplitFixes:
    """The fixes of one split. Its samples go by their numbers in the split as the data has it, in ascending order."""

    excluded: Gaps = field(default_factory=Gaps)
    relabelled: Values = field(default_factory=_no_numbers)
    """Of those that are not excluded, the ones whose label differs from the data's."""
    targets: Values = field(default_factory=_no_numbers)
    """One for each of those, as the loss takes it."""
    _: KW_ONLY
    labels: Values = field(default_factory=_no_numbers)
    """The same as a person reads them: classes' names, or numbers in the target's units."""
    class_rows: tuple[int, ...] = ()
    """The rows of each class that the split then has, if they are counted."""

    def __bool__(self) -> bool:
        return bool(len(self.excluded) or len(self.relabelled))

    @cached_property
    def digest(self) -> str:
        """A hash that is equal for fixes which do the same. It is "" for none."""
        parts = [each.tolist() for each in (self.excluded.missing, self.relabelled, self.targets)]
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16] if self else ""

    def find(self, numbers: Values) -> tuple[Values, Values]:
        """Return the places of the relabelled ones among these samples, and their places in `relabelled`."""
        if not len(self.relabelled):
            return _no_numbers(), _no_numbers()
        nearest = self.relabelled.searchsorted(numbers).clip(max=len(self.relabelled) - 1)
        places = np.flatnonzero(self.relabelled[nearest] == numbers)
        return places, nearest[places]

    def relabel(self, target: Values, numbers: Values) -> None:
        """Write the new labels into the target of these samples."""
        places, found = self.find(numbers)
        target[places] = self.targets[found].reshape(-1, *target.shape[1:])


NO_FIXES = SplitFixes()
