"""Which plots the shown runs can have, and which of them are open until the user chooses."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

import numpy as np

from trainreel.engine.experiment.records import Header
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.monitoring.wording import LOAD_TITLES, is_setting

_ENOUGH_PLOTS = 6
"""The metrics of watched and imported runs are plotted only up to this many, since a log may have hundreds."""
_RECENT_STEPS = 1000
_LOSS_WORD = re.compile(r"loss|nll", re.IGNORECASE)
_SCORE_WORD = re.compile(
    r"(?<![a-z])(acc|accuracy|error|f1|auc|map|iou|rmse|perplexity|reward)(?![a-z])", re.IGNORECASE
)
_RATE_WORD = re.compile(r"(?<![a-z])(lr|learning.rate)(?![a-z])", re.IGNORECASE)


def metric_plots(shown: Sequence[Timeline]) -> dict[str, bool]:
    """Return each metric of these runs, in the order of the plots, and whether it is plotted by default."""
    trained = [timeline for timeline in shown if isinstance(timeline.run.metadata, Header)]
    ours = dict.fromkeys(name for timeline in trained for name in _names(timeline))
    theirs = dict.fromkeys(name for timeline in shown if timeline not in trained for name in _names(timeline))
    names = [*ours, *sorted((name for name in theirs if name not in ours), key=_rank)]
    hidden = {name for name in names if all(_repeats_loss(timeline, name) for timeline in shown)}
    is_clipped = any(isinstance(timeline.settings.optimizer.clip_norm, float) for timeline in trained)
    if not is_clipped and "gradient_norm" not in theirs:
        hidden.add("gradient_norm")
    useful = [name for name in names if name not in hidden]
    curves = {name for timeline in shown for name in _names(timeline) if name not in timeline.lone_tags}
    useful = [name for name in useful if name in curves] or useful  # a single value is a plot only for want of others
    # A first score and a first rate are worth more than yet another loss.
    firsts = [name for word in (_SCORE_WORD, _RATE_WORD) for name in islice(filter(word.search, useful), 1)]
    wanted = list(dict.fromkeys([*(name for name in useful if name in ours), *firsts, *useful]))
    plotted = {name for place, name in enumerate(wanted) if name in ours or place < _ENOUGH_PLOTS}
    names.sort(key=lambda name: (name != "loss", is_setting(name), name == "gradient_norm"))
    return {name: name in plotted for name in names}


def load_plots(shown: Sequence[Timeline]) -> list[str]:
    """Return the readings of the machine's load that these runs have. None is plotted by default."""
    return [name for name in LOAD_TITLES if any(name in timeline.load_names for timeline in shown)]


def _names(timeline: Timeline) -> list[str]:
    header = timeline.run.metadata
    if not isinstance(header, Header):  # its `step` is its own numbering of the steps
        return [name for name in (*timeline.steps.metrics, *timeline.measured) if name != "step"]
    # Before the first step they are those that it will bring, so that the plots need not be built again then.
    rate = [] if timeline.settings.method.full_batch else ["learning_rate"]
    return ["loss", *(timeline.steps.metrics or [*header.data.preprocessing.traits.metrics, *rate]), *timeline.measured]


@lru_cache(maxsize=10_000)
def _rank(name: str) -> tuple[bool, ...]:
    """Sort the metrics that say most first, as far as their names tell: `train/loss` before `loss/layer_3`."""
    last_word = re.split(r"[/_. -]", name)[-1]
    is_numbered = any(letter.isdigit() for letter in name)
    tests = (
        name == "loss",
        _LOSS_WORD.fullmatch(last_word) and not is_numbered,
        _SCORE_WORD.search(name),
        _LOSS_WORD.search(name),
        not is_numbered,
    )
    return tuple(not passed for passed in tests)


def _repeats_loss(timeline: Timeline, name: str) -> bool:
    """Say whether a metric, such as a LightningModule's `train_loss`, is absent or only the loss under another name."""
    if name == "loss" or "loss" not in name:
        return False
    pairs = []
    if (series := timeline.steps.metrics.get(name)) is not None:
        recent, loss = series[-_RECENT_STEPS:], timeline.steps.metrics.get("loss")
        recorded = np.flatnonzero(recent.weights)
        if loss is None or not recorded.size:
            return False
        pairs.append((recent.values[recorded[-1]], loss[-_RECENT_STEPS:].values[recorded[-1]]))
    if name in timeline.measured:
        latest = next((taken.values for taken in reversed(timeline.measurements) if taken.source == "validation"), {})
        if name in latest:
            pairs.append((latest[name], latest.get("loss", math.nan)))
    return all(math.isclose(*pair, rel_tol=1e-6) for pair in pairs) and (bool(pairs) or name not in timeline.measured)
