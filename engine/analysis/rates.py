"""A range test: a copy of the run trains with a rising learning rate, until its loss blows up."""

from dataclasses import dataclass

import numpy as np
import torch

from trainreel.engine.analysis.examining import some_batches
from trainreel.engine.arrays import Values
from trainreel.engine.errors import InputError
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.building import BuiltRun
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.step import StepContext
from trainreel.engine.training.clock import Clock
from trainreel.engine.training.torch_state import preserve_rng_and_modes
from trainreel.engine.training.updaters.eager import eager_copy

_STEPS = 120
_FIXED_ROWS = 256
_LOWEST, _HIGHEST = 1e-4, 1e4
"""The range of rates, as multiples of the optimizer's default or, for a user's own optimizer, of the run's rate."""
_USUAL_RATE = 1e-3
_BLOWN_UP = 4
_SAFETY = 10


@dataclass(frozen=True)
class RangeTest:
    """The loss at each rate that was tried, starting from the run's state at `step`."""

    step: int
    method: str
    present: float
    """The run's rate at that step."""
    rates: Values
    losses: Values
    """The loss after the step at each rate. It is always on the same rows, so the luck of the batch has no part."""

    @property
    def suggestion(self) -> float | None:
        """A tenth of the last rate before the loss climbs away from its lowest."""
        losses = self.losses
        if len(losses) < 3 or not np.ptp(losses):
            return None
        lowest = int(losses.argmin())
        climbed = losses[lowest:] > losses[lowest] + 0.02 * (losses[0] - losses[lowest]) + 0.05 * abs(losses[lowest])
        edge = lowest + int(climbed.argmax()) - 1 if climbed.any() else lowest
        return float(f"{self.rates[edge] / _SAFETY:.1g}")


def range_test(built: BuiltRun, on_progress: ProgressCallback) -> RangeTest:
    """Run the test from the trainer's present state, and leave the trainer as it was."""
    trainer = built.trainer
    settings = trainer.settings.now
    method, optimizer = settings.recipe.method, settings.optimizer(trainer.step)
    if optimizer.learning_rate is None:
        raise InputError(f"{method.title} has no learning rate. Choose another optimizer to find one for.")
    middle = method.defaults.get("learning_rate", optimizer.learning_rate or _USUAL_RATE)
    rates = middle * np.geomspace(_LOWEST, _HIGHEST, _STEPS)
    with preserve_rng_and_modes(trainer.model, trainer.device):
        copy = eager_copy(trainer.updater, settings.recipe)
        rows = min(trainer.evaluator.batch_size, _FIXED_ROWS)
        [fixed] = some_batches(built, rows, rows)

        def loss() -> float:
            with preserve_rng_and_modes(copy.model, trainer.device), torch.no_grad():
                torch.manual_seed(0)  # the same dropout masks each time
                return float(copy.task.training_step(copy.model, fixed.clone(), Metrics(), StepContext()).loss)

        first = loss()
        losses = np.empty(0)
        for rate in rates.tolist():
            on_progress("Trying rates", len(losses) / _STEPS)
            copy.note_edit("optimizer.learning_rate")
            copy.configure(optimizer.model_copy(update={"learning_rate": rate}))
            copy.advance(1, settings.recipe.training.shuffle, Clock(), {})
            losses = np.append(losses, loss())
            if not losses[-1] < first + _BLOWN_UP * abs(first):  # which includes NaN
                losses = losses if np.isfinite(losses[-1]) else losses[:-1]
                break
    present = trainer.present_value("optimizer.learning_rate")
    return RangeTest(trainer.step, method.title, present, rates[: len(losses)], losses)
