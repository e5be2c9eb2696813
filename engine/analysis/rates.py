"""A range test: a copy of the run trains with a rising learning rate, until its loss blows up."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from trainreel.engine.analysis.examining import some_rows
from trainreel.engine.arrays import Values
from trainreel.engine.errors import InputError
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.rig import Rig
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.training.clock import Clock
from trainreel.engine.training.devices import preserve_rng_and_modes

_STEPS = 120
_LOWEST, _HIGHEST = 1e-4, 1e4
"""Times the optimizer's default rate."""
_BLOWN_UP = 4
_SAFETY = 10


@dataclass(frozen=True)
class RangeTest:
    step: int
    """That it started from."""
    method: str
    present: float
    rates: Values
    losses: Values
    """After the step at each rate, always on the same rows, so that the luck of the batch is left out."""
    suggestion: float | None


def range_test(rig: Rig, on_progress: ProgressCallback) -> RangeTest:
    updater, settings = rig.trainer.updater, rig.trainer.steering.now
    method, optimizer = settings.recipe.method, settings.optimizer(updater.step)
    if optimizer.learning_rate is None:
        raise InputError(f"{method.title} has no learning rate. Choose another optimizer to find one for.")
    rates = method.defaults["learning_rate"] * np.geomspace(_LOWEST, _HIGHEST, _STEPS)
    with preserve_rng_and_modes(updater.model, rig.device):
        twin, rows = updater.copy(settings.recipe), min(rig.parts.evaluator.batch_size, 256)
        twin.model.train()
        [fixed] = some_rows(twin, rows, rows)

        def loss() -> float:
            with preserve_rng_and_modes(twin.model, rig.device), torch.no_grad():
                torch.manual_seed(0)  # the same dropout masks each time
                batch = fixed._replace(inputs=fixed.inputs.clone())
                return float(twin.stages.objective.training_step(twin.model, batch, None, Metrics())[0])

        first, losses = loss(), list[float]()
        for rate in rates.tolist():
            on_progress("Trying rates", len(losses) / _STEPS)
            twin.configure(optimizer.model_copy(update={"learning_rate": rate}))
            twin.advance(1, settings.recipe.training.shuffle, Clock(), {})
            if not (latest := loss()) < first + _BLOWN_UP * abs(first):
                losses += [latest] if math.isfinite(latest) else []
                break
            losses.append(latest)
    tried = rates[: len(losses)]
    return RangeTest(
        updater.step,
        method.title,
        optimizer.learning_rate,
        tried,
        np.array(losses),
        _suggestion(tried, np.array(losses)),
    )


def _suggestion(rates: Values, losses: Values) -> float | None:
    """A tenth of the last rate before the loss climbs away from its lowest."""
    if len(losses) < 3 or not np.ptp(losses):
        return None
    lowest = int(losses.argmin())
    climbed = losses[lowest:] > losses[lowest] + 0.02 * (losses[0] - losses[lowest]) + 0.05 * abs(losses[lowest])
    edge = lowest + int(climbed.argmax()) - 1 if climbed.any() else lowest
    return float(f"{rates[edge] / _SAFETY:.1g}")
