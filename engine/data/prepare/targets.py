"""What the target is: the task that it suggests, and one class mapping, by name, for all splits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.names import label_name
from trainreel.engine.data.source import NUMERIC
from trainreel.engine.errors import InputError

MAX_CLASSES = 30_000
_FEW = 20


@dataclass(kw_only=True)
class TargetStats:
    """Statistics of the target over all splits, from which the task is guessed and the classes are listed."""

    name: str
    columns: int = 1
    rows: int = 0
    labels: set[str] = field(default_factory=set)
    textual: bool = False
    whole_numbers: bool = True
    integer_type: bool = True
    one_hot: bool = True

    def count(self, pieces: Iterable[Values]) -> None:
        for values in pieces:
            self.columns = values.shape[1]
            self.rows += len(values)
            self.integer_type &= values.dtype.kind in "biu"
            if values.dtype.kind in NUMERIC:
                known = values[~np.isnan(values).any(axis=1)]
                self.whole_numbers &= self.integer_type or bool((known == np.floor(known)).all())
                self.one_hot &= bool(((known == 0) | (known == 1)).all() and (known.sum(axis=1) == 1).all())
            else:
                self.textual, self.one_hot = True, False
            if self.columns == 1 and len(self.labels) <= MAX_CLASSES:
                self.labels.update(filter(None, map(label_name, np.unique(values).tolist())))

    def guess_task(self) -> tuple[str, str]:
        """Return the likely task, and a warning if the other one is plausible too."""
        if self.textual or (self.columns > 1 and self.one_hot):
            return "classification", ""
        if self.columns > 1 or not self.whole_numbers or not self.labels:
            return "regression", ""
        count = len(self.labels)
        numbers = sorted(map(float, self.labels))
        numbered = numbers[0] in (0, 1) and count >= 0.9 * (numbers[-1] - numbers[0] + 1)
        repeated = self.rows >= (1.5 if count <= _FEW else 5) * count
        task = "classification" if repeated and (count <= _FEW or numbered) else "regression"
        if count <= 2:
            return "classification", ""
        if (task == "classification" and numbered) or (task == "regression" and count > 5 * _FEW):
            return task, ""
        return task, f"Guessed {task} from the {count:,} whole numbers in {self.name}. If not, set data.task."

    def classes(self, *, as_numbered: bool) -> tuple[str, ...]:
        """Return the classes in output order. With `as_numbered`, label n is output n, even if there are gaps."""
        if self.columns > 1 and self.one_hot:
            return tuple(map(str, range(self.columns)))
        problem = ""
        if self.columns > 1:
            problem = f"has {self.columns:,} columns that are not one-hot"
        elif len(self.labels) > MAX_CLASSES:
            problem = f"has over {MAX_CLASSES:,} different values"
        elif as_numbered and not all(label.isdecimal() and int(label) < MAX_CLASSES for label in self.labels):
            problem = f"is not made of class numbers from 0 to {MAX_CLASSES - 1:,}"
        elif len(self.labels) < 2:
            problem = f"has only {len(self.labels)} different value{'' if self.labels else 's'}"
        if problem:
            raise InputError(
                f"{self.name} {problem}, so it cannot be classified. "
                "Choose another data.target, or set data.task to regression."
            )
        if as_numbered:
            return tuple(map(str, range(max(map(int, self.labels)) + 1)))
        return _in_natural_order(sorted(self.labels))


def _in_natural_order(labels: Sequence[str]) -> tuple[str, ...]:
    try:
        return tuple(sorted(labels, key=float))
    except ValueError:
        return tuple(labels)
