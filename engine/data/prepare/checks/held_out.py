"""Checks of how the rows are shared among the splits: repeated rows, and classes that a split lacks or is full of."""

from collections.abc import Mapping, Sequence

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SPLITS, SplitName, rare_among
from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.data.prepare.hashing import is_among, row_hashes
from trainreel.engine.data.prepare.prepared import Split
from trainreel.engine.data.prepare.splitting import sets_rows_aside
from trainreel.engine.data.timing import counted
from trainreel.engine.data.wording import split_title
from trainreel.engine.errors import InputError, listing
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.settings.sections import DataSettings

_NOTABLE_REPEATS = 0.02  # of the held-out rows
_SURELY_EXPECTED = 5  # the rows of a class that a split lacks by chance less than once in a hundred times


def repeat_findings(repeats: Mapping[SplitName, int], held_out: int, settings: DataSettings) -> list[Finding]:
    """Warn of the `repeats` in each split. `held_out` is the number of validation and test rows together."""
    counts = listing(_rows_in(split, count, settings) for split, count in repeats.items() if count)
    if not counts:
        return []
    text = f"Rows that repeat a training row's inputs flatter the scores: {counts}."
    remedy = Remedy(label="Leave them out", changes={"data.repeats": "drop"})
    are_many = sum(repeats.values()) > max(_NOTABLE_REPEATS * held_out, 2)
    return [Finding(kind="repeats", text=text, remedies=(remedy,), flatters=are_many)]


def _rows_in(split: SplitName, count: int, settings: DataSettings) -> str:
    """Return such as "3 test rows" or "1 row of fold 2"."""
    title = split_title(split, settings)
    return counted(count, f"{split} row") if title == split else f"{counted(count, 'row')} of {title}"


def trained_on_findings(new: Split, training: Split, on_progress: ProgressCallback) -> list[Finding]:
    """Warn of the rows of new data whose inputs are those of a training row."""
    repeats = is_among(_hashes(new, on_progress), np.sort(_hashes(training, on_progress)))
    if not len(rows := np.flatnonzero(new.is_member)[repeats]):
        return []
    how_many = f"{len(rows):,} of {len(repeats):,} ({new.concat.places(rows)})"
    text = f"Rows that repeat a training row's inputs flatter the scores: {how_many}."
    return [Finding(kind="repeats", text=text, flatters=True)]


def _hashes(split: Split, on_progress: ProgressCallback) -> Values:
    """Hash each row's inputs as float32, since two files may store the same values in different types."""
    chunks, hashes = split.chunks(at_most=split.concat.rows), []
    for chunk, values in zip(chunks, split.concat.read_inputs(chunks), strict=True):
        on_progress("Comparing with the training rows", chunk.rows.start / split.concat.rows)
        hashes.append(row_hashes(values[split.assignment[chunk.rows] == split.side].astype(np.float32)))
    return np.concatenate(hashes)


def share_findings(settings: DataSettings, classes: Sequence[str], counts: Mapping[SplitName, Values]) -> list[Finding]:
    """Say which fold a run is scored on, and warn of what a test share or the folds leave too little of."""
    findings = []
    if sets_rows_aside(settings) and settings.validation_fraction and not counts["validation"].any():
        text = "Too few rows or groups are left to hold out any for validation, so the last weights are scored."
        findings.append(Finding(kind="no validation", text=text))
    if settings.folds == "off":
        return findings
    if not counts["test"].any():
        raise InputError(
            f"Every row of fold {settings.fold} is dropped, as a repeat or for its unseen label. "
            "Lower data.folds, or set data.group so that similar rows stay together."
        )
    text = f"The test split is fold {settings.fold} of {settings.folds}. Any other test rows are not used."
    findings.append(Finding(kind="fold", text=text, is_warning=False))
    totals = sum(counts.values(), np.zeros_like(counts["train"]))
    rare = [name for name, rows in zip(classes, totals, strict=False) if 0 < rows < settings.folds]
    if rare and settings.split != "ordered" and totals.max() >= settings.folds:
        text = (
            f"Class {listing(rare)} has fewer rows than there are folds, so some folds have none of it, and their "
            "scores vary more. Go by the pooled scores for that class."
        )
        findings.append(Finding(kind="rare class", text=text, setting="data.folds"))
    return findings


def class_findings(
    classes: Sequence[str], counts: Mapping[SplitName, Values], settings: DataSettings, *, has_own_validation: bool
) -> list[Finding]:
    """Warn of classes that a split lacks, and of skew. `counts` has each split's rows of each class."""
    if not classes:
        return []
    findings = []
    train = counts["train"]
    can_stratify = settings.split in ("random", "ordered") and not has_own_validation
    stratify = (Remedy(label="Hold out a share of each class", changes={"data.split": "auto"}),) if can_stratify else ()
    for split in SPLITS[1:]:
        if lacking := [classes[number] for number in _lacking(counts[split], train)]:
            present = [classes[number] for number in np.flatnonzero(counts[split]).tolist()]
            fact = f"only the class {present[0]}" if len(present) == 1 else f"no row of class {listing(lacking, 'or')}"
            text = (
                f"The {split_title(split, settings)} split has {fact}, so its score says nothing of the other classes."
            )
            findings.append(
                Finding(kind="lacking class", text=text, remedies=stratify if split == "validation" else ())
            )
    elsewhere = counts["validation"] + counts["test"]
    if unseen := [name for number, name in enumerate(classes) if elsewhere[number] and not train[number]]:
        text = f"No training row has the label {listing(unseen, 'or')}, so it cannot be learnt."
        drop = Remedy(label="Leave those rows out", changes={"data.unseen_labels": "drop"})
        is_by_split = counts["validation"][train == 0].sum() == elsewhere[train == 0].sum()
        findings.append(Finding(kind="unseen label", text=text, remedies=(*stratify, drop) if is_by_split else (drop,)))
    if rare_among(train.tolist()):
        commonest, share = classes[int(train.argmax())], train.max() / train.sum()
        text = f"The classes are skewed: always answering {commonest} is right for {share:.1%} of the training rows."
        changes = {"training.class_weights": "balanced", "stop.monitor": "balanced_accuracy"}
        remedy = Remedy(label="Balance the classes", changes=dict(changes))
        findings.append(Finding(kind="skew", text=text, remedies=(remedy,)))
    return findings


def _lacking(split: Values, train: Values) -> list[int]:
    """Return the training classes that a split lacks, unless it is just too small to have every rare one."""
    rows, shares = int(split.sum()), train / train.sum()
    is_absent = (split == 0) & (train > 0)
    absent_by_chance = np.sum(shares * (1 - shares) ** rows)
    is_lopsided = np.count_nonzero(split) == 1 or shares[is_absent].sum() > absent_by_chance + 0.4
    if rows < 3 or not (is_lopsided or (rows * shares[is_absent] >= _SURELY_EXPECTED).any()):
        return []
    numbers: list[int] = np.flatnonzero(is_absent).tolist()
    return numbers
