"""Which of an imported log's tags are drawn as Trainreel's own metrics. docs/old-logs.md states the rules."""

import re
from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trainreel.engine.errors import listing
from trainreel.engine.experiment.metrics import MetricBlock, Series
from trainreel.engine.experiment.records import Measurement
from trainreel.engine.monitoring.wording import PERCENTAGES

MOST_VALIDATIONS = 20_000
_EPOCH_TAGS = ("epoch", "train/epoch")
_TRAINING = {"train", "training"}
_VALIDATION = {"val", "valid", "validation", "eval"}
_PERIODS = {"step": 1, "batch": 1, "epoch": 2}
"""Of two tags that differ only in such a word, the one with the lower number is taken."""
_METRICS = {"loss": "loss", "acc": "accuracy", "accuracy": "accuracy", "lr": "learning_rate"}
_LIGHTNING_RATE = re.compile(r"lr-\w+")


class Role(NamedTuple):
    """One of Trainreel's own curves."""

    metric: str
    is_validation: bool = False

    @property
    def title(self) -> str:
        return f"{'validation ' if self.is_validation else ''}{self.metric.replace('_', ' ')}"


@dataclass(frozen=True)
class Casting:
    """The tag that plays each role, and the tags of the roles that several fit equally well, which none plays."""

    tags: dict[Role, str]
    ties: dict[Role, list[str]]

    @property
    def text(self) -> str:
        drawn = [f"{tag} as the {role.title}" for role, tag in self.tags.items() if tag != role.metric]
        ties = [
            f"{listing(tags)} could each be the {role.title}, so each keeps a plot of its own."
            for role, tags in self.ties.items()
        ]
        return " ".join([f"The plots show {listing(drawn)}.", *ties] if drawn else ties)


def epoch_tag(tags: Container[str]) -> str | None:
    return next((tag for tag in _EPOCH_TAGS if tag in tags), None)


def cast_tags(metrics: Mapping[str, Series]) -> Casting:
    """Choose at most one tag for each role."""
    candidates: dict[Role, dict[str, int]] = defaultdict(dict)
    for tag, series in metrics.items():
        if (found := role_of(tag)) and _suits(found[0], series):
            candidates[found[0]][tag] = found[1]
    best = {
        role: sorted(tag for tag, rank in ranks.items() if rank == min(ranks.values()))
        for role, ranks in sorted(candidates.items())
    }
    chosen = {role: tags[0] for role, tags in best.items() if len(tags) == 1}
    return Casting(chosen, {role: tags for role, tags in best.items() if len(tags) > 1})


def as_own_metrics(steps: MetricBlock, casting: Casting) -> tuple[MetricBlock, list[Measurement]]:
    """Return a log's rows with the usual tags under Trainreel's names, and its validation tags as measurements."""
    roles = {tag: role for role, tag in casting.tags.items()}
    metrics = {role.metric: steps.metrics[tag] for tag, role in roles.items() if not role.is_validation}
    for tag, series in steps.metrics.items():
        if tag not in roles and tag != epoch_tag(steps.metrics):
            is_misleading = tag in PERCENTAGES and (series.values > 1).any()  # ours of that name is a share
            metrics[f"{tag} (tag)" if is_misleading else tag] = series
    validations: dict[int, dict[str, float]] = defaultdict(dict)
    for tag, role in roles.items():
        if role.is_validation:
            series = steps.metrics[tag]
            for row in np.flatnonzero(series.weights).tolist():
                validations[row][role.metric] = float(series.values[row])
    measurements = [
        Measurement(
            step=row + 1, epoch=steps.epoch[row], seconds=steps.seconds[row], source="validation", values=values
        )
        for row, values in sorted(validations.items())
    ]
    return MetricBlock(steps.first, steps.epoch, steps.seconds, metrics), measurements


def best_validation(measurements: list[Measurement]) -> Measurement | None:
    """Return the validation with the lowest loss or, if none has a loss, the one with the highest accuracy."""
    for name, sign in (("loss", 1), ("accuracy", -1)):
        if finite := [taken for taken in measurements if np.isfinite(taken.values.get(name, np.nan))]:
            return finite[int(np.argmin([sign * taken.values[name] for taken in finite]))]
    return None


def role_of(tag: str) -> tuple[Role, int] | None:
    """Return the role that a tag's name fits, and a rank: the lower, the better it fits."""
    if _LIGHTNING_RATE.fullmatch(tag):
        return Role("learning_rate"), 0
    words = re.split(r"[/_. -]+", re.sub(r"learning[_ -]?rate", "lr", tag.lower()))
    rest = [word for word in words if word not in _TRAINING | _VALIDATION | _PERIODS.keys()]
    splits = [word for word in words if word in _TRAINING | _VALIDATION]
    if len(rest) != 1 or rest[0] not in _METRICS or len(splits) > 1:
        return None
    role = Role(_METRICS[rest[0]], is_validation=not _VALIDATION.isdisjoint(splits))
    if role == Role("learning_rate", is_validation=True):
        return None
    if tag == role.metric:
        return role, -1
    rank = max(_PERIODS.get(word, 0) for word in words)
    return role, 3 if role.is_validation and rank == 1 else rank  # a whole validation says more than one batch of it


def _suits(role: Role, series: Series) -> bool:
    if role.is_validation and np.count_nonzero(series.weights) > MOST_VALIDATIONS:
        return False
    return role.metric != "accuracy" or not (series.values > 1).any()
