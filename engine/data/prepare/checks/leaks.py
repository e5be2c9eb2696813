"""Inputs that alone give the target: a category or a number that tells the class, or a numeric target's copy."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.data.prepare.checks.survey import Channel
from trainreel.engine.data.seeding import seeded
from trainreel.engine.errors import listing

_FEWEST_ROWS = 30
_FEWEST_IN_MINORITY = 10
_ROWS_PER_VALUE = 4  # with fewer, a table from value to target fits anything
_TABLE_ERRORS, _THRESHOLD_ERRORS = 0.025, 0.01  # as shares of the errors of always giving the commonest class
_UNEXPLAINED = 1e-4  # the share of a numeric target's variance that rounding may leave
_MOST_TARGETS = 8  # a wider target may well be the inputs themselves, as for an autoencoder


def leak_findings(
    inputs: Mapping[Channel, Values], targets: Mapping[str, Values], names: Sequence[str], *, has_classes: bool
) -> list[Finding]:
    """Warn of each input that gives a target.

    `inputs` and `targets` have the same sampled rows, with NaN for missing, and with categories and classes as
    numbers. `names` is all the inputs, as `data.inputs` names them.
    """
    if len(inputs) < 2 or len(targets) > _MOST_TARGETS:  # a lone input is meant to give the target
        return []
    findings = []
    for target, values in targets.items():
        # Shuffled, so that the order of the file cannot make equal inputs seem to sort the target.
        rows = seeded(0, "leak").permutation(np.flatnonzero(~np.isnan(values)))
        gives = (_class_test if has_classes else _number_test)(values[rows]) if len(rows) >= _FEWEST_ROWS else None
        if gives and (leaks := [channel for channel, column in inputs.items() if gives(column[rows])]):
            findings.append(_finding(leaks, target, names))
    return findings


def _finding(leaks: Sequence[Channel], target: str, names: Sequence[str]) -> Finding:
    titles = [channel.title for channel in leaks]
    subject, it = (f"{titles[0]} alone", "it") if len(leaks) == 1 else (f"Each of {listing(titles)} alone", "they")
    text = (
        f"{subject} gives the target {target}. Unless {it} will be known whenever you predict, "
        "that is a leak, and the scores are too good."
    )
    kept = [name for name in names if name not in titles]
    can_leave_out = kept and len(kept) + len(leaks) == len(names)  # an array's columns cannot be named
    remedy = Remedy(label=f"Leave {'it' if len(leaks) == 1 else 'them'} out", changes={"data.inputs": list(kept)})
    return Finding(kind="leak", text=text, remedies=(remedy,) if can_leave_out else (), flatters=True)


def _class_test(classes: Values) -> Callable[[Values], bool] | None:
    """Return the test of whether an input gives these classes, or None if chance could pass it."""
    _, codes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    minority = len(codes) - sizes.max()
    if minority < _FEWEST_IN_MINORITY or _ROWS_PER_VALUE * len(sizes) > len(codes):
        return None

    def gives(column: Values) -> bool:
        groups, ordered = _sorted_by(column, codes)
        # Thresholds change class once between two classes, and twice for each row that they get wrong.
        changes = np.count_nonzero(ordered[1:] != ordered[:-1])
        if (changes - len(sizes) + 1) / 2 <= _THRESHOLD_ERRORS * minority:
            return True
        if _ROWS_PER_VALUE * (groups[-1] + 1) > len(codes):
            return False
        pairs, counts = np.unique(groups * len(sizes) + ordered, return_counts=True)
        right = np.maximum.reduceat(counts, np.searchsorted(pairs // len(sizes), np.arange(groups[-1] + 1)))
        # A value that occurs once proves nothing, so it is not counted either way.
        is_tested = np.bincount(groups) > 1
        tested = np.bincount(ordered[is_tested[groups]])
        trivial_errors = tested.sum() - tested.max()
        errors = tested.sum() - right[is_tested].sum()
        return bool(
            trivial_errors >= max(minority / 2, _FEWEST_IN_MINORITY) and errors <= _TABLE_ERRORS * trivial_errors
        )

    return gives


def _number_test(target: Values) -> Callable[[Values], bool] | None:
    """Return the test of whether an input gives this target, or None if chance could pass it."""
    if len(target) - np.unique(target, return_counts=True)[1].max() < _FEWEST_IN_MINORITY:
        return None
    # Ranks, so that one huge value or code that both columns share does not make them seem alike.
    ranks = _ranks(target)
    variance = ranks.var()

    def gives(column: Values) -> bool:
        is_known = ~np.isnan(column)
        if np.count_nonzero(is_known) < max(len(column) / 2, _FEWEST_ROWS):
            return False
        groups, ordered = _sorted_by(column[is_known], ranks[is_known])
        if np.mean(np.diff(ordered) ** 2) > variance:  # nearly every input ends here: its neighbours are not alike
            return False
        sizes = np.bincount(groups)
        if _ROWS_PER_VALUE * (len(sizes) - 1) <= len(groups) - sizes.max():
            means = np.bincount(groups, ordered) / sizes
            if np.var(ordered - means[groups]) < _UNEXPLAINED * ordered.var():
                return True
        # Each pair counts once, or two columns that are mostly zero together would seem alike.
        x, y = np.unique(np.stack([column[is_known], target[is_known]]), axis=1)
        if len(x) < _FEWEST_ROWS:
            return False
        by_rank = _unexplained(_ranks(x), _ranks(y))
        return by_rank < _UNEXPLAINED or (by_rank < 0.01 and _unexplained(x, y) < _UNEXPLAINED)

    return gives


def _sorted_by(column: Values, target: Values) -> tuple[Values, Values]:
    """Sort the rows by a column. Return the number of each one's value, with the missing as one, and its target."""
    column = np.where(np.isnan(column), np.inf, column)
    order = np.argsort(column)
    ascending = column[order]
    return np.concatenate([[0], np.cumsum(ascending[1:] != ascending[:-1])]), target[order]


def _ranks(values: Values) -> Values:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Values = (np.cumsum(counts) - counts / 2)[places]
    return ranks


def _unexplained(x: Values, y: Values) -> float:
    """Return the share of y's variance that a straight line in x leaves."""
    x, y = x - x.mean(), y - y.mean()
    spread = float(x @ x) * float(y @ y)
    return 1 - float(x @ y) ** 2 / spread if spread else 1.0
