"""Checks for data whose scores would mislead. Each warning comes with the settings that deal with it."""

from collections.abc import Mapping, Sequence

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.seeding import seeded
from trainreel.engine.errors import listing

_MISSING_VALUE_CODES = (-99999.0, -9999.0, -999.0, -999.9, -99.0, 999.0, 9999.0, 99999.0)
_SKEWED_RATIO = 5


def row_hashes(values: Values) -> Values:
    """Hash each row to 64 bits, by multiplying its 32-bit words with fixed random numbers."""
    content = np.ascontiguousarray(values).reshape(len(values), -1).view(np.uint8)
    words = np.pad(content, [(0, 0), (0, -content.shape[1] % 4)]).view(np.uint32)
    hashes: Values = words @ (seeded(0, "hash").randint(0, 2**64, words.shape[1], np.uint64) | np.uint64(1))
    return hashes


class MissingCodes:
    """Finds values such as −999 that lie far from all the others in their column."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._seen = np.zeros((len(_MISSING_VALUE_CODES), len(names)), bool)
        self._low, self._high = np.full(len(names), np.inf), np.full(len(names), -np.inf)

    def add(self, values: Values) -> None:
        """Take in more rows, shaped (rows, columns)."""
        others = values.astype(np.float32)
        for seen, code in zip(self._seen, _MISSING_VALUE_CODES, strict=True):
            if (found := others == np.float32(code)).any():
                seen |= found.any(axis=0)
                others[found] = np.nan
        self._low = np.fmin(self._low, np.fmin.reduce(others))
        self._high = np.fmax(self._high, np.fmax.reduce(others))

    def findings(self, settings: Reading) -> list[Finding]:
        findings = []
        for seen, code in zip(self._seen, _MISSING_VALUE_CODES, strict=True):
            gap = np.maximum(self._low - code, code - self._high)
            far = seen & ((gap > 2 * (self._high - self._low)) | ((code < 0) & (self._low >= 0)))
            if names := list(dict.fromkeys(self._names[column] for column in np.flatnonzero(far).tolist())):
                text = f"{code:g} in {listing(names)} looks like a missing-value code."
                remedy = Remedy(
                    label="Treat as missing", changes={"data.missing": [*settings.missing_in(names[0]), code]}
                )
                findings.append(Finding(kind="missing code", text=text, remedies=(remedy,)))
        return findings


def repeat_findings(repeats: Mapping[SplitName, int]) -> list[Finding]:
    counts = listing(f"{count:,} {split}" for split, count in repeats.items() if count)
    if not counts:
        return []
    text = f"Rows that repeat a training row's inputs flatter the scores: {counts}."
    remedy = Remedy(label="Leave them out", changes={"data.repeats": "drop"})
    return [Finding(kind="repeats", text=text, remedies=(remedy,))]


def class_findings(classes: Sequence[str], counts: Mapping[SplitName, Values]) -> list[Finding]:
    """Warn of classes that training lacks, and of skew. `counts` has each split's rows of each class."""
    findings = []
    train = counts["train"]
    elsewhere = counts["validation"] + counts["test"]
    if unseen := [name for number, name in enumerate(classes) if elsewhere[number] and not train[number]]:
        text = f"No training row has the label {listing(unseen, 'or')}, so it cannot be learnt."
        remedy = Remedy(label="Leave those rows out", changes={"data.unseen_labels": "drop"})
        findings.append(Finding(kind="unseen label", text=text, remedies=(remedy,)))
    if classes and train.max() >= max(_SKEWED_RATIO * train[train > 0].min(), train.sum() / _SKEWED_RATIO):
        commonest, share = classes[int(train.argmax())], train.max() / train.sum()
        text = f"The classes are skewed: always answering {commonest} scores {share:.1%}."
        changes = {"training.class_weights": "balanced", "stop.monitor": "balanced_accuracy"}
        remedy = Remedy(label="Balance the classes", changes=dict(changes))
        findings.append(Finding(kind="skew", text=text, remedies=(remedy,)))
    return findings
