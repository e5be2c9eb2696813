"""A trainer with all its parts, and their state as one value. It knows nothing of files."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.events import EventListener
from trainreel.engine.experiment.records import Header
from trainreel.engine.progress import ProgressCallback, ignore_progress
from trainreel.engine.runs.assembly import Assembly
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.training.clock import Clock
from trainreel.engine.training.commands import CommandQueue
from trainreel.engine.training.devices import random_state, restore_random
from trainreel.engine.training.extension import Extension
from trainreel.engine.training.extensions.schedule import ScheduleCounter
from trainreel.engine.training.extensions.user import UserExtension
from trainreel.engine.training.extensions.validation import Validation
from trainreel.engine.training.live_settings import LiveSettings
from trainreel.engine.training.state import Weights
from trainreel.engine.training.trainer import Trainer

State = dict[str, Any]


class Rig:
    """Whoever drives it, a replay or a live run, sets `report`, `log` and `on_progress`."""

    def __init__(self, parts: Assembly, header: Header, own: Sequence[Extension], commands: CommandQueue) -> None:
        self.parts = parts
        self.header = header
        self.device = torch.device(parts.plan.device)
        self.report: EventListener = lambda event: None
        self.log: Callable[[Edit], None] = lambda edit: None
        self.on_progress: ProgressCallback = ignore_progress
        clock = Clock()
        steering = LiveSettings(header.recipe, parts.updater.stages.order, validates=header.data.rows["validation"] > 0)
        report: EventListener = lambda event: self.report(event)  # noqa: E731
        validation = Validation(
            parts.evaluator, parts.best, steering, clock, report, lambda *job: self.on_progress(*job)
        )
        extensions: list[Extension] = [
            ScheduleCounter(steering, setting, index, validation)
            for setting, course in steering.now.courses.items()
            for index in range(len(course.schedules))
        ]
        extensions += [UserExtension(extension, self.device) for extension in own]
        self.trainer = Trainer(
            parts.updater, steering, validation, extensions, clock, commands, report, lambda edit: self.log(edit)
        )

    def release(self) -> None:
        """Its parts refer back to it, so without this its data and weights would stay until a full collection."""
        del self.parts, self.trainer

    def state(self) -> State:
        """After the present step, and before its edits. The tensors are the run's own, not copies."""
        updater, trainer = self.parts.updater, self.trainer
        return {
            "updater": updater.state(),
            "random": random_state(self.device),
            "settings": trainer.steering.state(updater.step),
            "best": self.parts.best.state(),
            "extensions": [extension.state() for extension in trainer.extensions],
            "clock": trainer.clock.state(),
        }

    def restore(self, state: State, log: Sequence[Edit]) -> None:
        updater, trainer = self.parts.updater, self.trainer
        _check_same_model(state["updater"]["weights"], updater.model.state_dict())
        trainer.steering.restore(state["settings"], state["updater"]["step"], log)
        updater.restore(state["updater"], trainer.steering.now.recipe)
        restore_random(state["random"], self.device)
        self.parts.best.restore(state["best"])
        for extension, saved in zip(trainer.extensions, state["extensions"], strict=True):
            extension.restore(saved)
        trainer.clock.restore(state["clock"])


def _check_same_model(saved: Weights, given: Weights) -> None:
    for name in {**saved, **given}:
        shapes = [tuple(own[name].shape) if name in own else "missing" for own in (saved, given)]
        if shapes[0] != shapes[1]:
            raise InputError(f"{name} is {shapes[0]} in the run, but {shapes[1]} in this model. Give the same model.")
