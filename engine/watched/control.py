"""What a watched loop does between two steps: obeying edits, pauses, stops and roll backs, and taking snapshots."""

import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from fractions import Fraction
from queue import Empty, SimpleQueue
from typing import Any

from trainreel.engine.errors import InputError, explain, listing
from trainreel.engine.experiment.following import Recorded, Request
from trainreel.engine.experiment.records import ExternalHeader, Note
from trainreel.engine.monitoring.recovery import RATE
from trainreel.engine.settings.knobs import knob_key
from trainreel.engine.settings.recipe import Edit, Recipe
from trainreel.engine.settings.triggers import RunProgress
from trainreel.engine.training.clock import Clock
from trainreel.engine.training.serialization import Packed
from trainreel.engine.watched.keeping import Selection, SnapshotKeeper
from trainreel.engine.watched.parts import LoopParts
from trainreel.engine.watched.ranks import Ranks
from trainreel.engine.watched.recording import Recording
from trainreel.engine.watched.snapshot import LoopSnapshot
from trainreel.engine.watched.steering import LoopSteering
from trainreel.engine.watched.values import EPOCH, Taken
from trainreel.engine.watched.writer import Writer

_NAP_SECONDS = 0.25
_LOGGED = {
    "pause": "Paused.",
    "proceed": "Continued.",
    "step": "One step was asked for.",
    "stop": "A stop was asked for.",
}
_SOME_RANKS = "Only some ranks call watch, and a command must reach all. Call it on every rank: rank 0 alone writes."


class LoopControl:
    """The state of a watched loop, on the training thread. Every rank has one, and all obey the same requests."""

    header: ExternalHeader
    recipe: Recipe
    """The run's settings, with the values as last typed."""
    selection: Selection

    def __init__(self, parts: LoopParts, knobs: dict[str, float], writer: Writer, cleanup: ExitStack) -> None:
        self.step = 0
        self.epoch = 0.0
        self.stops = 0
        self.clock = Clock()
        self.steering = LoopSteering(parts.optimizers, self._adopt, cleanup)
        self.keeper = SnapshotKeeper(writer, self._capture)
        self.requests: SimpleQueue[Request] = SimpleQueue()
        """Other processes' requests, which the writer's thread puts here."""
        self.ranks: Ranks | None = None
        self.takes_snapshots = False
        self._parts = parts
        self._knobs = knobs
        self._writer = writer
        self._remarks: set[str] = set()
        self._single_steps = self._steps_since_meeting = 0
        self._unedited: tuple[int, dict[str, Any], Recipe] | None = None
        """The last step at which there was an edit, with the steering and the settings from before it."""

    def begin(self, header: ExternalHeader) -> None:
        """Take the run's header, which is known only once the optimizers' settings have been read."""
        self.header, self.recipe = header, header.recipe
        self.selection = Selection(self.recipe.stop)
        self.takes_snapshots = "roll_back" in header.abilities

    def log(self, item: Recorded, *, at_once: bool = False) -> None:
        self._writer.ask(lambda recording: recording.add(item), at_once=at_once)

    def remark(self, subject: str, text: str) -> None:
        """Tell the user, in the run's log and in the script's, once for each subject."""
        if subject not in self._remarks:
            self._remarks.add(subject)
            self.log(Note(step=self.step, text=text, is_warning=True))
            self._writer.tell(text)

    def end_step(self, values: dict[str, Taken]) -> None:
        """Record a step, do what is due after it, and wait for as long as the loop is paused."""
        if (rate := self.steering.end_step()) is not None:
            values.setdefault("learning_rate", rate)
        if type(epoch := values.get(EPOCH)) is float:
            self.epoch = epoch
        self.step += 1
        keeper, seconds = self.keeper, self.clock.seconds()
        self._writer.waiting.append((self.step, seconds, values))
        if seconds >= keeper.due_seconds or self.step >= keeper.due_step or self.epoch >= keeper.due_epoch:
            self.take_snapshot()
        if self.ranks is not None:
            self._steps_since_meeting += 1
            if not self._writer.is_paused and self._steps_since_meeting < (self.ranks.steps_apart or 1):
                return
        elif self.requests.empty() and not self._writer.is_paused:
            return
        self._obey_all(wait=False)
        if self._is_held():
            self.clock.set_running(False)
            keeper.take(self.step)
            while self._is_held():
                self._obey_all(wait=True)
            self.clock.set_running(True)
        self._single_steps = max(self._single_steps - 1, 0)

    def take_snapshot(self) -> None:
        self.keeper.take(self.step)
        self._plan_snapshots()

    def release(self) -> None:
        """End any pause, and let the other ranks go on without this one. The loop is not steered after this."""
        self._writer.is_paused = False
        ranks, self.ranks = self.ranks, None
        if ranks is not None:
            with suppress(RuntimeError):  # the process group may be gone
                ranks.leave()

    def _is_held(self) -> bool:
        return self._writer.is_paused and not self._single_steps

    def _plan_snapshots(self) -> None:
        epoch = Fraction(self.epoch if math.isfinite(self.epoch) else 0)
        self.keeper.plan(self.recipe.training.snapshot_period, RunProgress(self.step, epoch, self.clock.seconds()))

    def _obey_all(self, *, wait: bool) -> None:
        requests = [] if self.ranks and self.ranks.rank else self._received(wait=wait)
        if self.ranks is not None:
            if requests and not self.ranks.has_all:
                for request in requests:
                    self._refuse(request, _SOME_RANKS)
                requests = []
            requests = self.ranks.meet(requests, self._steps_since_meeting)
            self._steps_since_meeting = 0
            self._writer.is_paused &= self.ranks.steps_apart is not None
        for request in requests:
            try:
                self._obey(request)
            except InputError as error:
                self._refuse(request, str(error))

    def _received(self, *, wait: bool) -> list[Request]:
        requests = []
        with suppress(Empty):
            requests.append(self.requests.get(wait, _NAP_SECONDS))
            while True:
                requests.append(self.requests.get_nowait())
        if self._writer.is_paused and not self._writer.is_in_touch:  # nobody could end the pause
            requests.append(Request(command="proceed"))
        return requests

    def _obey(self, request: Request) -> None:
        if request.command == "edit":
            edit = self._read_edit(request.setting, request.value)
            if edit.steers:  # so that a bad edit can be rolled back to its very step
                self.keeper.take(self.step)
            if edit.setting == RATE and (text := self.steering.warning_of_rise(edit.value)):
                self.log(Note(step=self.step, text=text))
            self._apply(edit)
        elif request.command == "roll_back":
            self._roll_back(request.step, request.changes)
        else:
            self.stops += request.command == "stop"
            self._single_steps = self._single_steps + 1 if request.command == "step" else 0
            self._writer.is_paused = request.command in ("pause", "step") and not self.stops
            self.log(Note(step=self.step, text=_LOGGED[request.command], command=request.command), at_once=True)

    def _refuse(self, request: Request, reason: str) -> None:
        self.log(Note(step=self.step, text=reason, refused=request.setting or request.command), at_once=True)

    def _read_edit(self, key: str, value: Any) -> Edit:
        edit = Edit.read(self.step, key, value)
        if edit.setting not in self.header.settings:
            raise InputError(f"This loop has no {edit.setting} to edit. It has {listing(self.header.settings)}.")
        return edit

    def _apply(self, edit: Edit) -> None:
        self._unedited = self._before_edits()
        self.recipe = self.recipe.edited([edit])
        section, _, name = edit.setting.partition(".")
        if section == "optimizer":
            self.steering.configure(self.recipe.optimizer, {name})
        self._set_knobs([edit.setting])
        self._plan_snapshots()
        self.log(edit, at_once=True)

    def _before_edits(self) -> tuple[int, dict[str, Any], Recipe]:
        if self._unedited is not None and self._unedited[0] == self.step:
            return self._unedited
        return self.step, self.steering.state_dict(), self.recipe

    def _set_knobs(self, keys: list[str]) -> None:
        self._knobs.update({name: self.recipe[key] for name in self._knobs if (key := knob_key(name)) in keys})

    def _adopt(self, name: str, value: Any) -> None:
        """Log the value that the loop's own code has put in the place of an edit. It never raises."""
        with suppress(InputError):
            self._apply(self._read_edit(f"optimizer.{name}", value))
            text = (
                f"Your code has set the {name.replace('_', ' ')} to {value:g}, which replaces your edit. "
                "A further edit will scale whatever your code sets."
            )
            self.log(Note(step=self.step, text=text))

    def _capture(self) -> Packed | None:
        if not self.takes_snapshots or self._parts.is_lazy:
            return None
        _, steering, recipe = self._before_edits()
        try:
            return self._parts.packed(steering, {key: recipe[key] for key in self.header.settings})
        except Exception as error:  # the curves and the controls are worth keeping
            self.takes_snapshots = False
            text = f"A snapshot failed, and no more will be taken. {explain(error)}"
            self.log(Note(step=self.step, text=text))
            self._writer.warn(text)
            return None

    def _roll_back(self, step: int, changes: Mapping[str, Any]) -> None:
        """Put a snapshot into the loop. All that can refuse does so first, on rank 0, and then nothing has changed."""
        edits = [self._read_edit(key, value).model_copy(update={"step": step}) for key, value in changes.items()]
        self.keeper.take(self.step, again=True)
        share: Callable[[Any], Any] = self.ranks.shared if self.ranks else lambda value: value
        content = None
        try:
            content = self._writer.call(lambda recording: self._branch(recording, step))
        finally:
            content = share(content)
        if content is None:
            return
        snapshot = LoopSnapshot.from_bytes(content[0])
        self._parts.load(snapshot)
        before, self.recipe = self.recipe, self.recipe.changed(snapshot.settings)
        self.steering.load_state_dict(snapshot.steering, self.recipe.optimizer)
        self._set_knobs([key for key in self.header.settings if before[key] != self.recipe[key]])
        self.selection.go_back(step)
        self.keeper.go_back(step, self.selection.best.step)
        text = (
            f"Rolled back from step {self.step:,}. The script's data order, schedulers and counters go on from there, "
            "so this is not an exact replay."
        )
        self.step, self._unedited = step, None
        self.clock.set(content[1])
        self.clock.set_running(not self._is_held())
        self._plan_snapshots()
        self.log(Note(step=step, text=text, command="roll_back"), at_once=True)
        for edit in edits:
            self._apply(edit)

    def _branch(self, recording: Recording, step: int) -> tuple[bytes, float]:
        """Start the new run in the file, and return its first snapshot and its time. The training thread is waiting."""
        reel = recording.reel
        reel.check_snapshot(recording.number, step)
        content = reel.snapshot(recording.number, step)
        if reason := self._parts.why_not_loadable(LoopSnapshot.from_bytes(content)):
            raise InputError(f"The loop cannot go back to step {step:,}. {reason}")
        return content, recording.roll_back(step, content, self.selection.best_by(step))
