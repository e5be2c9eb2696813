"""Cutting rows into folds for cross-validation: by class, in whole groups, or forward in time."""

import warnings

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.seeding import seeded
from trainreel.engine.errors import InputError

NEVER_SCORED = 0
"""The fold of the earliest rows of ordered data, which have none before them to train on. Folds count from 1."""


def row_folds(codes: Values, count: int, method: str, seed: int) -> Values:
    """Return each row's fold. `codes` has each row's class, or 0, and `method` is the setting `data.split`."""
    from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit  # it takes a second to import

    # Beside the rows that it is scored on, each fold needs one to train on, and in time order so does the first.
    most = len(codes) - 1 if method == "ordered" else len(codes)
    if count > most:
        raise _too_many(count, most, f"{len(codes):,} rows")
    class_sizes = np.bincount(codes)
    if method == "ordered":
        splitter = TimeSeriesSplit(count)
    elif method == "auto" and np.count_nonzero(class_sizes) > 1 and class_sizes.max() >= count:
        splitter = StratifiedKFold(count, shuffle=True, random_state=seeded(seed, "folds"))
    else:
        splitter = KFold(count, shuffle=True, random_state=seeded(seed, "folds"))
    folds = np.full(len(codes), NEVER_SCORED, np.int16)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of rare classes, which a finding names
        for fold, (_, scored) in enumerate(splitter.split(codes, codes), start=1):
            folds[scored] = fold
    return folds


def group_folds(codes: Values, groups: Values, count: int, seed: int) -> Values:
    """Return each row's fold, with every group whole: the largest first, each into the fold that lacks its classes.

    That is the idea of scikit-learn's `StratifiedGroupKFold`. Its own folds have changed between releases,
    which those of a stored run must not.
    """
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if count > len(sizes):
        raise _too_many(count, len(sizes), f"{len(sizes):,} groups")
    by_group = np.split(codes[np.argsort(groups, kind="stable")], np.cumsum(sizes)[:-1])
    shuffled = seeded(seed, "folds").permutation(len(sizes))
    class_sizes = np.bincount(codes)
    shares = np.zeros((count, len(class_sizes)))  # of each class's rows, in each fold
    rows = np.zeros(count, np.int64)
    folds = np.zeros(len(sizes), np.int16)
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")].tolist():
        classes, counts = np.unique(by_group[group], return_counts=True)
        added = counts / class_sizes[classes]
        crowding = (shares[:, classes] * added).sum(axis=1)
        fold = np.lexsort((rows, crowding.round(15)))[0]
        shares[fold, classes] += added
        rows[fold] += sizes[group]
        folds[group] = fold + 1
    return folds[groups]


def _too_many(count: int, most: int, available: str) -> InputError:
    way_out = f"Set data.folds to {most:,} or fewer." if most > 1 else "Cross-validation needs more."
    return InputError(f"There are {available} to cut into folds, too few for {count:,} folds. {way_out}")
