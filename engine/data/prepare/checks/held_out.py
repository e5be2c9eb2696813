"""Checks of how the rows are shared among the splits: repeated rows, and classes that a split lacks or is full of."""

from collections.abc import Mapping, Sequence

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SPLITS, SplitName
from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.errors import listing

_SKEWED_RATIO = 5
_SURELY_EXPECTED = 5  # the rows of a class that a split lacks by chance less than once in a hundred times


def repeat_findings(repeats: Mapping[SplitName, int]) -> list[Finding]:
    counts = listing(f"{count:,} {split}" for split, count in repeats.items() if count)
    if not counts:
        return []
    text = f"Rows that repeat a training row's inputs flatter the scores: {counts}."
    remedy = Remedy(label="Leave them out", changes={"data.repeats": "drop"})
    return [Finding(kind="repeats", text=text, remedies=(remedy,))]


def class_findings(classes: Sequence[str], counts: Mapping[SplitName, Values], *, can_stratify: bool) -> list[Finding]:
    """Warn of classes that a split lacks, and of skew. `counts` has each split's rows of each class.

    `can_stratify` says that the validation rows were held out with no regard to their classes, but need not be.
    """
    if not classes:
        return []
    findings = []
    train = counts["train"]
    stratify = (Remedy(label="Hold out a share of each class", changes={"data.split": "auto"}),) if can_stratify else ()
    for split in SPLITS[1:]:
        if lacking := [classes[number] for number in _lacking(counts[split], train)]:
            present = [classes[number] for number in np.flatnonzero(counts[split]).tolist()]
            fact = f"only the class {present[0]}" if len(present) == 1 else f"no row of class {listing(lacking, 'or')}"
            text = f"The {split} split has {fact}, so its score says nothing of the other classes."
            findings.append(
                Finding(kind="lacking class", text=text, remedies=stratify if split == "validation" else ())
            )
    elsewhere = counts["validation"] + counts["test"]
    if unseen := [name for number, name in enumerate(classes) if elsewhere[number] and not train[number]]:
        text = f"No training row has the label {listing(unseen, 'or')}, so it cannot be learnt."
        drop = Remedy(label="Leave those rows out", changes={"data.unseen_labels": "drop"})
        is_by_split = counts["validation"][train == 0].sum() == elsewhere[train == 0].sum()
        findings.append(Finding(kind="unseen label", text=text, remedies=(*stratify, drop) if is_by_split else (drop,)))
    if train.max() >= max(_SKEWED_RATIO * train[train > 0].min(), train.sum() / _SKEWED_RATIO):
        commonest, share = classes[int(train.argmax())], train.max() / train.sum()
        text = f"The classes are skewed: always answering {commonest} scores {share:.1%}."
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
