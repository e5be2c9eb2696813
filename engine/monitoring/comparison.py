"""Runs side by side: what sets them apart, and which are one recipe over several seeds."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

from trainreel.engine.data.description import SplitName
from trainreel.engine.monitoring.timeline import Timeline

_CUT_SHORT = ("stopped", "interrupted", None)


def differing_settings(timelines: Sequence[Timeline]) -> dict[str, list[Any]]:
    """Return each run's latest value, for the settings on which the runs do not all agree."""
    keys = dict.fromkeys(key for timeline in timelines for key in timeline.settings.settings)
    values = {key: [timeline.settings[key] for timeline in timelines] for key in [*keys, "schedules"]}
    return {key: by_run for key, by_run in values.items() if any(value != by_run[0] for value in by_run)}


def scores_of(timeline: Timeline, split: SplitName) -> dict[str, float]:
    """Return a run's final scores on a split or, until it has ended, those of its best validation."""
    scores = timeline.run.outcome.scores.get(split) or (timeline.best_values() if split == "validation" else {})
    return {name: value for name, value in scores.items() if not isinstance(value, dict)}


def pools(timelines: Sequence[Timeline]) -> list[list[Timeline]]:
    """Group the runs that repeat one recipe over seeds, leaving out any that was steered apart or cut short."""
    groups: dict[object, list[Timeline]] = defaultdict(list)
    for timeline in timelines:
        run = timeline.run
        if run.metadata.group and not run.outcome.went_wrong and run.outcome.stop_reason not in _CUT_SHORT:
            groups[run.metadata.group, repr([edit for edit in timeline.edits if edit.steers])].append(timeline)
    return [group for group in groups.values() if len(group) > 1]


def pooled_scores(pool: Sequence[Timeline], split: SplitName) -> dict[str, tuple[float, float]]:
    """Return each score's mean and sample standard deviation over the runs."""
    each = [scores_of(timeline, split) for timeline in pool]
    columns = {name: [scores[name] for scores in each] for name in each[0] if all(name in scores for scores in each)}
    return {name: (fmean(column), stdev(column)) for name, column in columns.items() if all(map(math.isfinite, column))}
