"""What `trainreel.watch` gives the user's loop."""

import atexit
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from types import TracebackType
from typing import Any, Literal, Self

from torch import Tensor

from trainreel.engine.errors import InputError, explain, listing
from trainreel.engine.experiment.records import StopReason
from trainreel.engine.watched.control import LoopControl
from trainreel.engine.watched.recording import Recording
from trainreel.engine.watched.values import EPOCH, Taken, read_in_place, taken
from trainreel.engine.watched.writer import Writer

MOST_NAMES = 256
_INTERRUPTED = 130
"""The exit status of a stopped `trainreel train`, too."""


class _Stopped(SystemExit):
    """Ends a loop that does not look at `run.stopping`. The `with` block catches it; otherwise the script ends."""


class WatchedRun:
    """The record of your own training loop, and its controls. `trainreel.watch` makes it.

    Call its methods from the thread that trains. None of them raises a fault of Trainreel's, or of the disk, into
    your loop: that gives one warning through `logging`, and your training goes on.
    """

    def __init__(self, control: LoopControl, writer: Writer, knobs: dict[str, float], cleanup: ExitStack) -> None:
        self.knobs = knobs
        """The present value of each knob. It is the dict that `watch` was given."""
        self._control = control
        self._writer = writer
        self._cleanup = cleanup
        self._is_open = True
        self._is_asked_about_stops = False
        self._stops_seen = 0
        self._names: set[str] = set()
        atexit.register(self._close_at_exit)

    @property
    def stopping(self) -> bool:
        """Whether a stop has been asked for. If your loop never looks, `step` leaves the `with` block instead."""
        self._is_asked_about_stops = True
        return self._control.stops > 0

    def step(self, loss: Any = None, **metrics: Any) -> None:
        """Record a step, apply any edits, and wait while the run is paused. Call it after `optimizer.step()`.

        Each value is a number or a tensor of one, and None is left out. `epoch` gives the plots their epochs.
        A dict of names and values may stand in the place of `loss`.
        """
        if not self._is_open:
            return
        control = self._control
        try:
            # Between two steps the processor's caches are cold, so each call here costs a small model a microsecond.
            values = dict(metrics) if loss is None else {"loss": loss, **metrics}
            for name, value in values.items():
                if type(value) is Tensor and value.is_cpu and not value.ndim:
                    values[name] = value = value.item()
                if type(value) is not float or name not in self._names or (value > 1 and name == "accuracy"):
                    values = self._taken(_by_name(loss, metrics))
                    break
            control.end_step(values)
        except Exception as error:
            self._give_up(error)
        if control.stops != self._stops_seen:
            self._stop_loop()

    def validation(self, loss: Any = None, **metrics: Any) -> None:
        """Record a validation of the present weights, and keep them if they are the best so far by `stop.monitor`."""
        self._measure("validation", loss, metrics)

    def measure(self, **metrics: Any) -> None:
        """Record values that belong to no one step and to no validation, such as the means of an epoch."""
        self._measure("extension", None, metrics)

    def close(self) -> None:
        """Save the last weights and end the run. The end of a `with` block, or of the script, does this too."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        step = self._control.step
        if isinstance(error, KeyboardInterrupt) or (self._control.stops and not isinstance(error, Exception)):
            self._end("stopped", f"The loop was stopped after step {step:,}.")
        elif error is None or (isinstance(error, SystemExit) and not error.code):
            if self._is_open and not step:
                self._control.remark("no steps", "The run has no steps. Call run.step() after each optimizer.step().")
            self._end("finished", f"The loop ended after step {step:,}.")
        else:
            self._end("failed", f"The script failed after step {step:,}. {explain(error)}")
        return isinstance(error, _Stopped)

    def _measure(self, source: Literal["validation", "extension"], loss: Any, metrics: dict[str, Any]) -> None:
        if not self._is_open:
            return
        try:
            values: dict[str, Any] = self._taken(_by_name(loss, metrics))
            read_in_place([values])
            epoch = values.pop(EPOCH, None)
            if values:
                self._writer.ask(lambda recording: recording.measure(source, values, epoch))
                if source == "validation":
                    self._select(values)
        except Exception as error:
            self._give_up(error)

    def _select(self, values: dict[str, float]) -> None:
        """Keep the present weights if this validation is the best."""
        control, selection = self._control, self._control.selection
        if selection.monitor not in values:
            if selection.best.step is None:
                self._control.remark(
                    "monitor",
                    f"This validation has no {selection.monitor}, so it cannot choose the best weights. Give watch "
                    f'settings={{"stop.monitor": NAME}}, with {listing(values, "or")} as the name.',
                )
        elif selection.is_beaten_by(control.step, values):
            control.keeper.take_best(control.step, selection.best)

    def _taken(self, given: dict[str, Any]) -> dict[str, Taken]:
        values = {}
        for name, value in given.items():
            if value is None or not (name in self._names or self._admits(name)):
                continue
            try:
                values[name] = value if type(value) is float else taken(value)
            except (TypeError, ValueError, OverflowError) as error:
                self._control.remark(
                    name, f"{name} is not recorded, since it is {error}. Give one number, such as its mean."
                )
        if type(accuracy := values.get("accuracy")) is float and accuracy > 1:
            self._control.remark(
                "share", f"accuracy is {accuracy:g}, and is shown as {accuracy:.0%}. Give it from 0 to 1."
            )
        return values

    def _admits(self, name: str) -> bool:
        if len(self._names) < MOST_NAMES:
            self._names.add(name)
        else:
            self._control.remark(
                "names", f"{name} and any later names are not recorded. Use at most {MOST_NAMES} names."
            )
        return name in self._names

    def _stop_loop(self) -> None:
        """Leave a loop that takes no notice of a stop. The first stop does so only if that loses no weights."""
        control = self._control
        self._stops_seen = control.stops
        if control.stops == 1 and self._is_asked_about_stops:
            return
        if control.stops == 1 and not control.takes_snapshots:
            text = "Your loop does not look at run.stopping, and no snapshot would keep its weights."
            self._control.remark("stop", f"{text} Stop it again to leave it all the same.")
            return
        self._writer.tell(
            f"The run was stopped from outside after step {control.step:,}, so Trainreel leaves your loop."
        )
        self.close()
        raise _Stopped(_INTERRUPTED)

    def _give_up(self, error: Exception) -> None:
        self._writer.report_fault(error)
        self._control.takes_snapshots = False
        self._end("failed", f"Trainreel stopped watching after step {self._control.step:,}. {explain(error)}")

    def _end(self, reason: StopReason, message: str) -> None:
        if not self._is_open:
            return
        self._is_open = False
        atexit.unregister(self._close_at_exit)
        control = self._control
        with self._cleanup:
            control.release()
            with suppress(InputError):  # the run's end meets the same error, and reports it
                self._writer.call(Recording.flush_now)  # the last snapshot needs a file that takes it
            control.keeper.take(control.step, again=True)
            self._writer.ask(lambda recording: recording.end(reason, message))

    def _close_at_exit(self) -> None:
        """End a run that no `with` block held. Python keeps the error that ended a script, and a console its last."""
        is_script = not hasattr(sys, "ps1")
        self.__exit__(None, getattr(sys, "last_value", None) if is_script else None, None)


def _by_name(loss: Any, metrics: dict[str, Any]) -> dict[str, Any]:
    if isinstance(loss, Mapping):
        return {str(name): value for name, value in loss.items()} | metrics
    return metrics if loss is None else {"loss": loss, **metrics}
