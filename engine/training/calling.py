"""A run inside a user's program: their objects go in, and plain callbacks come out."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainreel.engine.data.source import NUMERIC, Array, Part, Source, held
from trainreel.engine.errors import Cancelled, InputError
from trainreel.engine.experiment.steps import Steps
from trainreel.engine.export.metrics_csv import columns
from trainreel.engine.training.assembly import OwnObjects
from trainreel.engine.training.controls import Controls, stopping_on_signals
from trainreel.engine.training.devices import looking
from trainreel.engine.training.events import EpochEnd, Event, NewBest
from trainreel.engine.training.extension import Extension
from trainreel.engine.training.launch import Launcher
from trainreel.engine.training.live import LiveRun
from trainreel.engine.training.objectives import LossFunction, MetricsFunction, OwnFunctions

_Callback = Callable[[dict[str, Any]], object] | None


def own_objects(
    data: Any,
    validation: Any,
    test: Any,
    model: nn.Module | None,
    loss: LossFunction | None,
    metrics: MetricsFunction | None,
    test_metrics: MetricsFunction | None,
    extensions: Sequence[Extension],
) -> OwnObjects:
    splits = {"": data, "validation_": validation, "test_": test}
    arrays = {prefix + name: array for prefix, rows in splits.items() for name, array in _arrays(rows).items()}
    if arrays and data is None:
        raise InputError("validation and test go with tensors. For files, set data.validation_path or data.test_path.")
    source = Source([Part("the given data", arrays)]) if arrays else None
    return OwnObjects(source, model, OwnFunctions(loss, metrics, test_metrics), tuple(extensions))


def _arrays(rows: Any) -> dict[str, Array]:
    if rows is None:
        return {}
    if not isinstance(rows, tuple | list) or len(rows) != 2:
        raise InputError(f"The data is a {type(rows).__name__}. Give a path, or (inputs, target) as tensors or arrays.")
    arrays = {}
    for name, given in zip(("inputs", "target"), rows, strict=True):
        values = given.numpy(force=True) if isinstance(given, Tensor) else np.asarray(given)
        if not values.ndim:
            raise InputError(f"The {name} are a {type(given).__name__} with no rows. Give a tensor or an array.")
        arrays[name] = held(values if values.dtype.kind in NUMERIC else values.astype(str))
    return arrays


class Call:
    def __init__(self, own: OwnObjects, post_batch: _Callback, post_epoch: _Callback, post_best: _Callback) -> None:
        self.launcher = Launcher(Controls(), self._report, own)
        self._callbacks = {Steps: post_batch, EpochEnd: post_epoch, NewBest: post_best}
        self._model: nn.Module = nn.Identity()

    def finish(self, launching: AbstractContextManager[LiveRun]) -> dict[str, Any]:
        """An error in the run, or Ctrl+C, is raised once the run has been saved."""
        controls = self.launcher.controls
        try:
            with stopping_on_signals(controls), launching as live:
                self._model = live.trainer.updater.model
                run = live.train()
        except Cancelled:
            raise KeyboardInterrupt from None
        if live.error is not None:
            raise live.error
        if controls.stops:
            raise KeyboardInterrupt
        return run.as_json()

    def _report(self, event: Event) -> None:
        if (callback := self._callbacks.get(type(event))) is None:
            return
        if isinstance(event, Steps):
            facts: dict[str, Any] = {name: series.values.copy() for name, series in columns(event, ()).items()}
        else:
            facts = asdict(event)
            facts |= facts.pop("metrics", {})
        with looking(self._model, next(self._model.parameters(), torch.empty(0)).device):
            callback(facts)
