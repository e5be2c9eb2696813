"""Holding out a share of the rows, singly or in whole groups: seeded, stratified, and in little memory."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.names import LEFT_OUT, label_name, match_column
from trainreel.engine.data.readers.folders.file_set import LABEL, subfolder_of
from trainreel.engine.data.seeding import seeded
from trainreel.engine.data.source import Shard
from trainreel.engine.errors import InputError, suggestion

UNUSED, KEPT, HELD_OUT, TESTED = 0, 1, 2, 3
"""The sides that a split assignment puts each row on, one byte a row. An unused row is in no split,
a kept one is in the split that its file or array is for, a held-out one has moved from training to validation,
and a tested one from training to test."""

_ROWS_AT_ONCE = 2**16
_TRIES = 50


def locate_split(assignments: dict[SplitName, Values], split: SplitName) -> tuple[SplitName, int]:
    """Return the split whose arrays hold this split's rows, and the side that those rows are assigned to."""
    if split == "test" and (split not in assignments or assignments["train"].max() == TESTED):
        return "train", TESTED  # a fold takes the place of a test file
    return (split, KEPT) if split in assignments else ("train", HELD_OUT)


def may_decide(assignment: Values) -> Values:
    """Return the mask of the training data's rows by which something may be fitted or chosen."""
    mask: Values = (assignment == KEPT) | (assignment == HELD_OUT)
    return mask


def count_codes(codes: Values, classes: int, assignment: Values | None = None, side: int = KEPT) -> Values:
    """Count the rows of each class, among those assigned to `side`, or else among all that have a target."""
    counts = np.zeros(classes, np.int64)
    for start in range(0, len(codes), _ROWS_AT_ONCE):
        piece = codes[start : start + _ROWS_AT_ONCE]
        wanted = piece != LEFT_OUT if assignment is None else assignment[start : start + _ROWS_AT_ONCE] == side
        counts += np.bincount(piece[wanted], minlength=classes)
    return counts


def assign_rows(codes: Values, fraction: float, method: str, seed: int, draw: Sequence[int] = ()) -> Values:
    """Return a split assignment that holds out `fraction`. `codes` has each row's class, or 0, or `LEFT_OUT`.

    Each `draw` has random numbers of its own.
    """
    assignment: Values = (codes != LEFT_OUT).view(np.uint8)
    remaining = count_codes(codes, int(codes.max(initial=0)) + 1)
    rows = int(remaining.sum())
    wanted = min(max(round(fraction * rows), 1), rows - 1) if fraction else 0
    if wanted <= 0:
        return assignment
    random = seeded(seed, "split", *draw)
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


def group_codes(concat: ConcatArrays, group: str) -> Values:
    """Return the number of each row's group. `group` is the setting `data.group`."""
    numbers: dict[str, int] = {}
    codes = []
    for shard in concat.shards:
        shard_codes = [numbers.setdefault(name, len(numbers)) for name in _group_names(shard, group)]
        codes.append(np.broadcast_to(shard_codes, concat.rows_in(shard)))
    refuse_one_group(len(numbers), group)
    return np.concatenate(codes)


def refuse_one_group(count: int, group: str | None) -> None:
    """Refuse a `data.group` that gives too few groups for any to be held out."""
    if count < 2:
        raise InputError(
            f"data.group is {group}, which puts all rows into one group. Choose one that tells them apart."
        )


def assign_groups(codes: Values, groups: Values, fraction: float, seed: int, draw: Sequence[int] = ()) -> Values:
    """Return a split assignment that holds out whole groups: of some seeded tries, the best stratified one."""
    assignment: Values = (codes != LEFT_OUT).view(np.uint8)
    usable = assignment.astype(bool)
    group_sizes, class_sizes = np.bincount(groups[usable]), np.bincount(codes[usable])
    if not fraction or np.count_nonzero(group_sizes) < 2:
        return assignment
    random = seeded(seed, "groups", *draw)
    tries: list[tuple[int, float, int, Values]] = []
    for _ in range(_TRIES):
        order = random.permutation(np.flatnonzero(group_sizes))
        taken = order[: 1 + int(np.abs(np.cumsum(group_sizes[order])[:-1] - fraction * group_sizes.sum()).argmin())]
        held_out = np.bincount(codes[usable & np.isin(groups, taken)], minlength=len(class_sizes))
        untrained_classes = int(np.count_nonzero((held_out == class_sizes) & (class_sizes > 0)))
        tries.append((untrained_classes, np.abs(held_out - fraction * class_sizes).sum(), len(tries), taken))
    assignment[usable & np.isin(groups, min(tries)[-1])] = HELD_OUT
    return assignment


def _group_names(shard: Shard, group: str) -> list[str]:
    """Return the name of each row's group, or a single name if the whole shard is one group."""
    if (column := match_column(group, shard.arrays)) is not None:
        if shard.arrays[column].width != 1:
            raise InputError(f"data.group is {column}, which has several values in a row. Choose one that has one.")
        return [label_name(value) for value in shard.arrays[column].head().ravel().tolist()]
    files = list(shard.files) or [shard.file_name]
    if group == "file":
        return list(shard.files) or [shard.origin]
    if group == "subfolder" and shard.files:
        return [
            subfolder_of(name, label) for name, label in zip(files, shard.arrays[LABEL].head().tolist(), strict=True)
        ]
    try:
        found = [re.search(group, PurePosixPath(name).name) for name in files]
    except re.error as error:
        raise InputError(f"data.group is {group}, which is neither a column nor a valid pattern: {error}.") from error
    if None in found:
        problem = f"no column of {shard.origin}, nor a pattern that matches {files[found.index(None)]}"
        raise InputError(f"data.group is {group}, which is {problem}. {suggestion(group, [*shard.arrays, 'file'])}")
    return [match[1 if match.groups() else 0] for match in found if match]
