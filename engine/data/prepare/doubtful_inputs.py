"""Warnings about columns that became inputs by default, although they look like something else."""

from collections.abc import Sequence

import numpy as np

from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.data.prepare.target_guess import by_number
from trainreel.engine.data.source import Array, Shard
from trainreel.engine.errors import InputError, listing

_FEWEST_COUNTED = 200
"""A shorter run of whole numbers may well be years or ages."""


def other_target_findings(shard: Shard, inputs: Sequence[str], target: Sequence[str]) -> list[Finding]:
    """Warn of inputs that are numbered as the target is, such as Y2 beside the target Y1."""
    numbered = by_number(list(shard.arrays))
    others = [name for name in inputs if name in numbered]
    if not others or set(target).isdisjoint(numbered):
        return []
    are, they = ("is an input, but is", "it") if len(others) == 1 else ("are inputs, but are", "they")
    text = (
        f"{listing(others)} {are} named like the target {listing(target)}. Unless {they} will be known whenever you "
        "predict, that is a leak, and the scores are too good."
    )
    return [Finding(kind="leak", text=text, remedies=_leaving_out(others, inputs), flatters=True)]


def counter_findings(shard: Shard, inputs: Sequence[str]) -> list[Finding]:
    """Warn of inputs that go up by one with each row, as the row numbers of a table's later part do."""
    counters = [name for name in inputs if _counts_rows(shard.arrays[name])]
    if not counters or len(counters) == len(inputs):  # a lone input is meant to give the target
        return []
    goes = "is an input, but goes" if len(counters) == 1 else "are inputs, but go"
    text = (
        f"{listing(counters)} {goes} up by one with each row, as row numbers do. "
        "The model may learn the rows' order, which says little about new ones."
    )
    return [Finding(kind="row numbers", text=text, remedies=_leaving_out(counters, inputs))]


def _counts_rows(array: Array) -> bool:
    if not array.is_numeric or array.shape[0] < _FEWEST_COUNTED:
        return False
    try:
        return all((np.diff(array.head(rows)) == 1).all() for rows in (_FEWEST_COUNTED, None))  # most end at the first
    except InputError:  # its flaw is reported when it is read
        return False


def _leaving_out(names: Sequence[str], inputs: Sequence[str]) -> tuple[Remedy, ...]:
    kept = [name for name in inputs if name not in names]
    remedy = Remedy(label=f"Leave {'it' if len(names) == 1 else 'them'} out", changes={"data.inputs": list(kept)})
    return (remedy,) if kept else ()
