"""The updater that runs each step in Python. It works for every model, task and optimizer."""

from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from trainreel.engine.data.loaders.sampler import Position, Span
from trainreel.engine.experiment.metrics import Series
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.tasks.metrics import WEIGHT_SUM, Metrics
from trainreel.engine.training.clock import Clock
from trainreel.engine.training.updaters import base
from trainreel.engine.training.updaters.base import Block, Updater


class EagerUpdater(Updater):
    """Takes steps one by one: sample, load, forward, backward, update."""

    def take_block(self, at_most: int, shuffle: bool, clock: Clock) -> Block:
        metrics, epochs, times = Metrics(), [], []
        first_epoch = self.position.epoch
        is_own = self.optimizer is self.users_optimizer
        deadline = clock.seconds() + base.BLOCK_SECONDS * (base.OWN_OPTIMIZER_BLOCKS if is_own else 1)
        with self.data_wait:
            self.loader.expect(self.sampler.coming(self.position, shuffle), at_most * self.sampler.accumulate)
        while True:
            before = self.position
            spans, after = self.sampler.next_batch(before, shuffle)
            self.position = after
            self._take_step(spans, before, shuffle, metrics)
            if self.average is not None:
                self.average.update()
            times.append(clock.seconds())
            is_late = times[-1] >= deadline + (base.BLOCK_SECONDS if self.loader.holds_batches else 0)
            is_last = len(times) == at_most or after.epoch != first_epoch or is_late
            # A user's optimizer has no flat buffer to add up. Until the last step, its gradient's norm stands in.
            if is_last or not is_own:
                metrics.record(WEIGHT_SUM, self.parameters.sum())
            metrics.end_step()
            self.rows_used += sum(span.stop - span.start for span in spans)
            epochs.append((after.epoch * after.length + after.row) / after.length)
            if is_last:
                return Block(np.array(epochs), np.array(times), self._collect(metrics))

    def _take_step(self, spans: list[Span], position: Position, shuffle: bool, metrics: Metrics) -> None:
        """Train on the spans, which the sampler gave for this `position` and `shuffle`."""
        with self.data_wait:
            batches = [self.loader.batch_of(part) for part in self.sampler.cut(spans)]
        self.begin_step(self.step + metrics.steps, position)
        self.optimizer.step(self.forward, batches, metrics)

    def _collect(self, metrics: Metrics) -> dict[str, Series]:
        return metrics.collect()


def eager_copy(updater: Updater, recipe: Recipe) -> EagerUpdater:
    """Return an updater at the same step with a model and an optimizer of its own. `recipe` is the present settings."""
    own = updater.users_optimizer if recipe.method.is_users else None
    parts, own = deepcopy((updater.parts, own and own.without_schedulers()))
    task = copy(updater.task)
    if parts.loss is not None:
        task.functions = replace(task.functions, loss=parts.loss)
    parameters = updater.parameters.of_copy(parts.model, parts.outside())
    recipe = recipe.changed({"training.ema": "off"}).model_copy(update={"edits": ()})
    others: dict[str, Any] = {"plan": updater.plan, "fixer": updater.fixer, "runs_users_code": updater.runs_users_code}
    twin = EagerUpdater(
        parts.model, task, updater.loader, parameters, recipe, trained_parts=parts, users_optimizer=own, **others
    )
    twin.fixes, twin.data = updater.fixes, updater.data  # which the loader that they share follows already
    twin.follow(recipe)
    twin.step = updater.step
    twin.position = updater.position
    twin.context.carried = updater.context.carried
    if own is None and twin.optimizer_kind == updater.optimizer_kind:
        twin.optimizer.load_state_dict(deepcopy(updater.optimizer.state_dict()))
    return twin
