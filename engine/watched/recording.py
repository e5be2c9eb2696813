"""A watched loop's runs in their file: storing what the loop hands over, and bearing with a file that refuses it."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from trainreel.engine.experiment.anchor import FileGone
from trainreel.engine.experiment.following import Recorded, Request
from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.recorder import Recorder, surplus
from trainreel.engine.experiment.records import ExternalHeader, Measurement, Origin, StopReason, now
from trainreel.engine.experiment.recovering import GRACE_SECONDS, move, recover
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.store import CannotWrite
from trainreel.engine.monitoring.recovery import first_broken_step
from trainreel.engine.training.serialization import Packed, weights_sha256
from trainreel.engine.watched.snapshot import LoopSnapshot
from trainreel.engine.watched.values import Step, as_block

_RETRY_SECONDS = 1.0
_RETRY_SHARE = 0.05
"""Each attempt writes all that has gathered, so it is tried less often as that takes longer."""


class Best(NamedTuple):
    """The best validation so far. Its step is None while there has been none."""

    step: int | None
    values: dict[str, float]


@dataclass(eq=False)
class Saving:
    """A snapshot on its way to the file. The loop takes `state` away if too many wait."""

    step: int
    state: Packed | None
    best: Best | None = None
    """The validation of these weights, if it is the best so far."""


class _AtOnce(Executor):
    """Does a recorder's writes on the calling thread. Python's own executors take no work once the script has ended."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        done: Future[Any] = Future()
        try:
            done.set_result(function(*args, **kwargs))
        except Exception as error:
            done.set_exception(error)
        return done


class Recording:
    """The live run of a watched loop, and the runs that it rolls back to. One thread uses it at a time."""

    def __init__(
        self,
        path: Path,
        header: ExternalHeader,
        name: str,
        on_request: Callable[[Request], None],
        warn: Callable[[str], None],
    ) -> None:
        """Add a run to the file, and hold the file until `close`."""
        self._header = header
        self._on_request = on_request
        self._warn = warn
        self._epoch = math.nan
        self._seconds = 0.0
        self._best = Best(None, {})
        self._unsound_from: int | None = None
        """The step since which the loss has not been finite."""
        self._failing_since = self._retry_at = 0.0
        self.is_failing = False
        """Whether the last commit was refused. Curves are kept for the next, and snapshots are not."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as lock:
            lock.enter_context(holding(path))
            self._recorder = self._new_recorder(path, header, name)
            self._recorder.create()
            self._recorder.flush()
            self._lock = lock.pop_all()

    @property
    def reel(self) -> Reel:
        return Reel(self._recorder.path)

    @property
    def number(self) -> int:
        return self._recorder.run

    @property
    def step(self) -> int:
        return self._recorder.outcome.steps

    def add(self, item: Recorded) -> None:
        self._recorder.add(item)

    def add_steps(self, steps: Sequence[Step]) -> None:
        block = as_block(steps, self._epoch)
        self._recorder.add(block)
        self._epoch, self._seconds = float(block.epoch[-1]), float(block.seconds[-1])
        if (loss := block.loss()) is not None and np.isfinite(loss.values).any():
            self._unsound_from = None
        self._unsound_from = self._unsound_from or first_broken_step(block)

    def measure(
        self,
        source: Literal["validation", "extension", "machine"],
        values: dict[str, float],
        epoch: float | None = None,
    ) -> None:
        """Add values that were taken after the last step."""
        epoch = self._epoch if epoch is None else epoch
        self.add(Measurement(step=self.step, epoch=epoch, seconds=self._seconds, source=source, values=values))

    def save(self, saving: Saving) -> None:
        """Commit a snapshot by itself, so that one which does not fit on the disk takes no curves with it.

        A new best step goes into the same commit as its snapshot, so that no kill leaves the one without the other.
        """
        state, saving.state = saving.state, None
        self._best = saving.best or self._best
        if state is not None and not self.is_failing and self._attempt(self._recorder.flush):
            self._commit_snapshot(saving.step, state)
        if self._recorder.outcome.best_step != self._best.step:  # the loop has no weights, or the file no room
            self._recorder.amend(best_step=self._best.step)

    def _commit_snapshot(self, step: int, state: Packed) -> None:
        before = self._recorder.outcome
        saved = before.model_copy(update={"saved_step": step, "best_step": self._best.step})

        def commit() -> None:
            self._recorder.snapshot(saved, state.content, lambda: weights_sha256(state.unpacked()["weights"]))
            self._recorder.wait()

        if not self._attempt(commit):
            self._recorder.withdraw_snapshots()
            self._recorder.amend(saved_step=before.saved_step)

    def keep_in_touch(self, *, paused: bool, at_once: bool) -> None:
        """Commit if that is due or asked for, and look for other processes' requests."""
        if not self.is_failing:
            self._attempt(partial(self._touch, paused=paused, at_once=at_once))
        elif time.monotonic() >= self._retry_at:
            self._attempt(self._recorder.flush)

    def flush_now(self) -> None:
        """Commit, without waiting for a file that has gone to be put back."""
        self._attempt(self._recorder.flush, grace=0)

    def roll_back(self, step: int, snapshot: bytes, best: Best) -> float:
        """Go on as a new run, with its own copy of this one up to a snapshot's step. Return the time at that step."""
        old, reel = self._recorder, self.reel
        old.flush()
        best_step = best.step
        parent, steps = reel.run(old.run), reel.history(old.run).steps
        header = self._header.model_copy(update={"started": now(), "origin": Origin(run=parent.id, step=step)})
        new = self._new_recorder(old.path, header, parent.label.name)
        new.add_past(steps, step)
        past: list[Recorded] = [edit for edit in parent.edits if edit.step < step]
        past += [note for note in parent.notes if note.step < step]
        past += [taken for taken in parent.measurements if taken.step <= step]
        for item in past:
            new.add(item)
        with reel.reading() as transaction:
            sizes = {kept: size for kept, size in transaction.sizes("snapshots", old.run).items() if kept <= step}
        dropped = surplus(sizes, header.recipe.training.snapshot_budget_mb * 2**20, {best_step or 0})
        for kept in sizes.keys() - {step, *dropped}:  # so that the loop can go further back, if this is not enough
            new.add_snapshot(kept, reel.snapshot(old.run, kept))
        new.amend(saved_step=step, best_step=best_step)
        # It is committed first, so that a follower who sees the old run end finds this one live.
        new.snapshot(new.outcome, snapshot, lambda: weights_sha256(LoopSnapshot.from_bytes(snapshot).weights))
        new.wait()
        self.end("stopped", f"The loop was rolled back to step {step:,}, and goes on as run {new.run}.")
        old.close()
        self._recorder, self._best, self._unsound_from = new, best, None
        self._epoch = float(steps.epoch[step - 1]) if step else math.nan
        self._seconds = float(steps.seconds[step - 1]) if step else 0.0
        return self._seconds

    def end(self, reason: StopReason, message: str) -> None:
        recorder, outcome = self._recorder, self._recorder.outcome
        if reason == "finished" and self._unsound_from is not None:
            reason, message = "diverged", f"The loss has not been finite since step {self._unsound_from:,}."
        recorder.amend(stop_reason=reason, message=message, paused=False, scored_step=outcome.saved_step)
        if outcome.best_step is not None:
            recorder.amend(scored_step=outcome.best_step, scores={"validation": self._best.values})
        self.flush_now()

    def close(self) -> None:
        self._recorder.close()
        self._lock.close()

    def _new_recorder(self, path: Path, header: ExternalHeader, name: str) -> Recorder:
        return Recorder(path, header, 0, name, on_request=self._on_request, writer=_AtOnce())

    def _touch(self, *, paused: bool, at_once: bool) -> None:
        self._recorder.keep_in_touch(paused=paused)
        if at_once:
            self._recorder.commit()
        self._recorder.wait()

    def _attempt(self, write: Callable[[], None], grace: float = GRACE_SECONDS) -> bool:
        """Make a write, and return whether the file took it. An experiment whose file stays gone is saved anew."""
        began = time.monotonic()
        try:
            write()
        except CannotWrite as error:
            if not self.is_failing:
                self._failing_since = began
            self.is_failing = True
            self._retry_at = time.monotonic() + max(_RETRY_SECONDS, (time.monotonic() - began) / _RETRY_SHARE)
            if not isinstance(error, FileGone):
                self._warn(f"{error} Your training goes on, and its curves are saved once that is mended.")
            elif began - self._failing_since >= grace:
                self._warn(recover(self._recorder, error, partial(move, self._lock), self.step).text)
                self.is_failing = False
            return not self.is_failing
        self.is_failing = False
        return True
