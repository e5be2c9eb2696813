"""The training loop. There is one, for the window, the command line and the Python API."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from trainreel.engine.data.watching import FileChanged
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.events import PAUSED, TRAINING, Refused
from trainreel.engine.experiment.records import Measurement, Note
from trainreel.engine.settings.catalog import find_setting
from trainreel.engine.settings.fixes import FIX_KEYS
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.settings.triggers import RunProgress, trigger
from trainreel.engine.tasks.metrics import claim_metric_name
from trainreel.engine.training.clock import Clock, Pacer
from trainreel.engine.training.commands import Change, Command, CommandQueue
from trainreel.engine.training.evaluation import Evaluator
from trainreel.engine.training.extension import STAGES, Extension, Moment
from trainreel.engine.training.extensions.epochs import EpochMeans
from trainreel.engine.training.extensions.schedule import schedule_counters
from trainreel.engine.training.extensions.user import wrap_user_extensions
from trainreel.engine.training.extensions.user_schedulers import scheduler_steppers
from trainreel.engine.training.extensions.validation import BestWeights, Validation
from trainreel.engine.training.fix_notes import note_on_edit, yardstick
from trainreel.engine.training.listener import Checkpointer, TrainerListener
from trainreel.engine.training.live_settings import LiveSettings, SettingsInForce
from trainreel.engine.training.snapshot import Snapshot
from trainreel.engine.training.snapshot_migration import extensions_by_name
from trainreel.engine.training.stopping import StopResult, diverged, limit_met, limit_triggers
from trainreel.engine.training.torch_state import random_state, restore_random
from trainreel.engine.training.updaters.base import Updater

_NAP_SECONDS = 0.02
_EVALUATION_ROWS = 256
_EARLY_SNAPSHOTS = trigger(["1 s", "2 s", "4 s", "8 s", "16 s"])
"""Extra snapshots in a run's first seconds, when it learns most, so that an early kill does not lose all of it."""


class Trainer:
    """Owns a run's state, and advances it: obey commands, take a block of steps, run the extensions that are due.

    It is whole once it is made. The updater brings the model, the task, the loader, the optimizer and the recipe.
    """

    def __init__(self, updater: Updater, best: BestWeights, extensions: Sequence[Extension] = ()) -> None:
        self.updater = updater
        self.model, self.task, self.loader = updater.model, updater.task, updater.loader
        self.parts, self.device = updater.parts, self.task.device
        self.best = best
        self.clock = Clock()
        validates, knobs = self.loader.rows("validation") > 0, self.task.functions.knobs
        self.settings = LiveSettings(
            updater.recipe, updater.sampler_for, validates=validates, checked=updater.checked, knobs=knobs
        )
        self.evaluator = _evaluator(updater)
        updater.follow(updater.recipe)
        self._yardstick = yardstick(updater.data, updater.recipe)
        """The `yardstick` of the validations among which the best weights were chosen."""
        self.validation = Validation(self.evaluator, best, self.settings, self.clock, updater.averaged)
        self._epochs = EpochMeans()
        built_in = [self.validation, self._epochs, *schedule_counters(self.settings, self.validation)]
        everything = [*built_in, *scheduler_steppers(updater), *wrap_user_extensions(extensions, self.device)]
        self.extensions = sorted(everything, key=lambda extension: STAGES.index(extension.stage))
        self._pacer = Pacer()
        self._stop_asked = self._past_a_limit = False
        self._configured: SettingsInForce | None = None
        self._recorded_names: set[str] = set()
        self._seconds_seen: float | None = None

    @property
    def step(self) -> int:
        return self.updater.step

    def fit(
        self, commands: CommandQueue, listener: TrainerListener, checkpointer: Checkpointer, until: int | None = None
    ) -> StopResult:
        """Train until a limit is met or the run is stopped. With `until`, end at that step whatever the limits say."""
        wait = 0.0
        while True:
            self.apply_edits(listener)
            for command in commands.received(wait):
                self._obey(command, listener, checkpointer)
            commands.between_blocks()
            if result := self._reason_to_stop(commands, until):
                return result
            self.clock.set_running(not self._pacer.paused or self._pacer.single_steps > 0)
            allowed = self._pacer.allowance(self.settings.now.recipe.training.max_steps_per_second)
            wait = _NAP_SECONDS if allowed < 1 else 0.0
            if wait:
                listener.on_event(PAUSED if self._pacer.paused else TRAINING)
                continue
            at_most = int(min(allowed, self._steps_until_due(until), self._steps_with_data(checkpointer)))
            before, after = self._take_block(at_most, listener)
            if self.updater.diverged:
                return diverged(self.step)
            self._checkpoint(before, after, checkpointer)

    def replay_block(self, until: int, listener: TrainerListener) -> None:
        """Take the same steps as `fit` would, with no commands, limits, pace or snapshots."""
        self.apply_edits(listener)
        self.clock.set_running(True)
        self._take_block(self._steps_until_due(until), listener)
        self.clock.set_running(False)
        self._stop_asked = False
        self._seconds_seen = None

    def progress(self) -> RunProgress:
        return RunProgress(self.step, self.updater.epoch, self.clock.seconds(), self.best.count)

    def limit_met(self) -> StopResult | None:
        misses = 0 if self._has_new_yardstick else self.best.misses
        return limit_met(self.settings.now.recipe.stop, self.progress(), self._epochs.losses, misses)

    def apply_edits(self, listener: TrainerListener | None = None) -> None:
        """Apply the edits that wait for the present step."""
        before = self.updater.data
        for edit in self.settings.apply_due(self.step):
            self.updater.follow(self.settings.now.recipe)
            self.updater.note_edit(edit.setting)
            if listener is not None:
                listener.on_event(edit)
        if listener is None or self.updater.data is before:
            return
        if note := note_on_edit(self.step, before, self.updater.data, self.settings.now.recipe, self._yardstick):
            listener.on_event(note)

    def forget_outdated_scores(self) -> bool:
        """Restart the choice of the best weights if fixes have changed what validation measures, and say if they have.

        This waits for the next step or the final scores, so that a snapshot still holds the state before its edits.
        """
        if not self._has_new_yardstick:
            return False
        self._yardstick = yardstick(self.updater.data, self.updater.recipe)
        for extension in self.extensions:
            extension.forget_scores()
        return True

    @property
    def _has_new_yardstick(self) -> bool:
        return yardstick(self.updater.data, self.updater.recipe) != self._yardstick

    def moment(self, listener: TrainerListener) -> Moment:
        """Return the run as an extension sees it now."""
        latest = self.validation.latest
        return Moment(
            step=self.step,
            epoch=float(self.updater.epoch),
            model=self.model,
            validation=dict(latest.values) if latest else {},
            setting=self.present_value,
            edit=partial(self._edit_for_extension, listener),
            record=partial(self._record, listener),
            stop=self._ask_to_stop,
        )

    def present_value(self, setting: str) -> Any:
        """Return a setting with its schedules applied, the user's own schedulers too."""
        key, settings = find_setting(setting).key, self.settings.now
        if key in FIX_KEYS:  # a list or table of the caller's own, to add to, also while there are no fixes
            return settings.recipe.fixes.as_settings()[key]
        is_in_force = self._configured is not None and self._configured.value(key) == settings.value(key)
        by_user = self.updater.scheduled_by_user(key) if is_in_force else None
        return settings.value(key) if by_user is None else by_user

    def state_dict(self) -> Snapshot:
        """Return all state after the present step and before its edits. The tensors are the run's own, not copies."""
        return Snapshot(
            updater=self.updater.state_dict(),
            random=random_state(self.device),
            settings=self.settings.state_dict(self.step),
            best=self.best.state_dict(),
            extensions={extension.name: extension.state_dict() for extension in self.extensions},
            clock=self.clock.state_dict(),
        )

    def load_state_dict(self, state: Snapshot, edits: Sequence[Edit]) -> None:
        """Go back to a snapshot. `edits` is the run's whole log, of which those from that step on will apply."""
        self.settings.load_state_dict(state.settings, state.step, edits)
        self.updater.load_state_dict(state.updater, self.settings.now.recipe)
        self._configured = None
        self._yardstick = yardstick(self.updater.data, self.updater.recipe)
        restore_random(state.random, self.device)
        self.best.load_state_dict(state.best)
        self.clock.load_state_dict(state.clock)
        saved = extensions_by_name(state.extensions, [extension.name for extension in self.extensions])
        for extension in self.extensions:
            if extension.name in saved:
                extension.load_state_dict(saved[extension.name])

    def _obey(self, command: Command, listener: TrainerListener, checkpointer: Checkpointer) -> None:
        pacer = self._pacer
        if isinstance(command, Change):
            try:
                edit = self.settings.request(command.setting, command.value, self.progress())
            except InputError as error:
                listener.on_event(Refused(command.setting, str(error)))
            else:
                listener.on_new_edit(edit)
                self.apply_edits(listener)
        elif command == "step":
            pacer.paused = True
            pacer.single_steps += 1
        elif command == "proceed":
            pacer.paused = False
            pacer.single_steps = 0
        elif command == "pause" and not pacer.paused:
            pacer.paused = True
            checkpointer.snapshot()

    def _reason_to_stop(self, commands: CommandQueue, until: int | None) -> StopResult | None:
        if limit := self.limit_met():
            self._past_a_limit |= self.step < (until or 0)
            if not self._past_a_limit:
                return limit
        if self._stop_asked or commands.stops or self.step == until:
            return StopResult("stopped", f"The run was stopped at step {self.step:,}.")
        return None

    def _steps_until_due(self, until: int | None) -> int:
        """Return the steps to the next edit, extension, snapshot or limit. A block ends there."""
        recipe, now = self.settings.now.recipe, self.progress()
        periods = [recipe.training.snapshot_period, *(extension.period for extension in self.extensions)]
        steps = [step - now.step for step in (self.settings.next_edit_step, until) if step is not None]
        for due in [*map(trigger, periods), *limit_triggers(recipe.stop)]:
            if due.unit == "step" and (mark := due.next_firing(now)) is not None:
                steps.append(int(mark) - now.step)
            elif due.unit == "epoch" and (mark := due.next_firing(now)) is not None:
                steps.append(self.updater.sampler.steps_to(self.updater.position, mark))
        return min(steps)

    def _steps_with_data(self, checkpointer: Checkpointer) -> int:
        """Wait for the next batch, and return the steps whose rows have been read. A block ends there too."""
        sampler = self.updater.sampler
        spans, _ = sampler.next_batch(self.updater.position, self.settings.now.recipe.training.shuffle)
        try:
            with self.updater.data_wait:
                return max(self.loader.wait_for(spans) // sampler.batch_size, 1)
        except FileChanged:
            checkpointer.snapshot()  # nothing of the next step has happened, so the state is sound
            raise

    def _take_block(self, at_most: int, listener: TrainerListener) -> tuple[RunProgress, RunProgress]:
        """Take steps, and then run the extensions that are due. Return the progress before and after."""
        before = self.progress()
        if self._seconds_seen is not None:  # so that a timed period that ended between blocks still fires
            before = replace(before, seconds=self._seconds_seen)
        self._advance(at_most, listener)
        after = self.progress()
        for extension in () if self.updater.diverged else self.extensions:
            if trigger(extension.period).fires(before, after):
                extension.run(self.moment(listener), listener)
                after = replace(after, bests=self.best.count)
        self._seconds_seen = after.seconds
        return before, after

    def _advance(self, at_most: int, listener: TrainerListener) -> None:
        self.forget_outdated_scores()
        settings = self.settings.now
        if settings is not self._configured:
            self.updater.configure(settings.optimizer(self.step))
            self._configured = settings
        listener.on_event(TRAINING)
        block = self.updater.advance(at_most, settings.recipe.training.shuffle, self.clock, settings.plotted())
        self._pacer.spend(len(block), settings.recipe.training.max_steps_per_second)
        self._epochs.add(block)
        listener.on_event(block)

    def _checkpoint(self, before: RunProgress, after: RunProgress, checkpointer: Checkpointer) -> None:
        if after.bests > before.bests:
            checkpointer.note_best()
        period = trigger(self.settings.now.recipe.training.snapshot_period)
        if period.fires(before, after) or (period.unit == "second" and _EARLY_SNAPSHOTS.fires(before, after)):
            checkpointer.snapshot()

    def _edit_for_extension(self, listener: TrainerListener, setting: str, value: Any) -> None:
        try:
            # After a kill the extension runs again, and its edit is in the log already.
            if not self.settings.is_waiting(Edit.read(self.step, setting, value)):
                listener.on_new_edit(self.settings.request(setting, value, self.progress()))
        except InputError as error:
            if find_setting(setting).key not in FIX_KEYS:
                raise
            # Which ids it picks may depend on the run so far, so one that is wrong should not cost that run.
            listener.on_event(Note(step=self.step, text=f"An extension's edit is refused. {error}", is_warning=True))

    def _record(self, listener: TrainerListener, name: str, value: float) -> None:
        claim_metric_name(name, self._recorded_names)
        now = self.progress()
        values = {name: float(value.detach() if hasattr(value, "detach") else value)}
        listener.on_event(
            Measurement(step=now.step, epoch=float(now.epoch), seconds=now.seconds, source="extension", values=values)
        )

    def _ask_to_stop(self) -> None:
        self._stop_asked = True


def _evaluator(updater: Updater) -> Evaluator:
    task, rows = updater.task, updater.sampler.rows_at_once
    # With no gradients to keep, a larger batch fits. But a user's step may compare the samples of a batch.
    if not (task.traits.carries_state or task.functions.step_for(is_training=False)):
        rows = max(rows, min(4 * rows, _EVALUATION_ROWS))
    return Evaluator(updater.parts, task, updater.loader, rows, begin_batch=updater.begin_scoring)
