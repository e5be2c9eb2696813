"""Choosing the validation rows: seeded, stratified, and in little memory however many rows there are."""

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.labels import LEFT_OUT
from trainreel.engine.data.seeding import seeded

UNUSED, KEPT, HELD_OUT = 0, 1, 2
"""The sides that a split assignment puts each row on, one byte a row. An unused row is in no split,
a kept one is in the split that its file or array is for, and a held-out one has moved from training to validation."""

_ROWS_AT_ONCE = 2**16


def count_codes(codes: Values, classes: int, assignment: Values | None = None, side: int = KEPT) -> Values:
    """Count the rows of each class, among those assigned to `side`, or else among all that have a target."""
    counts = np.zeros(classes, np.int64)
    for start in range(0, len(codes), _ROWS_AT_ONCE):
        piece = codes[start : start + _ROWS_AT_ONCE]
        wanted = piece != LEFT_OUT if assignment is None else assignment[start : start + _ROWS_AT_ONCE] == side
        counts += np.bincount(piece[wanted], minlength=classes)
    return counts


def assign_rows(codes: Values, fraction: float, method: str, seed: int) -> Values:
    """Return a split assignment that holds out `fraction`. `codes` has each row's class, or 0, or `LEFT_OUT`."""
    assignment: Values = (codes != LEFT_OUT).view(np.uint8)
    remaining = count_codes(codes, int(codes.max(initial=0)) + 1)
    rows = int(remaining.sum())
    wanted = min(max(round(fraction * rows), 1), rows - 1) if fraction else 0
    if wanted <= 0:
        return assignment
    random = seeded(seed, "split")
    stratified = method == "auto" and wanted <= rows - np.count_nonzero(remaining)
    remaining = remaining if stratified else np.array([rows])
    quota = _quotas(remaining, wanted, random)
    for start in reversed(range(0, len(codes), _ROWS_AT_ONCE)):
        usable = start + np.flatnonzero(assignment[start : start + _ROWS_AT_ONCE])
        order = usable[::-1] if method == "ordered" else random.permutation(usable)
        strata = codes[order] if stratified else np.zeros(len(order), np.int64)
        in_piece = np.bincount(strata, minlength=len(remaining))
        taken = np.minimum(in_piece, quota)
        # This piece's share of each quota is drawn as if all the remaining rows had been shuffled together.
        if method != "ordered" and (present := in_piece > 0).any():
            taken[present] = random.hypergeometric(quota[present], (remaining - quota)[present], in_piece[present])
        rank = np.arange(len(order)) - np.repeat(np.cumsum(in_piece) - in_piece, in_piece)
        assignment[order[np.argsort(strata, kind="stable")][rank < np.repeat(taken, in_piece)]] = HELD_OUT
        quota = quota - taken
        remaining = remaining - in_piece
    return assignment


def _quotas(counts: Values, wanted: int, random: np.random.RandomState) -> Values:
    """Share `wanted` out among the classes by largest remainder, leaving each a row to train on."""
    ideal = counts * (wanted / counts.sum())
    quota: Values = np.floor(ideal).astype(np.int64)
    tie_break = random.uniform(0, 1e-9, len(counts))
    for _ in range(wanted - int(quota.sum())):
        quota[np.argmax(np.where(quota < counts - 1, ideal - quota + tie_break, -np.inf))] += 1
    return quota
