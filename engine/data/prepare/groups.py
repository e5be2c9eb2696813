"""Rows that must stay on one side of the split, such as the cells of one slide."""

import re
from pathlib import PurePosixPath

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.labels import LEFT_OUT, label_name
from trainreel.engine.data.names import match_column
from trainreel.engine.data.prepare.splits import HELD_OUT
from trainreel.engine.data.readers.images import subfolder_of
from trainreel.engine.data.seeding import seeded
from trainreel.engine.data.source import Shard
from trainreel.engine.errors import InputError, suggestion

_TRIES = 50


def group_codes(concat: ConcatArrays, group: str) -> Values:
    """Return the number of each row's group. `group` is the setting `data.group`."""
    numbers: dict[str, int] = {}
    codes = []
    for shard in concat.shards:
        shard_codes = [numbers.setdefault(name, len(numbers)) for name in _group_names(shard, group)]
        codes.append(np.broadcast_to(shard_codes, shard.arrays[concat.inputs[0]].shape[:1]))
    if len(numbers) < 2:
        raise InputError(
            f"data.group is {group}, which puts all rows into one group. Choose one that tells them apart."
        )
    return np.concatenate(codes)


def assign_groups(codes: Values, groups: Values, fraction: float, seed: int) -> Values:
    """Return a split assignment that holds out whole groups: of some seeded tries, the best stratified one."""
    assignment: Values = (codes != LEFT_OUT).view(np.uint8)
    usable = assignment.astype(bool)
    group_sizes, class_sizes = np.bincount(groups[usable]), np.bincount(codes[usable])
    if not fraction or np.count_nonzero(group_sizes) < 2:
        return assignment
    random = seeded(seed, "groups")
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
    files = list(shard.files) or [shard.origin.partition(" (line ")[0]]
    if group == "file":
        return list(shard.files) or [shard.origin]
    if group == "subfolder" and shard.files:
        return [
            subfolder_of(name, label) for name, label in zip(files, shard.arrays["label"].head().tolist(), strict=True)
        ]
    try:
        found = [re.search(group, PurePosixPath(name).name) for name in files]
    except re.error as error:
        raise InputError(f"data.group is {group}, which is no column and no valid pattern: {error}.") from error
    if None in found:
        problem = f"no column of {shard.origin}, nor a pattern that matches {files[found.index(None)]}"
        raise InputError(f"data.group is {group}, which is {problem}. {suggestion(group, [*shard.arrays, 'file'])}")
    return [match[1 if match.groups() else 0] for match in found if match]
