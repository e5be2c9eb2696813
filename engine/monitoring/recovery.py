"""Where a run went wrong, by its losses: its largest spike, and where to go back to after it has diverged."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.records import Run
from trainreel.engine.monitoring.timeline import Timeline

RATE = "optimizer.learning_rate"

MEDIAN_STEPS = 20
_MARGIN_STEPS = 50
_WORSE = 2.0
_RATE_DIVISOR = 10


@dataclass(frozen=True)
class Recovery:
    """The step to branch from after a run has diverged, and the learning rate to go on with."""

    step: int
    learning_rate: float

    @property
    def invitation(self) -> str:
        """The text of the button that goes back."""
        return f"Go back to step {self.step:,} with a rate of {self.learning_rate:g}"


def recovery(run: Run, steps: MetricBlock) -> Recovery | None:
    """Suggest where to go back to. Return None if the run has not diverged, or has no learning rate to lower."""
    if run.outcome.stop_reason != "diverged" or not len(steps):
        return None
    return way_back(run, steps, _last_calm_step(steps))


def way_back(run: Run, steps: MetricBlock, onset: int) -> Recovery | None:
    """Suggest where to go back to if all was well until the step `onset`. Return None if there is no rate to lower."""
    rates = steps.metrics.get("learning_rate")
    if rates is None or not rates.weights[-1]:
        return None
    step = max(onset - _MARGIN_STEPS, 0)
    # If an edit set it off, all was well until then. One that lowered the rate did not.
    suspects = [edit for edit in run.edits if step <= edit.step <= onset and edit.setting.startswith("optimizer.")]
    rate_edits = [edit for edit in suspects if edit.setting == RATE and edit.step]
    lowered = [edit for edit in rate_edits if edit.value < rates.values[edit.step - 1]]
    step = max((edit.step for edit in suspects if edit not in lowered), default=step)
    before = run.settings_at(step - 1)
    if (default := before.method.defaults.get("learning_rate", before[RATE])) is None:
        return None
    # A rate that has never worked is no guide, so the optimizer's default stands in for it.
    proven = rates.values[step - 1] if step else min(default, before[RATE])
    return Recovery(step, float(f"{min(rates.values[-1] / _RATE_DIVISOR, proven):.3g}"))


def first_broken_step(steps: MetricBlock) -> int | None:
    """Return the step since which no recorded loss has been finite, or None if the last one is."""
    if (loss := steps.loss()) is None:
        return None
    recorded = loss.weights > 0
    sound = np.flatnonzero(recorded & np.isfinite(loss.values))
    after = int(sound[-1]) + 1 if len(sound) else 0
    return steps.first + after + int(recorded[after:].argmax()) if recorded[after:].any() else None


def sound_snapshot(timeline: Timeline, snapshots: Sequence[int]) -> tuple[int, float | None] | None:
    """Suggest a snapshot from before the loss broke, with a lower rate if the run has one that can be edited."""
    broken = first_broken_step(timeline.steps)
    if broken is None or min(snapshots, default=broken) >= broken:
        return None
    # A step's loss is that of the weights before it, so only a snapshot before a calm step is known to be sound.
    calm = _last_calm_step(timeline.steps)
    step = max((step for step in snapshots if step < calm), default=min(snapshots))
    if RATE not in timeline.run.live_settings:
        return step, None
    # The rate up to the snapshot has worked. That of the step after it may be the edit that did the harm.
    last, proven = timeline.settings[RATE], timeline.run.metadata.recipe[RATE]
    if (recorded := timeline.steps.metrics.get("learning_rate")) is not None and recorded.weights.all():
        last, proven = recorded.values[-1], recorded.values[step - 1] if step else proven
    return step, float(f"{min(last / _RATE_DIVISOR, proven):.3g}")


def largest_spike(steps: MetricBlock) -> int:
    """Return the step whose loss is furthest above the level just before it. A short batch counts for less."""
    losses = np.nan_to_num(steps.metrics["loss"].values, nan=1e300, posinf=1e300)
    levels = loss_levels(losses)[np.arange(len(losses)) // MEDIAN_STEPS]
    sizes = steps.metrics["loss"].weights
    return int(((losses - levels) * np.sqrt(sizes / sizes.max())).argmax()) + 1


def loss_levels(losses: Values) -> Values:
    """Return the first loss, and then the median of each whole stretch of `MEDIAN_STEPS` losses."""
    stretches = losses[: len(losses) - len(losses) % MEDIAN_STEPS].reshape(-1, MEDIAN_STEPS)
    return np.concatenate([losses[:1], np.sort(stretches)[:, MEDIAN_STEPS // 2]])


def _last_calm_step(steps: MetricBlock) -> int:
    """Return the last step whose loss was near the lowest level that the run had held until then."""
    loss = steps.loss()
    assert loss is not None, "a run that has blown up has a loss"
    losses = np.nan_to_num(loss.values, nan=np.inf, posinf=np.inf)
    levels = np.minimum.accumulate(loss_levels(losses))
    level = levels[np.arange(len(losses)) // MEDIAN_STEPS]
    with np.errstate(invalid="ignore"):
        calm = np.flatnonzero(np.isfinite(losses) & (losses <= level + _WORSE * np.abs(level)))
    return min(int(calm[-1]) + 1, len(losses) - 1) if len(calm) else 0
