"""When a watched loop takes snapshots, and which validation is its best."""

import math
from collections.abc import Callable
from time import perf_counter

from trainreel.engine.settings.monitor import monitor_sign
from trainreel.engine.settings.sections import StopSettings
from trainreel.engine.settings.triggers import RunProgress, trigger
from trainreel.engine.training.serialization import Packed
from trainreel.engine.watched.recording import Best, Saving
from trainreel.engine.watched.writer import Writer

_TIME_SHARE = 0.02
"""The most of the loop's time that snapshots by the clock may take."""
_MOST_WAITING, _MOST_WAITING_BYTES = 32, 32 * 2**20
"""Past either limit the disk is not keeping up, and the oldest waiting snapshot is dropped, unless it is the best."""


class SnapshotKeeper:
    """Takes snapshots on the training thread, and hands them to the writer."""

    def __init__(self, writer: Writer, capture: Callable[[], Packed | None]) -> None:
        self.due_step = self.due_seconds = self.due_epoch = math.inf
        """The next snapshot by period is due once the loop has reached any of these."""
        self._writer = writer
        self._capture = capture
        self._last_step: int | None = None
        self._best_step: int | None = None
        self._waiting: list[Saving] = []
        self._cost = 0.0

    def plan(self, period: object, now: RunProgress) -> None:
        """Work out when the next snapshot by period is due."""
        due = trigger(period)
        amount = float(due.next_firing(now) or math.inf)
        self.due_step = amount if due.unit == "step" else math.inf
        self.due_epoch = amount if due.unit == "epoch" else math.inf
        self.due_seconds = max(amount, now.seconds + self._cost / _TIME_SHARE) if due.unit == "second" else math.inf

    def take(self, step: int, *, again: bool = False) -> None:
        """Take a snapshot, unless this step has one. With `again`, only the best step's is left as it is."""
        if step != self._best_step and (again or step != self._last_step):
            self._hand_over(step)

    def take_best(self, step: int, best: Best) -> None:
        self._best_step = step
        self._hand_over(step, best)

    def go_back(self, step: int, best_step: int | None) -> None:
        """Note a roll back: the run now ends with its snapshot at this step."""
        self._last_step, self._best_step = step, best_step

    def _hand_over(self, step: int, best: Best | None = None) -> None:
        began = perf_counter()
        saving = Saving(step, self._capture() if self._writer.is_in_touch else None, best)
        self._cost = perf_counter() - began
        self._last_step = step
        self._make_room()
        self._waiting.append(saving)
        self._writer.ask(lambda recording: recording.save(saving))

    def _make_room(self) -> None:
        sizes = {saving: len(state.content) for saving in self._waiting if (state := saving.state)}
        for saving in list(sizes):
            is_crowded = len(sizes) > _MOST_WAITING or sum(sizes.values()) > _MOST_WAITING_BYTES
            if is_crowded and saving.step != self._best_step:
                saving.best = saving.state = None
                del sizes[saving]
        self._waiting = list(sizes)


class Selection:
    """The validations that have each been the best so far, by `stop.monitor`."""

    def __init__(self, settings: StopSettings) -> None:
        self.monitor = settings.monitor
        self._sign = monitor_sign(settings)
        self._records = [Best(None, {})]

    @property
    def best(self) -> Best:
        return self._records[-1]

    def is_beaten_by(self, step: int, values: dict[str, float]) -> bool:
        """Take a validation that has the monitored value, and return whether it is the new best."""
        value, best = values[self.monitor], self.best
        is_best = math.isfinite(value) and (best.step is None or self._sign * (value - best.values[self.monitor]) < 0)
        if is_best:
            self._records.append(Best(step, values))
        return is_best

    def best_by(self, step: int) -> Best:
        """Return what was the best once the run had reached this step."""
        return next(best for best in reversed(self._records) if (best.step or 0) <= step)

    def go_back(self, step: int) -> None:
        del self._records[self._records.index(self.best_by(step)) + 1 :]
