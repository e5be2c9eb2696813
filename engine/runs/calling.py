"""A run inside a user's program: their objects go in, and plain callbacks come out."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from typing import Any

import torch
from torch import nn

from trainreel.engine.errors import Cancelled
from trainreel.engine.experiment.events import EpochEnd, Event, NewBest
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.monitoring.columns import columns
from trainreel.engine.runs.building import Builder
from trainreel.engine.runs.launch import Launcher
from trainreel.engine.runs.live import LiveRun
from trainreel.engine.runs.user_objects import UserObjects, source_of
from trainreel.engine.tasks.base import LossFunction, MetricsFunction, UserFunctions
from trainreel.engine.training.commands import CommandQueue, stopping_on_signals
from trainreel.engine.training.devices import preserve_rng_and_modes
from trainreel.engine.training.extension import Extension

_Callback = Callable[[dict[str, Any]], object] | None


class Call:
    def __init__(
        self, own: UserObjects, post_batch: _Callback, post_epoch: _Callback, post_best: _Callback, trust_code: bool
    ) -> None:
        self.launcher = Launcher(Builder(CommandQueue(), self._report, own, trust_code))
        self._callbacks = {MetricBlock: post_batch, EpochEnd: post_epoch, NewBest: post_best}
        self._model: nn.Module = nn.Identity()

    def finish(self, launching: AbstractContextManager[LiveRun]) -> dict[str, Any]:
        """An error in the run, or Ctrl+C, is raised once the run has been saved."""
        commands = self.launcher.builder.commands
        try:
            with stopping_on_signals(commands), launching as live:
                self._model = live.trainer.updater.model
                run = live.train()
        except Cancelled:
            raise KeyboardInterrupt from None
        if live.error is not None:
            raise live.error
        if commands.stops:
            raise KeyboardInterrupt
        return run.as_json()

    def _report(self, event: Event) -> None:
        if (callback := self._callbacks.get(type(event))) is None:
            return
        if isinstance(event, MetricBlock):
            facts: dict[str, Any] = {name: series.values.copy() for name, series in columns(event, ()).items()}
        else:
            facts = asdict(event)
            facts |= facts.pop("metrics", {})
        with preserve_rng_and_modes(self._model, next(self._model.parameters(), torch.empty(0)).device):
            callback(facts)


def call_with(
    trust_code: bool,
    data: Any = None,
    validation: Any = None,
    test: Any = None,
    model: nn.Module | None = None,
    loss: LossFunction | None = None,
    metrics: MetricsFunction | None = None,
    test_metrics: MetricsFunction | None = None,
    extensions: Sequence[Extension] = (),
    post_batch: _Callback = None,
    post_epoch: _Callback = None,
    post_best: _Callback = None,
) -> Call:
    source = source_of({"train": data, "validation": validation, "test": test})
    own = UserObjects(source, model, UserFunctions(loss, metrics, test_metrics), tuple(extensions))
    return Call(own, post_batch, post_epoch, post_best, trust_code)
