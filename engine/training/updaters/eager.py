"""How a run advances: a block of steps at a time. A block's size never affects the weights."""

from copy import deepcopy
from fractions import Fraction
from typing import Any

import numpy as np
from torch import Tensor

from trainreel.engine.arrays import Values
from trainreel.engine.data.loaders.memory import Batch, joined
from trainreel.engine.data.loaders.sampler import Position, Span
from trainreel.engine.experiment.metrics import MetricBlock, Series
from trainreel.engine.models.language import Memory
from trainreel.engine.optim.parameters import FlatParameters
from trainreel.engine.settings.optimizer import OptimizerSettings
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.tasks.metrics import HEALTH, Metrics
from trainreel.engine.training.clock import Clock
from trainreel.engine.training.updaters.fused_step import FusedStep
from trainreel.engine.training.updaters.stages import Stages

_BLOCK_SECONDS = 0.02
_Block = tuple[Values, Values, dict[str, Series]]
"""Each step's epoch, time and metrics."""


class Updater:
    def __init__(self, stages: Stages, recipe: Recipe) -> None:
        self.stages = stages
        self.model = stages.model
        self.flat = stages.flat
        self._kind = str(recipe.optimizer.kind)
        self.optimizer = stages.optimizer(self._kind)
        self.order = stages.order(recipe)
        self.step = 0
        self.position = Position()
        self.rows_used = 0
        self.diverged = False
        """If so, `step` is the first whose loss or weights were not finite, and the state is of no use."""
        self._step_seconds = 1.0
        self._memory: Memory = None

    @property
    def epoch(self) -> Fraction:
        return self.position.epochs

    def configure(self, settings: OptimizerSettings) -> None:
        """Only now does another kind of optimizer take over, so a snapshot at its edit's step still has the old."""
        if settings.kind != self._kind:
            self._kind, self.optimizer = str(settings.kind), self.stages.optimizer(str(settings.kind))
        self.optimizer.configure(settings)

    def advance(self, at_most: int, shuffle: bool, clock: Clock, constants: dict[str, float]) -> MetricBlock:
        """Takes one step or more, and never goes past an epoch's end. `constants` join the metrics."""
        whole = self.stages.whole_steps.get((self._kind, self.order.batch_size))
        # Which steps are compiled depends on the position alone: a short or a wrapped batch never is.
        if whole and whole.is_usable and (full := self.order.full_batches(self.position, whole.size)):
            epochs, times, series = self._whole_block(whole, min(at_most, full), shuffle, clock)
        else:
            epochs, times, series = self._eager_block(1 if whole else at_most, shuffle, clock)
        finite = np.isfinite(series["loss"].values) & np.isfinite(series.pop(HEALTH).values)
        for name, value in constants.items():
            series[name] = Series(np.full(len(times), value), np.ones(len(times), np.float32))
        steps = MetricBlock(self.step + 1, epochs, times, series)
        if not finite.all():
            self.diverged, steps = True, steps.between(0, steps.first + int(finite.argmin()))
        self.step = steps.last
        return steps

    def copy(self, recipe: Recipe) -> "Updater":
        """An eager one with a model and an optimizer of its own, to experiment on. `recipe` is the present settings."""
        stages, model = self.stages, deepcopy(self.model)
        flat = FlatParameters(model, channels_last=self.flat.channels_last)
        own = Stages(model, flat, stages.objective, stages.loader, stages.data, stages.plan, stages.has_batch_norm)
        twin = Updater(own, recipe)
        twin.step, twin.position, twin._memory = self.step, self.position, self._memory
        if twin._kind == self._kind:
            twin.optimizer.restore(deepcopy(self.optimizer.state()))
        return twin

    def state(self) -> dict[str, Any]:
        stored = self.model.state_dict()
        return {
            "step": self.step,
            "position": list(self.position),
            "rows_used": self.rows_used,
            "memory": self._memory,
            "weights": stored,
            "other_buffers": {name: buffer for name, buffer in self.model.named_buffers() if name not in stored},
            "optimizer": self.optimizer.state(),
        }

    def restore(self, state: dict[str, Any], recipe: Recipe) -> None:
        """`recipe` has the settings that went with the state."""
        self._kind, self.order, self.diverged = str(recipe.optimizer.kind), self.stages.order(recipe), False
        self.optimizer = self.stages.optimizer(self._kind)
        self.step, self.position, self.rows_used = (state["step"], Position(*state["position"]), state["rows_used"])
        self._memory = state["memory"] and tuple(part.to(self.flat.values.device) for part in state["memory"])
        self.model.load_state_dict(state["weights"])
        for name, saved in state["other_buffers"].items():
            self.model.get_buffer(name).copy_(saved)
        self.optimizer.restore(state["optimizer"])

    def _eager_block(self, at_most: int, shuffle: bool, clock: Clock) -> _Block:
        metrics, epochs, times = Metrics(), [], []
        epoch, deadline = self.position.epoch, clock.seconds() + _BLOCK_SECONDS
        while True:
            spans, self.position = self.order.take(position := self.position, shuffle)
            self._take_step(spans, position, shuffle, metrics)
            metrics.record(HEALTH, self.flat.values.sum())
            metrics.end_step()
            self.rows_used += sum(span.stop - span.start for span in spans)
            epochs.append((self.position.epoch * self.position.length + self.position.row) / self.position.length)
            times.append(clock.seconds())
            if metrics.steps == at_most or self.position.epoch != epoch or times[-1] >= deadline:
                return np.array(epochs), np.array(times), self._collect(metrics)

    def _take_step(self, spans: list[Span], position: Position, shuffle: bool, metrics: Metrics) -> None:
        """`position` and `shuffle` are what gave the spans."""
        self.optimizer.step(self._forward, joined([self.stages.loader.take(span) for span in spans]), metrics)

    def _collect(self, metrics: Metrics) -> dict[str, Series]:
        return metrics.collect()

    def _whole_block(self, whole: FusedStep, at_most: int, shuffle: bool, clock: Clock) -> _Block:
        """Its length comes from the last block's speed, since it cannot be cut short."""
        began, at_most = clock.seconds(), min(at_most, max(int(_BLOCK_SECONDS / self._step_seconds), 1))
        [first], after = self.order.take(self.position, shuffle)
        series = whole.take(first, at_most)
        count = len(series["loss"].values)
        last = after._replace(row=first.start + (count - 1) * whole.size)
        self.position = self.order.take(last, shuffle)[1] if count > 1 else after
        self.rows_used += count * whole.size
        self._step_seconds, done = max((clock.seconds() - began) / count, 1e-6), np.arange(1, count + 1)
        epochs = (first.epoch * after.length + first.start + done * whole.size) / after.length
        return epochs, began + done * self._step_seconds, series

    def _forward(self, batch: Batch, metrics: Metrics) -> Tensor:
        loss, self._memory = self.stages.objective.training_step(self.model, batch, self._memory, metrics)
        return loss
