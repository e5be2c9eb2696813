"""Guessing the task from the target. The hard case is whole numbers, which may be classes or measurements."""

import re

import numpy as np

from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.data.names import words_of
from trainreel.engine.data.prepare.targets import FEW_LABELS, MAX_CLASSES, TargetStats

CLASSIFICATION, REGRESSION, MULTILABEL = "classification", "regression", "multilabel"
_REMEDIES = {CLASSIFICATION: "Treat them as classes", REGRESSION: "Treat them as measurements"}
_CLASS_WORDS = {"label", "labels", "class", "classes", "category", "species", "digit", "id"}
_SAMPLE_CHUNKS, _CHUNK_ROWS, _SAMPLE_COLUMNS = 64, 128, 64


def guess_task(stats: TargetStats, train: ConcatArrays) -> tuple[str, Finding | None]:
    """Return the likely task, with the record of the guess if the other task is possible too."""
    if stats.textual:
        return CLASSIFICATION, _like_tags(stats)
    if stats.columns > 1:
        return _from_columns(stats)
    [target] = train.arrays(train.target)
    is_declared = target.column is not None and target.column.is_declared
    if not stats.whole_numbers or not stats.labels or (is_declared and len(stats.labels) > 2):
        return REGRESSION, None
    if len(stats.labels) <= 2:
        return CLASSIFICATION, None
    task, reason, is_sure = _from_whole_numbers(stats, train)
    count = f"{len(stats.labels):,}" if len(stats.labels) <= MAX_CLASSES else f"over {MAX_CLASSES:,}"
    return task, _finding(task, f"the {count} whole numbers in {stats.name}", reason, is_sure=is_sure)


def guess_multilabel(stats: TargetStats) -> tuple[str, Finding]:
    """Return the task for a target of zeros and ones that is not one-hot, with the record of that guess."""
    reason = "they hold only yes or no, and a row may have several"
    return MULTILABEL, _finding(MULTILABEL, f"the {stats.columns:,} columns of {stats.name}", reason, is_sure=False)


def _like_tags(stats: TargetStats) -> Finding | None:
    """Point out classes that are other classes joined, as "a;b" is."""
    for label in stats.labels:
        parts = [part.strip() for part in re.split("[;|]", label)]
        if len(parts) > 1 and any(part in stats.labels for part in parts):
            text = f"Each different text in {stats.name} is a class of its own, even {label[:40]!r}."
            remedy = Remedy(label="Read them as tags", changes={"data.task": MULTILABEL})
            return Finding(kind="task", text=text, setting="data.task", remedies=(remedy,))
    return None


def _from_columns(stats: TargetStats) -> tuple[str, Finding | None]:
    if not stats.one_hot:
        return REGRESSION, None
    if not stats.empty_rows:
        return CLASSIFICATION, None
    task = CLASSIFICATION if stats.empty_rows < stats.rows / 2 else REGRESSION
    reason = f"{stats.empty_rows:,} of its {stats.rows:,} rows are all zeros, and the others are one-hot"
    return task, _finding(task, f"the {stats.columns:,} columns of {stats.name}", reason, is_sure=False)


def _from_whole_numbers(stats: TargetStats, train: ConcatArrays) -> tuple[str, str, bool]:
    """Return the task, the reason, and whether that is beyond doubt."""
    rows = np.array([stats.labels[label] for label in sorted(stats.labels, key=float)])
    is_flat = sum(size > 1 for size in train.sample_shape) <= 1
    is_named = bool(_CLASS_WORDS & set(words_of(stats.name)))
    expects_classes = is_named or not is_flat
    if len(rows) > MAX_CLASSES:
        return REGRESSION, f"there can be at most {MAX_CLASSES:,} classes", not (is_named or stats.is_numbered)
    if not stats.could_be_classes:
        return REGRESSION, "they are too many or too scattered for classes", len(rows) > 5 * FEW_LABELS and not is_named
    if len(rows) <= FEW_LABELS:
        is_even = len(rows) <= 3 or rows.max() <= 3 * rows.min()
        return CLASSIFICATION, "they are few, and recur", stats.is_numbered and (expects_classes or is_even)
    if rows.max() <= 1.25 * rows.min() + 1:
        return CLASSIFICATION, "each is about as common as the others", expects_classes
    if is_flat and _follows_an_input(train):
        return REGRESSION, "they rise or fall with an input", False
    if not expects_classes and np.corrcoef(np.log(rows[:-1]), np.log(rows[1:]))[0, 1] > 0.7:
        return REGRESSION, "neighbouring values are about equally common", False
    return CLASSIFICATION, "they count up with hardly a gap, and their order seems to mean nothing", expects_classes


def _follows_an_input(train: ConcatArrays) -> bool:
    """Return whether, for some input, a straight line explains most of how its mean differs between the labels.

    Class numbers are arbitrary, so among k classes a line explains only about a k-th of that.
    """
    chunks = train.chunks(_CHUNK_ROWS, _CHUNK_ROWS)
    chunks = chunks[:: -(-len(chunks) // _SAMPLE_CHUNKS)]
    stride = -(-train.width // _SAMPLE_COLUMNS)
    inputs = np.concatenate([piece.reshape(len(piece), -1)[:, ::stride] for piece in train.read_inputs(chunks)])
    target = np.concatenate(list(train.read_target(chunks)))[:, 0].astype(np.float64)
    for column in inputs.T.astype(np.float64):
        known = np.isfinite(column) & np.isfinite(target)
        labels, where, rows = np.unique(target[known], return_inverse=True, return_counts=True)
        if len(labels) <= FEW_LABELS / 2:
            continue
        x, y = column[known] - column[known].mean(), target[known] - target[known].mean()
        between_labels = np.sum(np.bincount(where, x) ** 2 / rows)
        if (x @ y) ** 2 / (y @ y) > between_labels / 2:
            return True
    return False


def _finding(task: str, evidence: str, reason: str, *, is_sure: bool) -> Finding:
    other = CLASSIFICATION if task == REGRESSION else REGRESSION
    return Finding(
        kind="task",
        text=f"Guessed {task} from {evidence}.",
        reason=reason,
        alternatives=(other,),
        setting="data.task",
        remedies=(Remedy(label=_REMEDIES[other], changes={"data.task": other}),),
        is_warning=not is_sure,
    )
