"""A run in progress: a trainer joined to its file, from the first snapshot to the closing scores."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from trainreel.engine.data.report import SPLITS
from trainreel.engine.errors import Cancelled, InputError, explain
from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.records import Header, Measurement, Note, Outcome, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.steps import Steps
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.training.assembly import Assembly
from trainreel.engine.training.clock import Clock
from trainreel.engine.training.controls import Controls
from trainreel.engine.training.devices import looking, random_state, restore_random
from trainreel.engine.training.events import Activity, Event, Report, Saved, Started
from trainreel.engine.training.extension import Extension
from trainreel.engine.training.extensions.own import OwnExtension
from trainreel.engine.training.extensions.schedule import ScheduleCounter
from trainreel.engine.training.extensions.validation import Validation
from trainreel.engine.training.state import Weights, pack, unpack, weights_sha256
from trainreel.engine.training.steering import Steering
from trainreel.engine.training.stopping import Ending
from trainreel.engine.training.trainer import Trainer


class LiveRun:
    """Made by `launch`. All its methods belong to the training thread, between blocks."""

    def __init__(
        self,
        parts: Assembly,
        header: Header,
        recorder: Recorder,
        own: Sequence[Extension],
        controls: Controls,
        report: Report,
        lock: ExitStack,
    ) -> None:
        self.error: Exception | None = None
        """What made the run fail."""
        self.recorder = recorder
        self._parts = parts
        self._header = header
        self._controls = controls
        self._listener = report
        self._lock = lock
        self._device = torch.device(parts.plan.device)
        self._saved = Outcome()
        clock = Clock()
        validates = header.data.rows["validation"] > 0
        steering = Steering(header.recipe, parts.updater.order.epochs_per_step, validates=validates)
        validation = Validation(parts.evaluator, parts.best, steering, clock, self._report, self._watch)
        extensions: list[Extension] = [
            ScheduleCounter(steering, setting, index, validation)
            for setting, course in steering.now.courses.items()
            for index in range(len(course.schedules))
        ]
        extensions += [OwnExtension(extension, self._device) for extension in own]
        self.trainer = Trainer(
            parts.updater, steering, validation, extensions, clock, controls, self._report, recorder.add
        )

    def train(self) -> Run:
        """Trains until the run ends, for whatever reason, and leaves the model with the scored weights."""
        with ExitStack() as finishing:
            for extension in self.trainer.extensions:
                finishing.callback(extension.finish)
            self._begin()
            try:
                ending = self.trainer.run(self.snapshot)
                self.trainer.clock.run(False)
                if ending.reason != "diverged":
                    self.snapshot()
            except Cancelled:
                ending = Ending("stopped", f"The run was stopped, and goes on from step {self._saved.saved_step:,}.")
            except Exception as error:
                self.error = error
                ending = Ending("failed", f"Training failed after step {self._parts.updater.step:,}. {explain(error)}")
            self._end(ending)
        return Reel(self.recorder.path).run(self.recorder.run)

    def snapshot(self) -> None:
        updater, trainer = self._parts.updater, self.trainer
        state: dict[str, Any] = {
            "updater": updater.state(),
            "random": random_state(self._device),
            "settings": trainer.steering.state(updater.step),
            "best": self._parts.best.state(),
            "extensions": [extension.state() for extension in trainer.extensions],
            "clock": trainer.clock.state(),
        }
        content = pack(state)
        digest = weights_sha256(state["updater"]["weights"])
        saved = self._standing(Outcome(saved_step=updater.step, weights_sha256=digest, epochs=float(updater.epoch)))
        self.recorder.snapshot(saved, content, self._header.recipe.training.snapshot_budget_mb * 2**20)
        self._saved = saved
        self._report(Saved(updater.step))

    def restore(self, state: dict[str, Any], log: Sequence[Edit]) -> None:
        updater, trainer = self._parts.updater, self.trainer
        _check_same_model(state["updater"]["weights"], updater.model.state_dict())
        updater.restore(state["updater"])
        restore_random(state["random"], self._device)
        trainer.steering.restore(state["settings"], updater.step, log)
        self._parts.best.restore(state["best"])
        for extension, saved in zip(trainer.extensions, state["extensions"], strict=True):
            extension.restore(saved)
        trainer.clock.restore(state["clock"])

    def save(self, destination: Path | None = None) -> None:
        """Puts the present state on disk. With a destination, the run then goes on in a copy of its file."""
        self.snapshot()
        self.recorder.wait()
        if destination is not None:
            with ExitStack() as lock:
                lock.enter_context(holding(destination))
                self.recorder.move_to(destination)
                self._lock.close()
                self._lock.enter_context(lock.pop_all())

    @contextmanager
    def held(self) -> Iterator[None]:
        """For other work between blocks, which takes none of the run's time or random numbers."""
        self.trainer.clock.run(False)
        with looking(self._parts.updater.model, self._device):
            yield

    def _begin(self) -> None:
        """Nothing reaches the file before the first snapshot, so a stored run can always resume."""
        trainer, listener = self.trainer, self._listener
        self._listener = lambda event: listener(event) if isinstance(event, Activity) else held.append(event)
        held: list[Event] = []
        if not self.recorder.run:
            trainer.validation.run(trainer.moment())
        self.recorder.create()
        self.save()
        self._listener = listener
        samples = self._parts.updater.order.usable * self._parts.samples_per_row
        reel, number = Reel(self.recorder.path), self.recorder.run
        listener(Started(reel.run(number), reel.history(number).steps, samples))
        for event in held:
            if not isinstance(event, Measurement):  # those came with the run
                listener(event)

    def _standing(self, saved: Outcome) -> Outcome:
        updater, best, seconds = self._parts.updater, self._parts.best, self.trainer.clock.training_seconds()
        uses_best = self._header.recipe.stop.restore_best and best.step is not None
        samples = updater.rows_used * self._parts.samples_per_row
        known = {
            "steps": updater.step,
            "best_step": best.step,
            "scored_step": best.step if uses_best else saved.saved_step,
            "samples_per_second": samples / seconds if samples and seconds else None,
        }
        return saved.model_copy(update=known)

    def _end(self, ending: Ending) -> None:
        updater, validation, best = self._parts.updater, self.trainer.validation, self._parts.best
        self.trainer.clock.run(False)
        closing, scores = None, {}
        intact = updater.step == self._saved.saved_step and ending.reason != "failed"
        try:
            with suppress(Cancelled):
                if intact and not (validation.latest and validation.latest.step == updater.step):
                    closing = validation.measure(updater.step, float(updater.epoch))
                    if closing is not None:
                        validation.select(closing)
                if self._header.recipe.stop.restore_best and best.weights is not None:
                    updater.model.load_state_dict(best.weights)
                elif not intact:
                    updater.model.load_state_dict(self._last_saved_weights())
                for split in SPLITS:
                    if self._header.data.rows[split]:
                        scores[split] = self._parts.evaluator.score(split, self._watch)
        except Exception as error:
            if self.error is None:
                self.error, ending = error, Ending("failed", f"Scoring failed. {explain(error)}")
        ended = {"stop_reason": ending.reason, "message": ending.message, "closing": closing, "scores": scores}
        outcome = self._standing(self._saved).model_copy(update=ended)
        self.recorder.end(outcome, None if best.weights is None else pack(best.weights))

    def _last_saved_weights(self) -> Weights:
        self.recorder.wait()
        content = Reel(self.recorder.path).saved("snapshots", self.recorder.run, self._saved.saved_step)
        weights: Weights = unpack(content)["updater"]["weights"]
        return weights

    def _report(self, event: Event) -> None:
        if isinstance(event, Steps | Measurement | Note):
            self.recorder.add(event)
        elif isinstance(event, Activity):
            self.recorder.commit_if_due()
        self._listener(event)

    def _watch(self, job: str, share: float) -> None:
        """A first stop lets validation and scoring finish, since cutting them short would lose results."""
        if self._controls.stops > (1 if self.recorder.run else 0):
            raise Cancelled
        self._listener(Activity(job, share))


def _check_same_model(saved: Weights, given: Weights) -> None:
    for name in {**saved, **given}:
        shapes = [tuple(own[name].shape) if name in own else "missing" for own in (saved, given)]
        if shapes[0] != shapes[1]:
            raise InputError(f"{name} is {shapes[0]} in the run, but {shapes[1]} in this model. Give the same model.")
