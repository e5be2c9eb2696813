"""Progress, speed and time left, in words, from the steps that a viewer has seen."""

import math
from dataclasses import dataclass, replace

import numpy as np

from trainreel.engine.experiment.events import Started
from trainreel.engine.experiment.records import Header
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.monitoring.wording import duration_text

_RECENT_SECONDS = 3.0


@dataclass(frozen=True)
class RunStatus:
    """What a progress bar shows. `share` is how much of the run is done, or None if it has no limit."""

    position: str
    share: float | None
    speed: str = ""
    time_left: str = ""


def position_of(timeline: Timeline) -> RunStatus:
    """Return how far a run has come, with no speed or time left."""
    steps, stop = timeline.steps, timeline.settings.stop
    epoch, seconds = (float(column[-1]) if len(steps) else 0.0 for column in (steps.epoch, steps.seconds))
    done = [(epoch, stop.max_epochs), (len(steps), stop.max_steps), (seconds, stop.max_seconds)]
    shares = [amount / limit for amount, limit in done if isinstance(limit, int | float) and math.isfinite(amount)]
    of_epochs, of_steps = (f" of {limit:,.12g}" if isinstance(limit, int | float) else "" for _, limit in done[:2])
    position = f"step {timeline.step_text(timeline.furthest_step)}{of_steps}"
    if math.isfinite(epoch):
        position = f"epoch {epoch:,.1f}{of_epochs}, {position}"
    return RunStatus(position, min(max(shares), 1) if shares else None)


class StatusGauge:
    """Works out the speed and the time left of a run that is training."""

    def __init__(self, started: Started) -> None:
        self._samples_per_epoch = started.samples_per_epoch
        header = started.run.metadata
        self._unit = header.data.preprocessing.traits.speed_unit if isinstance(header, Header) else None
        """What the speed counts, or None if the samples are not known, and it counts steps."""

    def read(self, timeline: Timeline) -> RunStatus:
        """Return the run's status. Its speed is that of the last few seconds, validation included."""
        steps, stop = timeline.steps, timeline.settings.stop
        status = position_of(timeline)
        if len(steps) < 2 or timeline.run.metadata.kind == "imported":  # a log's rows are not its steps
            return status
        since = min(int(np.searchsorted(steps.seconds, steps.seconds[-1] - _RECENT_SECONDS)), len(steps) - 2)
        elapsed = max(float(steps.seconds[-1] - steps.seconds[since]), 1e-9)
        epochs_a_second = float(steps.epoch[-1] - steps.epoch[since]) / elapsed
        steps_a_second = (len(steps) - 1 - since) / elapsed
        limits = [
            (stop.max_epochs, steps.epoch[-1], epochs_a_second),
            (stop.max_steps, len(steps), steps_a_second),
            (stop.max_seconds, steps.seconds[-1], 1.0),
        ]
        left = [max(limit - done, 0) / rate for limit, done, rate in limits if isinstance(limit, int | float)]
        unlimited = "no time limit"
        if self._unit is None:
            unlimited = ""  # the user's loop has an end, which it has not told
            speed = f"{steps_a_second:,.{0 if steps_a_second >= 100 else 2}f} steps/s"
        else:
            speed = f"{epochs_a_second * self._samples_per_epoch:,.0f} {self._unit}/s"
        return replace(status, speed=speed, time_left=f"{duration_text(min(left))} left" if left else unlimited)
