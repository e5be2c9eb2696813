"""The updater that takes whole blocks with a compiled fused step."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trainreel.engine.errors import NotCompiled
from trainreel.engine.optim.parameters import FlatParameters
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.training.clock import Clock
from trainreel.engine.training.updaters import base
from trainreel.engine.training.updaters.base import Block
from trainreel.engine.training.updaters.compiling import compile_step, why_not_compilable
from trainreel.engine.training.updaters.eager import EagerUpdater
from trainreel.engine.training.updaters.fused_step import FusedStep


@dataclass(eq=False, kw_only=True)
class FusedUpdater(EagerUpdater):
    """Takes full batches with a compiled step, and short or wrapped ones eagerly. The position alone decides which.

    Making one compiles a step for each optimizer and batch size that the run will use, or raises `NotCompiled`.
    """

    on_wait: Callable[[], None]
    """Called while it waits for a compiler. It may raise `Cancelled`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._step_seconds = 1.0
        wanted = {
            (str(recipe.optimizer.kind), self.sampler_for(recipe).batch_size)
            for recipe in self.recipe.variants()
            if not recipe.method.full_batch
        }
        if not wanted:
            raise NotCompiled(f"{self.recipe.method.title} has no compiled step")
        self._steps = {key: self._compile(*key) for key in wanted}

    def take_block(self, at_most: int, shuffle: bool, clock: Clock) -> Block:
        fused = self._steps.get((self.optimizer_kind, self.sampler.batch_size))
        if fused is None:
            return super().take_block(at_most, shuffle, clock)
        full_batches = self.sampler.full_batches(self.position, fused.size)
        # An eager step may have left some parameters behind the others, which the fused update cannot follow.
        if not full_batches or not fused.optimizer.updates_agree:
            return super().take_block(1, shuffle, clock)
        # A compiled block cannot be cut short, so its length comes from the last block's speed.
        in_time = max(int(base.BLOCK_SECONDS / self._step_seconds), 1)
        began = clock.seconds()
        begun = self.sampler.begun(self.position, shuffle)
        [first], _ = self.sampler.next_batch(begun, shuffle)
        metrics = fused.take(first, min(at_most, full_batches, in_time))
        count = len(metrics["loss"].values)
        done = np.arange(1, count + 1)
        rows = self.sampler.rows_after(begun, first.start + done * fused.size)
        ended, row = divmod(int(rows[-1]), begun.length)
        self.position = begun._replace(epoch=begun.epoch + ended, row=row)
        self.rows_used += count * fused.size
        self._step_seconds = max((clock.seconds() - began) / count, 1e-6)
        epochs = (begun.epoch * begun.length + rows) / begun.length
        return Block(epochs, began + done * self._step_seconds, metrics)

    def _compile(self, kind: str, batch_size: int) -> FusedStep:
        if self.task.traits.carries_state:
            raise NotCompiled("a language model has no compiled step")
        if self.average is not None or self.sampler.accumulate > 1:
            raise NotCompiled("that is not done with training.ema or training.accumulate")
        if not isinstance(self.parameters, FlatParameters):
            raise NotCompiled("not all of the model's parameters are float32")
        if reason := why_not_compilable(self.task.device):
            raise NotCompiled(reason)
        optimizer = self._rule_optimizer(kind)
        optimizer.configure(Recipe().changed({"optimizer.kind": kind}).completed(None).optimizer)  # for the check
        step = FusedStep(self, self.parameters, optimizer, min(batch_size, self.loader.rows("train")))
        with self.exact_steps():
            compile_step(step, self.on_wait, bfloat16=self.recipe.training.precision == "bfloat16")
        return step
