"""Choosing the validation rows: seeded, stratified, and in little memory however many rows there are."""

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.labels import LEFT_OUT
from trainreel.engine.data.seeding import seeded

UNUSED, KEPT, HELD_OUT = 0, 1, 2
_PIECE = 2**16


def count_codes(codes: Values, kinds: int, assignment: Values | None = None, side: int = KEPT) -> Values:
    """How many rows have each code, among those with this mark."""
    counts = np.zeros(kinds, np.int64)
    for start in range(0, len(codes), _PIECE):
        piece = codes[start : start + _PIECE]
        wanted = piece != LEFT_OUT if assignment is None else assignment[start : start + _PIECE] == side
        counts += np.bincount(piece[wanted], minlength=kinds)
    return counts


def assign_rows(codes: Values, fraction: float, method: str, seed: int) -> Values:
    """A mark for each row. `codes` holds each row's class, or 0 for regression, or `LEFT_OUT`."""
    assignment: Values = (codes != LEFT_OUT).view(np.uint8)
    left = count_codes(codes, int(codes.max(initial=0)) + 1)
    rows = int(left.sum())
    wanted = min(max(round(fraction * rows), 1), rows - 1) if fraction else 0
    if wanted <= 0:
        return assignment
    random = seeded(seed, "split")
    stratified = method == "auto" and wanted <= rows - np.count_nonzero(left)
    left = left if stratified else np.array([rows])
    quota = _quotas(left, wanted, random)
    for start in reversed(range(0, len(codes), _PIECE)):
        usable = start + np.flatnonzero(assignment[start : start + _PIECE])
        order = usable[::-1] if method == "ordered" else random.permutation(usable)
        strata = codes[order] if stratified else np.zeros(len(order), np.int64)
        here = np.bincount(strata, minlength=len(left))
        taken = np.minimum(here, quota)
        if method != "ordered" and (present := here > 0).any():
            taken[present] = random.hypergeometric(quota[present], (left - quota)[present], here[present])
        rank = np.arange(len(order)) - np.repeat(np.cumsum(here) - here, here)
        assignment[order[np.argsort(strata, kind="stable")][rank < np.repeat(taken, here)]] = HELD_OUT
        quota, left = quota - taken, left - here
    return assignment


def _quotas(counts: Values, wanted: int, random: np.random.RandomState) -> Values:
    """Shares `wanted` out by largest remainder, leaving every class a row to train on."""
    ideal = counts * (wanted / counts.sum())
    quota: Values = np.floor(ideal).astype(np.int64)
    tie_break = random.uniform(0, 1e-9, len(counts))
    for _ in range(wanted - int(quota.sum())):
        quota[np.argmax(np.where(quota < counts - 1, ideal - quota + tie_break, -np.inf))] += 1
    return quota
