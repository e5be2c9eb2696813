"""The loop. There is one, for the window, the command line and the Python API."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.events import PAUSED, TRAINING, EventListener, Refused
from trainreel.engine.experiment.records import Measurement
from trainreel.engine.settings.catalog import find_setting
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.settings.triggers import Progress, trigger
from trainreel.engine.tasks.base import note_metric_name
from trainreel.engine.training.clock import Clock, Pace
from trainreel.engine.training.commands import Change, Command, CommandQueue
from trainreel.engine.training.extension import STAGES, Extension, Moment
from trainreel.engine.training.extensions.epochs import EpochMeans
from trainreel.engine.training.extensions.validation import Validation
from trainreel.engine.training.live_settings import LiveSettings, Settings
from trainreel.engine.training.stopping import StopResult, diverged, limit_met, limit_triggers
from trainreel.engine.training.updaters.eager import Updater

_NAP_SECONDS = 0.02
_EARLY_SNAPSHOTS = trigger(["1 s", "2 s", "4 s", "8 s", "16 s"])
"""A model learns most in its first seconds, so a kill then should not leave it untrained."""


class Checkpointer(Protocol):
    def snapshot(self) -> None: ...

    def note_best(self) -> None:
        """The present step is the best so far."""


class Trainer:
    """`log` is given each new edit once, for the file. `report` is told of every edit as it applies."""

    def __init__(
        self,
        updater: Updater,
        steering: LiveSettings,
        validation: Validation,
        extensions: Sequence[Extension],
        clock: Clock,
        commands: CommandQueue,
        report: EventListener,
        log: Callable[[Edit], None],
    ) -> None:
        self.updater = updater
        self.steering = steering
        self.validation = validation
        self.clock = clock
        self._epochs = EpochMeans(report)
        self.extensions = sorted([validation, self._epochs, *extensions], key=lambda one: STAGES.index(one.stage))
        self._commands = commands
        self._report = report
        self._log = log
        self._pace = Pace()
        self._paused = self._stopped = self._past_a_limit = False
        self._single_steps = 0
        self._configured: Settings | None = None
        self._recorded: set[str] = set()
        self._seconds_seen: float | None = None

    def run(self, checkpointer: Checkpointer, until: int | None = None) -> StopResult:
        """With `until`, it ends at that step, and not before, whatever the limits say."""
        while not isinstance(steps := self._wait_for_steps(checkpointer, until), StopResult):
            before, reached = self._take_block(steps)
            if self.updater.diverged:
                return diverged(self.updater.step)
            if reached.bests > before.bests:
                checkpointer.note_best()
            period = trigger(self.steering.now.recipe.training.snapshot_period)
            if period.fires(before, reached) or (period.unit == "second" and _EARLY_SNAPSHOTS.fires(before, reached)):
                checkpointer.snapshot()
        return steps

    def replay_block(self, until: int) -> None:
        """The same steps as `run` takes, with no commands, limits, pace or snapshots."""
        self.apply_edits()
        self.clock.run(True)
        self._take_block(self._steps_until_due(until))
        self.clock.run(False)
        self._stopped, self._seconds_seen = False, None

    def progress(self) -> Progress:
        return Progress(self.updater.step, self.updater.epoch, self.clock.seconds(), self.validation.best.count)

    def limit_met(self) -> StopResult | None:
        stop = self.steering.now.recipe.stop
        return limit_met(stop, self.progress(), self._epochs.losses, self.validation.best.misses)

    def apply_edits(self) -> None:
        for edit in self.steering.apply_due(self.updater.step):
            self.updater.order = self.updater.stages.order(self.steering.now.recipe)
            self._report(edit)

    def moment(self) -> Moment:
        latest = self.validation.latest
        return Moment(
            self.updater.step,
            float(self.updater.epoch),
            self.updater.model,
            dict(latest.values) if latest else {},
            lambda key: self.steering.now.value(find_setting(key).key),
            self._edit_for_extension,
            self._record,
            self._stop,
        )

    def _take_block(self, at_most: int) -> tuple[Progress, Progress]:
        """Steps, and then the extensions that are due. Returns the progress before and after."""
        before = self.progress()
        before = before if self._seconds_seen is None else replace(before, seconds=self._seconds_seen)
        self._advance(at_most)
        reached = self.progress()
        for extension in () if self.updater.diverged else self.extensions:
            if trigger(extension.period).fires(before, reached):
                extension.run(self.moment())
                reached = replace(reached, bests=self.validation.best.count)
        self._seconds_seen = reached.seconds
        return before, reached

    def _wait_for_steps(self, checkpointer: Checkpointer, until: int | None) -> int | StopResult:
        """Obeys commands until the run may advance, and says by how many steps at most."""
        nap = 0.0
        while True:
            self.apply_edits()
            for command in self._commands.received(nap):
                self._obey(command, checkpointer)
            self._commands.between_blocks()
            if ending := self.limit_met():
                self._past_a_limit |= self.updater.step < (until or 0)
                if not self._past_a_limit:
                    return ending
            if self._stopped or self._commands.stops or self.updater.step == until:
                return StopResult("stopped", f"The run was stopped at step {self.updater.step:,}.")
            if (allowed := self._allowed_steps()) >= 1:
                return int(min(allowed, self._steps_until_due(until)))
            self._report(PAUSED if self._paused else TRAINING)
            nap = _NAP_SECONDS

    def _obey(self, command: Command, checkpointer: Checkpointer) -> None:
        if isinstance(command, Change):
            try:
                edit = self.steering.request(command.setting, command.value, self.progress())
            except InputError as error:
                self._report(Refused(command.setting, str(error)))
            else:
                self._log(edit)
                self.apply_edits()
        elif command == "step":
            self._paused, self._single_steps = True, self._single_steps + 1
        elif command == "proceed":
            self._paused, self._single_steps = False, 0
        elif command == "pause" and not self._paused:
            self._paused = True
            checkpointer.snapshot()

    def _allowed_steps(self) -> float:
        rate = self.steering.now.recipe.training.max_steps_per_second
        self.clock.run(not self._paused or self._single_steps > 0)
        if self._paused:
            return self._single_steps
        return math.inf if rate == "off" else self._pace.allowance(rate)

    def _steps_until_due(self, until: int | None) -> int:
        recipe, now = self.steering.now.recipe, self.progress()
        periods = [recipe.training.snapshot_period, *(extension.period for extension in self.extensions)]
        steps = [step - now.step for step in (self.steering.next_edit_step, until) if step is not None]
        for one in [*map(trigger, periods), *limit_triggers(recipe.stop)]:
            if one.unit == "step" and (mark := one.next_mark(now)) is not None:
                steps.append(int(mark) - now.step)
            elif one.unit == "epoch" and (mark := one.next_mark(now)) is not None:
                steps.append(self.updater.order.steps_to(self.updater.position, mark))
        return min(steps)

    def _advance(self, at_most: int) -> None:
        settings = self.steering.now
        if settings is not self._configured:
            self.updater.configure(settings.optimizer(self.updater.step))
            self._configured = settings
        plotted = dict.fromkeys(["optimizer.learning_rate", *settings.courses])
        constants = {key.partition(".")[2]: value for key in plotted if (value := settings.value(key)) is not None}
        self._report(TRAINING)
        steps = self.updater.advance(at_most, settings.recipe.training.shuffle, self.clock, constants)
        if self._paused:
            self._single_steps -= len(steps)
        elif (rate := settings.recipe.training.max_steps_per_second) != "off":
            self._pace.spend(len(steps), rate)
        self._epochs.add(steps)
        self._report(steps)

    def _edit_for_extension(self, setting: str, value: Any) -> None:
        # After a kill the extension runs again, and its edit is in the log already.
        if not self.steering.is_waiting(Edit.read(self.updater.step, setting, value)):
            self._log(self.steering.request(setting, value, self.progress()))

    def _record(self, name: str, value: float) -> None:
        note_metric_name(name, self._recorded)
        now = self.progress()
        values = {name: float(value.detach() if hasattr(value, "detach") else value)}
        self._report(
            Measurement(step=now.step, epoch=float(now.epoch), seconds=now.seconds, source="extension", values=values)
        )

    def _stop(self) -> None:
        self._stopped = True
