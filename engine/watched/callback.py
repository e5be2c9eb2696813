"""What the callbacks for Lightning's and Hugging Face's trainers share. It imports neither."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from trainreel.engine.settings.catalog import find_setting
from trainreel.engine.watched.logged_names import LoggedNames, validation_name
from trainreel.engine.watched.run import WatchedRun
from trainreel.engine.watched.starting import WatchOptions, start_watching

_MONITOR = "stop.monitor"


class Started(NamedTuple):
    """A run that has just begun."""

    run: WatchedRun
    monitor: str
    """The logged key that chooses the best weights, or "" if that is left to the validation loss."""
    is_resumed: bool


class TrainerRun:
    """One `fit()` or `train()` as a watched run. It takes values under the keys that the trainer logged them by."""

    def __init__(self, started: Started) -> None:
        self._run, self._monitor, self._is_resumed = started
        self._is_stopping = self._run.stopping  # reading it tells the run that this loop ends by itself
        self._names = LoggedNames(self._monitor)
        self._logged: dict[str, list[Any]] = {}

    def _add(self, logged: Mapping[str, Any]) -> None:
        """Take values for the next step. It has the mean of any that come more than once."""
        for key, value in logged.items():
            self._logged.setdefault(key, []).append(value)

    def _step(self, loss: Any, number: int, epoch: float) -> None:
        """Record the step that the trainer counts as `number`, apply any edits, and wait while the run is paused."""
        logged = {key: mean(values) for key, values in self._logged.items()}
        values = self._names.of_step(logged, loss)
        self._logged = {}
        try:
            self._run.step(**values, epoch=float(epoch), step=number if self._is_resumed else None)
        except SystemExit as error:  # two stops came at once, and the trainer can still end in good order
            if not self._run.__exit__(type(error), error, None):
                raise
        self._is_stopping = self._run.stopping

    def _validation(self, logged: Mapping[str, Any]) -> None:
        self._run.validation(**self._names.of_validation(logged))

    def _add_late(self, logged: Mapping[str, Any]) -> None:
        """Take values that came after their step was recorded. Those that steps have go with the next."""
        self._add({key: value for key, value in logged.items() if self._names.is_of_steps(key)})
        if others := {key: value for key, value in logged.items() if not self._names.is_of_steps(key)}:
            self._run.measure(**self._names.of_other(others))

    def end(self, error: BaseException | None) -> None:
        self._run.__exit__(type(error), error, None)


Run = TypeVar("Run", bound=TrainerRun)


class TrainerWatch(Generic[Run]):
    """The base of a trainer's `WatchCallback`: its arguments, and its run while the trainer trains."""

    def __init__(
        self,
        path: str | Path,
        *,
        knobs: Mapping[str, float] | None = None,
        settings: Mapping[str, Any] | None = None,
        name: str = "",
        window: bool = False,
    ) -> None:
        """Take the arguments of `trainreel.watch`. A wrong one raises `InputError`. Nothing is written yet."""
        given = {find_setting(key).key: value for key, value in (settings or {}).items()}
        self._monitor = given.get(_MONITOR)
        if isinstance(self._monitor, str):
            given[_MONITOR] = validation_name(self._monitor)
        options = WatchOptions(path=path, knobs=knobs, settings=given, name=name, window=window)
        self.knobs = knobs if isinstance(knobs, dict) else dict(knobs or {})
        """The present value of each knob. It is the dict that was given."""
        self._options = replace(options, knobs=self.knobs)
        self._run: Run | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave the run out of a copy, such as one for a new process or in a checkpoint."""
        return vars(self) | {"_run": None}

    def _start(
        self, model: Any, optimizers: Any, *, done: int, total: int | None, best_by: tuple[str, str] | None
    ) -> Started:
        """Start a run for a trainer that has taken `done` of its `total` steps.

        `best_by` is the key by which the trainer chooses its own best weights, with "min" or "max".
        """
        options, monitor = self._options, self._monitor
        if monitor is None and best_by is not None:
            monitor, direction = best_by
            adopted = {_MONITOR: validation_name(monitor), "stop.direction": direction}
            options = replace(options, settings=adopted | dict(options.settings or {}))
        self._options = replace(self._options, window=False)  # the one that opens now shows the later runs too
        left = total - done if total is not None and total > done else None
        return Started(start_watching(options, model, optimizers, left), monitor or "", is_resumed=done > 0)

    def _end(self, error: BaseException | None = None) -> None:
        run, self._run = self._run, None
        if run is not None:
            run.end(error)


def mean(values: list[Any]) -> Any:
    """Return the mean of numbers or tensors, on their own device, or None if there are none."""
    if len(values) < 2:
        return values[0] if values else None
    try:
        return sum(values) / len(values)
    except (TypeError, ValueError, RuntimeError):  # the run remarks on what is no number
        return values[-1]
