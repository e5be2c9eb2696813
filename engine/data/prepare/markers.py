"""Refusing a `data.missing` that cannot be what the user meant."""

import numpy as np

from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.missing import unmasked
from trainreel.engine.data.names import find_column, split_and_words
from trainreel.engine.data.prepare.column_kinds import is_whole
from trainreel.engine.data.prepare.targets import FEW_LABELS
from trainreel.engine.data.reading import Reading
from trainreel.engine.errors import InputError
from trainreel.engine.settings.sections import EVERY_COLUMN
from trainreel.engine.settings.values import spell


def check_markers(train: ConcatArrays, settings: Reading) -> None:
    """Refuse markers for a column that is not there, and a marker for all columns that is one of the classes."""
    shard = train.shards[0]
    by_column = settings.missing if isinstance(settings.missing, dict) else {EVERY_COLUMN: settings.missing or ()}
    known = {split_and_words(name)[1] for name in shard.arrays}
    for name in by_column.keys() - {EVERY_COLUMN}:
        if split_and_words(name)[1] not in known:
            find_column(name, shard.arrays, f"data.missing names {name}, but {shard.origin}")
    numbers = [marker for marker in by_column.get(EVERY_COLUMN, ()) if isinstance(marker, float)]
    if not numbers or train.target_width > 1 or not shard.arrays[train.target[0]].is_numeric:
        return
    labels = _few_labels(train)
    others = [label for label in labels if label not in numbers]
    for marker in numbers if len(labels) > 1 and settings.task in ("auto", "classification") else ():
        # A code such as -1 or 99 lies apart from the classes, and is meant to go.
        if marker in labels and (len(others) < 2 or (marker >= 0 and min(others) - 1 <= marker <= max(others) + 1)):
            example = spell({train.inputs[-1]: [marker]})
            raise InputError(
                f"data.missing has {marker:g}, which is also a class of {train.target[0]}, and would remove it. "
                f"Give it by column, as in {example}."
            )


def _few_labels(train: ConcatArrays) -> list[float]:
    """Return the target's values as the files have them, if they are a few whole numbers, and otherwise none."""
    labels = np.zeros(0)
    for shard in train.shards:
        for values in unmasked(shard.arrays[train.target[0]]).pieces():
            labels = np.union1d(labels, values[~np.isnan(values)])
            if len(labels) > FEW_LABELS:
                return []
    return labels.tolist() if is_whole(labels) else []
