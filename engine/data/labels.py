"""Stored labels as class names and class numbers."""

import math
from collections.abc import Mapping

import numpy as np

from trainreel.engine.arrays import Values

LEFT_OUT = -1  # the class code of a row whose label is missing or unknown


def label_name(value: object) -> str:
    """Return the class name of a stored label, which is the same for 3, 3.0 and "3". A missing label gives ""."""
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace").strip()
    if isinstance(value, float):
        if math.isnan(value):
            return ""
        return str(int(value)) if value.is_integer() else repr(value)
    return str(int(value)) if isinstance(value, bool) else str(value).strip()


def class_codes(values: Values, index: Mapping[str, int]) -> Values:
    """Return each row's class number, or `LEFT_OUT`. `values` is labels shaped (rows, 1), or is one-hot."""
    if values.shape[1] > 1:
        return np.where(np.isnan(values).any(axis=1), LEFT_OUT, values.argmax(axis=1))
    distinct, where = np.unique(values[:, 0], return_inverse=True)
    codes: Values = np.array([index.get(label_name(value), LEFT_OUT) for value in distinct.tolist()], np.int64)
    return np.take(codes, where)
