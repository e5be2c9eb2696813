"""The number types of a model that stands alone, and the rows on which float32 would serve it worst."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from torch import nn

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.prepare.check_rows import own_samples
from trainreel.engine.data.reading import Reading
from trainreel.engine.errors import InputError
from trainreel.engine.export.answering import predict_rows
from trainreel.engine.tasks.base import Task

_HARDEST_ROWS = 32
_ROWS_AT_ONCE = 256
_VALUES_AT_ONCE = 2**18
_MOST_CHUNKS = 64
_HARMLESS_OFFSET = 100
"""The largest offset of an input, in units of its spread, at which float32 keeps five digits of what varies."""


class NumberTypes(NamedTuple):
    """NumPy's names for the types of an export's numeric input and of its output."""

    input: str
    output: str

    def note(self) -> str:
        """Say which of them is float64, or return "" if neither is."""
        verbs = [verb for verb, name in zip(("takes", "gives"), self, strict=True) if name == "float64"]
        if not verbs:
            return ""
        return f"The file {' and '.join(verbs)} float64, since float32 has too few digits for these values."


def working_type(preprocessing: Preprocessing) -> str:
    """Return the type in which the app scales the inputs."""
    return str(np.result_type(preprocessing.stored_type, np.float32))


def types_to_try(task: Task, *, is_wide: bool) -> list[NumberTypes]:
    """Return the types that an export could have, narrowest first. A model that `is_wide` computes in float64."""
    usual, preprocessing = task.raw_input[1], task.preprocessing
    if is_wide:
        return [NumberTypes(usual if preprocessing.takes_integers else "float64", "float64")]
    may_widen = not preprocessing.takes_integers and working_type(preprocessing) == "float64"
    inputs = [usual, "float64"] if may_widen else [usual]
    outputs = ["float32"] if task.output_kind == "raw" else ["float32", "float64"]
    return [NumberTypes(given, output) for given in inputs for output in outputs]


def errors_by_row(task: Task, got: Values, expected: Values) -> Values:
    """Return each row's largest difference between two sets of answers, on the task's scale."""
    if got.shape != expected.shape:
        return np.full(len(expected), np.inf)
    with np.errstate(invalid="ignore"):
        errors = np.abs(got - expected) / task.error_scale(expected)
    errors = np.where(np.isfinite(got) & np.isfinite(expected), errors, 0)
    errors[np.isfinite(got) != np.isfinite(expected)] = np.inf
    largest: Values = errors.reshape(len(errors), -1).max(axis=1)
    return largest


def with_hardest_rows(rows: Values, model: nn.Module, task: Task, reading: Reading) -> Values:
    """Add to the rows of a check those, from all over the data, whose answers change most when rounded to float32.

    The first rows alone may hide that: in sorted data they are all far from the border between two classes.
    """
    preprocessing, scaling = task.preprocessing, task.preprocessing.input_scaling
    is_at_risk = (np.abs(scaling.offset) > _HARMLESS_OFFSET * np.array(scaling.scale)).any()
    if not is_at_risk or working_type(preprocessing) == "float32" or reading.path is None:
        return rows
    hardest, errors = rows[:0], np.zeros(0)
    with suppress(InputError):  # the data may be gone
        data = own_samples(preprocessing, reading)
        chunks = data.chunks(_ROWS_AT_ONCE, min(_ROWS_AT_ONCE, _VALUES_AT_ONCE // data.width))
        for stored in data.read_inputs(chunks[:: math.ceil(len(chunks) / _MOST_CHUNKS)]):
            rounded = predict_rows(model, task, stored.astype(np.float32).astype(np.float64))
            errors = np.append(errors, errors_by_row(task, rounded, predict_rows(model, task, stored)))
            kept = np.argsort(errors)[-_HARDEST_ROWS:]
            hardest, errors = np.concatenate([hardest, stored.reshape(-1, *rows.shape[1:])])[kept], errors[kept]
    return np.concatenate([rows, hardest])
