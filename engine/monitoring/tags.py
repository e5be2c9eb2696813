"""Which of an imported log's tags are drawn as Trainreel's own metrics. docs/old-logs.md states the rules."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import NamedTuple

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.errors import listing
from trainreel.engine.experiment.metrics import MetricBlock, Series
from trainreel.engine.experiment.records import ExternalHeader, Measurement
from trainreel.engine.monitoring.counters import Placing, epochs_done, place_rows
from trainreel.engine.monitoring.wording import PERCENTAGES

MOST_VALIDATIONS = 20_000
_EPOCH_TAGS = ("epoch", "train/epoch")
_TRAINING = {"train", "training"}
_VALIDATION = {"val", "valid", "validation", "eval"}
_PERIODS = {"step": 1, "batch": 1, "epoch": 2}
"""Of two tags that differ only in such a word, the one with the lower number is taken."""
_METRICS = {"loss": "loss", "acc": "accuracy", "accuracy": "accuracy", "lr": "learning_rate"}
_LIGHTNING_RATE = re.compile(r"lr-\w+", re.IGNORECASE)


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
    unsuited: dict[str, str]
    """For each tag whose name fits a role that is left empty, why its values do not."""

    @property
    def text(self) -> str:
        drawn = [f"{tag} as the {role.title}" for role, tag in self.tags.items() if tag != role.title]
        ties = [
            f"{listing(tags)} could each be the {role.title}, so each keeps a plot of its own."
            for role, tags in self.ties.items()
        ]
        apart = [*ties, *(f"{tag} {reason}." for tag, reason in self.unsuited.items())]
        return " ".join([f"The plots show {listing(drawn)}.", *apart] if drawn else apart)


@dataclass(frozen=True)
class DrawnLog:
    """A log as it is drawn: the usual tags under Trainreel's names, and its validation tags as measurements."""

    steps: MetricBlock
    validations: list[Measurement]
    casting: Casting
    placing: Placing

    @property
    def best(self) -> Measurement | None:
        """The validation with the lowest loss or, if none has a loss, the one with the highest accuracy."""
        for name, sign in (("loss", 1), ("accuracy", -1)):
            if finite := [taken for taken in self.validations if np.isfinite(taken.values.get(name, np.nan))]:
                return finite[int(np.argmin([sign * taken.values[name] for taken in finite]))]
        return None

    @property
    def text(self) -> str:
        """The run's summary, with every guess that changes what is drawn or scored."""
        if not len(self.steps):
            return "Its log has no values."
        first, last = self.placing.steps.min(), self.placing.steps.max()
        extent = f"only step {first:,.0f}" if first == last else f"steps {first:,.0f} to {last:,.0f}"
        placed = self.placing.text(best.step - 1 if (best := self.best) else None)
        return " ".join(filter(None, [f"Its log has {extent}.", self.casting.text, placed]))


def epoch_tag(tags: Collection[str]) -> str | None:
    """Return the tag that counts the epochs, in whatever letter case it has."""
    return next((tag for usual in _EPOCH_TAGS for tag in tags if tag.lower() == usual), None)


def rows_by_tag(steps: MetricBlock) -> dict[str, Values]:
    """Return the rows in which each tag has a value, counted from 0 at the start of the log."""
    tags = (tag for tag in steps.metrics if tag != "step")
    return {tag: np.flatnonzero(steps.metrics[tag].weights) + (steps.first - 1) for tag in tags}


def draw_log(steps: MetricBlock, header: ExternalHeader, tag_rows: Mapping[str, Values]) -> DrawnLog:
    """Work out how a log is drawn. `steps` may lack tags that fit no role, but `tag_rows` must have all."""
    own = steps.metrics.get("step")
    placing = place_rows(own.values if own else np.arange(len(steps)) + 1.0, tag_rows, header.abandoned)
    metrics = {**steps.metrics, **({"step": Series(placing.steps, own.weights)} if own else {})}
    for tag in placing.abandoned.keys() & metrics.keys():
        metrics[tag] = Series(metrics[tag].values.copy(), metrics[tag].weights.copy())
        metrics[tag].values[placing.abandoned[tag]] = np.nan
        metrics[tag].weights[placing.abandoned[tag]] = 0
    # Hugging Face's train/epoch is the epochs that are done, even where those are whole.
    epochs = steps.epoch if (epoch_tag(tag_rows) or "").lower() == "train/epoch" else epochs_done(steps.epoch, placing)
    casting = cast_tags(metrics, folder=PureWindowsPath(header.source).name)  # which cuts at either kind of slash
    return DrawnLog(*_as_own_metrics(MetricBlock(1, epochs, steps.seconds, metrics), casting), casting, placing)


def cast_tags(metrics: Mapping[str, Series], folder: str = "") -> Casting:
    """Choose at most one tag for each role."""
    candidates: dict[Role, dict[str, int]] = defaultdict(dict)
    refused = []
    for tag, series in metrics.items():
        if found := role_of(tag):
            role, rank = _role_in_folder(tag, folder) or found
            if reason := _why_unsuited(role, series):
                refused.append((role, tag, reason))
            else:
                candidates[role][tag] = rank
    best = {
        role: sorted(tag for tag, rank in ranks.items() if rank == min(ranks.values()))
        for role, ranks in sorted(candidates.items())
    }
    chosen = {role: tags[0] for role, tags in best.items() if len(tags) == 1}
    ties = {role: tags for role, tags in best.items() if len(tags) > 1}
    return Casting(chosen, ties, {tag: reason for role, tag, reason in refused if role not in best})


def _as_own_metrics(steps: MetricBlock, casting: Casting) -> tuple[MetricBlock, list[Measurement]]:
    roles = {tag: role for role, tag in casting.tags.items()}
    metrics = {role.metric: steps.metrics[tag] for tag, role in roles.items() if not role.is_validation}
    counter = epoch_tag(steps.metrics)
    for tag, series in steps.metrics.items():
        if tag not in roles and tag != counter:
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


def role_of(tag: str) -> tuple[Role, int] | None:
    """Return the role that a tag's name fits, and a rank: the lower, the better it fits."""
    if _LIGHTNING_RATE.fullmatch(tag):
        return Role("learning_rate"), 0
    words = _words(tag)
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


def _words(name: str) -> list[str]:
    return re.split(r"[/_. -]+", re.sub(r"learning[_ -]?rate", "lr", name.lower()))


def _role_in_folder(tag: str, folder: str) -> tuple[Role, int] | None:
    """Return a tag's role if its folder's name adds only a word for validation, as `Loss_val` does to `Loss`."""
    added = set(_words(folder)) - set(_words(tag))
    return role_of(f"{tag}/{added.pop()}") if len(added) == 1 and added <= _VALIDATION else None


def _why_unsuited(role: Role, series: Series) -> str:
    if role.is_validation and np.count_nonzero(series.weights) > MOST_VALIDATIONS:
        reason = f"has over {MOST_VALIDATIONS:,} values"
    elif role.metric == "accuracy" and (series.values > 1).any():
        reason = "goes above 1, as if in per cent"
    else:
        return ""
    return f"{reason}, so it keeps a plot of its own{' and gives no score' * role.is_validation}"
