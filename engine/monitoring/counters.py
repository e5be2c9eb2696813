"""Where a log's rows belong on the axes, given that its tags may count different things, and its steps may go back.

docs/old-logs.md states the rules.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.errors import listing

FURTHEST = 1e19
"""Beyond any 64-bit step. An x that is not within it is taken as missing."""
_STAYING = re.compile(r"hp_metric|.*_vs_iterations")
"""Tags that neither move nor give the log's steps: Lightning's placeholder, and Keras's second copy of a validation
tag, which its training log has nothing to match."""


@dataclass(frozen=True)
class Placing:
    """The step at which each of a log's rows is drawn. Rows are counted from 0."""

    steps: Values
    moved: tuple[str, ...]
    """The tags that count something other than the log's steps."""
    abandoned: dict[str, Values]
    """The rows of such tags that were written in a stretch of training that a restart has dropped."""
    restarts: Values
    """The first row of each pass but the first. A new pass begins where the log's steps go back."""

    def text(self, scored_row: int | None) -> str:
        """Return what the run's summary must say about it."""
        sentences = []
        if self.moved:
            sentences.append(
                f"{listing(self.moved, most=4)} seem{'s' * (len(self.moved) == 1)} to count something other than "
                "steps, such as epochs, so each value is drawn at the step that the log had reached."
            )
        if self.abandoned:
            sentences.append("Those from the stretch that a restart dropped are neither drawn nor scored.")
        if len(self.restarts):
            starts = listing(dict.fromkeys(f"{step:,.0f}" for step in self.steps[self.restarts]), most=4)
            sentences.append(f"Its steps repeat from step {starts}, so it has {len(self.restarts) + 1:,} passes.")
            if scored_row is not None:
                number = self.restarts.searchsorted(scored_row, "right") + 1
                sentences.append(f"The best validation is from pass {number:,}.")
        return " ".join(sentences)


def place_rows(own: Values, tag_rows: Mapping[str, Values], abandoned: Sequence[tuple[int, int]]) -> Placing:
    """Place a log's rows, given their own steps, the rows of each tag, and the stretches that restarts dropped."""
    tag_rows = {tag: rows for tag, rows in tag_rows.items() if len(rows) and not _STAYING.fullmatch(tag)}
    if not tag_rows:
        return Placing(own, (), {}, np.zeros(0, np.int64))
    leading = _leading_rows(own, list(tag_rows.values()))
    steps, moved, left_out = own.copy(), [], {}
    for tag, rows in sorted(tag_rows.items()):
        if rows is leading or len(rows) > len(leading):
            continue
        latest = leading.searchsorted(rows, "right") - 1
        reached = own[leading[np.maximum(latest, 0)]]
        lags = (latest >= 0) & (own[rows] >= 0) & (2 * own[rows] < reached)
        is_one_burst = len(rows) > 1 and latest[0] == latest[-1]  # as from an evaluator that has a file of its own
        if 2 * np.count_nonzero(lags) > np.count_nonzero(latest >= 0) and not is_one_burst:
            steps[rows] = reached
            moved.append(tag)
            if stale := [row for bounds in abandoned for row in rows[slice(*rows.searchsorted(bounds))]]:
                left_out[tag] = np.array(stale)
    return Placing(steps, tuple(moved), left_out, going_back(own, leading))


def going_back(steps: Values, rows: Values) -> Values:
    """Return those of the rows whose step is lower than that of the one before."""
    found: Values = rows[1:][np.diff(steps[rows]) < 0]
    return found


def _leading_rows(own: Values, tags: list[Values]) -> Values:
    """Return the rows of the tag with the most values, among those that get at least half as far as any does."""
    curves = [rows for rows in tags if len(rows) > 1] or tags
    ends = [own[rows].max() for rows in curves]
    far = min(max(ends) / 2, max(ends))  # steps may be negative
    return max((rows for rows, end in zip(curves, ends, strict=True) if end >= far), key=len)


def epochs_done(epochs: Values, placing: Placing) -> Values:
    """Return the epochs that were done at each row of a log whose tag gives the number of the current epoch."""
    known = np.flatnonzero(np.abs(epochs) < FURTHEST)
    if not len(known):
        return epochs
    # Lightning writes a rate in a row with no epoch, just before the other values of its step.
    following = known[np.minimum(known.searchsorted(np.arange(len(epochs))), len(known) - 1)]
    is_same_step = placing.steps[following] == placing.steps
    epochs = filled(np.where(is_same_step & np.isnan(epochs), epochs[following], epochs))
    if (epochs % 1).any():
        return epochs
    passes = [slice(*bounds) for bounds in pairwise([0, *placing.restarts.tolist(), len(epochs)])]
    spread = [epochs[rows] + _shares(epochs[rows], np.maximum.accumulate(placing.steps[rows])) for rows in passes]
    done: Values = np.concatenate(spread) - _first_epoch(epochs)
    return done


def filled(x: Values) -> Values:
    """Give a step that has no x that of the last one that has, or else of the first."""
    has_x = np.abs(x) < FURTHEST
    if has_x.all():
        return x
    if not has_x.any():
        return np.zeros(len(x))
    return x[np.maximum.accumulate(np.where(has_x, np.arange(len(x)), has_x.argmax()))]


def spread_epochs(epochs: Values, steps: Values) -> Values:
    """Spread the steps of whole-numbered epochs over their epochs, which would otherwise be upright lines."""
    return epochs if (epochs % 1).any() else epochs + _shares(epochs, steps) - _first_epoch(epochs)


def _first_epoch(epochs: Values) -> int:
    """Return the number from which a loop counts its epochs."""
    return 1 if epochs[0] == 1 else 0


def _shares(epochs: Values, steps: Values) -> Values:
    """Return how much of its epoch is done at each step."""
    ends = np.append(np.flatnonzero(np.diff(epochs)), len(epochs) - 1)
    counts, lasts = np.diff(ends, prepend=-1), steps[ends]
    stride = steps[(steps[: counts[0]] > steps[0]).argmax()] - steps[0] or 1
    befores = np.append(steps[0] - stride, lasts[:-1])
    lengths = np.maximum(lasts - befores, 1)
    lengths[-1] = lengths[-2:].max()  # the last epoch may not be over
    shares: Values = np.clip((steps - befores.repeat(counts)) / lengths.repeat(counts), 0, 1)
    return shares
