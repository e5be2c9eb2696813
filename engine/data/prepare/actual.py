"""Stored targets as a person reads them, to stand beside a model's answers."""

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.names import LEFT_OUT, class_codes, label_name


def actual_answers(target: Values, preprocessing: Preprocessing) -> Values:
    """Return a target that is shaped (rows, columns) as one column of classes' names, or else as its numbers."""
    if preprocessing.classes is None:
        return target.astype(np.float64) if target.dtype != np.float32 else target
    if target.shape[1] > 1:
        codes = class_codes(target, {})
        return np.where(codes == LEFT_OUT, "", np.array(preprocessing.classes, object)[codes])[:, None]
    labels = target[:, 0].tolist()
    names = {label: label_name(label) for label in set(labels)}
    return np.array([names[label] for label in labels], object)[:, None]
