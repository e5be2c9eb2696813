"""Runs side by side: what sets them apart, and which are one recipe over several seeds or folds."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, stdev
from typing import Any

from trainreel.engine.data.description import SplitName
from trainreel.engine.experiment.records import ExternalHeader, Run
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.settings.fixes import FIX_KEYS

_CUT_SHORT = ("stopped", "interrupted", "pruned", None)


def has_setting(run: Run, key: str) -> bool:
    """Say whether the run recorded this setting. A watched or imported run has mere defaults for the others."""
    header = run.metadata
    if not isinstance(header, ExternalHeader):
        return True
    return key in header.settings or key in header.fixed or (key == "stop.max_steps" and bool(header.expected_steps))


def differing_settings(timelines: Sequence[Timeline]) -> dict[str, list[Any]]:
    """Return each run's latest value, or None if it has none, for the settings on which those that have one differ."""
    keys = dict.fromkeys(key for timeline in timelines for key in timeline.settings.settings)
    differing = {}
    for key in [*keys, "schedules"]:
        values = {timeline: timeline.settings[key] for timeline in timelines if has_setting(timeline.run, key)}
        if key in FIX_KEYS:  # having none is the same as having undone them all
            values = {timeline: value or None for timeline, value in values.items()}
        if key == "optimizer.kind":
            values |= {timeline: name for timeline in timelines if (name := _own_optimizer(timeline.run))}
        if any(one != other for one, other in pairwise(values.values())):
            differing[key] = [values.get(timeline) for timeline in timelines]
    return differing


def _own_optimizer(run: Run) -> str:
    return run.metadata.optimizer if isinstance(run.metadata, ExternalHeader) else ""


def scores_of(timeline: Timeline, split: SplitName) -> dict[str, float]:
    """Return a run's final scores on a split or, until it has ended, those of its best validation."""
    scores = timeline.run.outcome.scores.get(split) or (timeline.best_values() if split == "validation" else {})
    return {name: value for name, value in scores.items() if not isinstance(value, dict)}


def pools(timelines: Sequence[Timeline]) -> list[list[Timeline]]:
    """Group the runs of one recipe over seeds or folds, leaving out any that was steered apart or cut short."""
    groups: dict[object, list[Timeline]] = defaultdict(list)
    for timeline in timelines:
        run = timeline.run
        group, place = run.metadata.group, run.metadata.place
        if group and not (place.get("final") or run.outcome.went_wrong or run.outcome.stop_reason in _CUT_SHORT):
            steering = repr([edit for edit in timeline.edits if edit.steers])
            groups[group, place.get("candidate"), steering].append(timeline)
    return [pool for pool in groups.values() if len(pool) > 1]


def pooled_over(pool: Sequence[Timeline]) -> str:
    """Return the word for a pool's members: "seeds", "folds", or "runs" if they differ in both."""
    places = [timeline.run.metadata.place for timeline in pool]
    if not places[0].get("fold"):
        return "seeds"
    return "folds" if len({place["seed"] for place in places}) == 1 else "runs"


def pooled_scores(pool: Sequence[Timeline], split: SplitName) -> dict[str, tuple[float, float]]:
    """Return each score's mean and sample standard deviation over the runs."""
    each = [scores_of(timeline, split) for timeline in pool]
    columns = {name: [scores[name] for scores in each] for name in each[0] if all(name in scores for scores in each)}
    return {name: (fmean(column), stdev(column)) for name, column in columns.items() if all(map(math.isfinite, column))}
