"""A whole step as one function of tensors that stay in place: gather, forward, backward, clip, update, metrics.

It takes no Python numbers and gives none back. So it can be compiled, or captured as a CUDA graph, once; and a live
edit is only a write to the tensor of hyperparameters.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call
from torch.utils._pytree import tree_flatten, tree_leaves

from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.data.loaders.memory import InMemoryLoader
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.errors import NotCompiled
from trainreel.engine.experiment.metrics import Mean, Series
from trainreel.engine.optim.optimizers import RuleOptimizer
from trainreel.engine.optim.parameters import FlatParameters
from trainreel.engine.optim.places import Places
from trainreel.engine.tasks.metrics import WEIGHT_SUM, Metrics
from trainreel.engine.tasks.step import StepContext
from trainreel.engine.training.updaters.base import Updater

_LOG_VALUES = 2048
_COPIED_VALUES = 10_000
"""The mean size of a parameter above which a CPU updates each apart, rather than copy all gradients into one."""


class _Column(NamedTuple):
    """How one metric in the log was recorded."""

    weight: float
    mean: Mean
    summed: bool


class _TensorMetrics(Metrics):
    """One step's metrics, left as tensors."""

    def __init__(self) -> None:
        super().__init__()
        self.values: list[Tensor] = []
        self.columns: dict[str, _Column] = {}

    def record(
        self, name: str, value: Tensor | float, weight: float = 1, *, mean: Mean = "plain", summed: bool = False
    ) -> None:
        if not isinstance(value, Tensor):
            raise NotCompiled(f"the metric {name} is a Python number")
        self.values.append(value.detach().reshape(()).float())
        self.columns[name] = _Column(weight, mean, summed)


class FusedStep:
    """The step of one model with one optimizer and one batch size."""

    def __init__(self, updater: Updater, flat: FlatParameters, optimizer: RuleOptimizer, size: int) -> None:
        model, loader = updater.model, updater.loader
        self.size = size
        self.optimizer = optimizer
        self.device = device = flat.values.device
        self.is_tuned = device.type == "cpu" and updater.plan.step_rules > 1
        """Whether it may be compiled in the faster ways, which round differently from those of step rules 1."""
        self.by_parameter = self.is_tuned and flat.values.numel() >= _COPIED_VALUES * len(flat.tensors)
        """Whether each gradient is used where it lies. Otherwise they are first joined in one tensor."""
        self._updater, self._model, self._task, self._loader, self._flat = updater, model, updater.task, loader, flat
        self._frozen = Places({name: value for name, value in model.named_parameters() if not value.requires_grad})
        self._buffers = Places(dict(model.named_buffers()))
        # Samples that are not in memory, or are augmented, are copied into one batch that stays in place.
        self._in_memory = loader if isinstance(loader, InMemoryLoader) else None
        first = Span(0, False, 0, size)
        source = self._in_memory.splits["train"] if self._in_memory else loader.get_batch(first).tensors
        self._source, self._structure = tree_flatten(source)
        self._ids = torch.arange(len(self._source[0]), device=device)
        """The epoch's order of samples, or the ids of the one batch."""
        self._copied_order: Tensor | None = None
        self._cursor = torch.zeros(2, dtype=torch.int64, device=device)
        """Two counters: the steps that the log holds, and the next batch's place in `_ids`."""
        self._log = torch.zeros(_LOG_VALUES, device=device)
        self._columns: dict[str, _Column] = {}
        self.model_state = [flat.values, *self._buffers.views]
        self.state = [*self.model_state, *optimizer.tensors]
        """All that a step changes in the run."""
        updates, *rule_state = optimizer.tensors
        pieces = [flat.split(whole) if self.by_parameter else [whole] for whole in (flat.values, *rule_state)]
        self._pieces = len(pieces[0])
        self.changed = [self._cursor, self._log, *pieces[0], *self._buffers.views, updates, *chain(*pieces[1:])]
        self.fixed = [*self._source, self._ids, optimizer.hyperparameters, *self._frozen.views]
        self.advance: Callable[[int], object] = repeated(partial(self.function, self.changed, self.fixed))
        """A function that takes some number of steps. `compile_step` replaces it with a faster one."""

    def function(self, changed: Sequence[Tensor], fixed: Sequence[Tensor]) -> None:
        """Take one step on `self.changed` and `self.fixed`, or on a tracer's stand-ins for them."""
        cursor, log, *rest = changed
        values, rest = rest[: self._pieces], rest[self._pieces :]
        source = fixed[: len(self._source)]
        order, hyperparameters, *frozen = fixed[len(self._source) :]
        # The model gets aliases, since it may point a tensor at new memory, as an RNN on CUDA does.
        names = self._frozen.names + self._buffers.names
        others = {name: tensor.detach() for name, tensor in zip(names, frozen + rest, strict=False)}
        places = cursor[1] + torch.arange(self.size, device=order.device)
        ids = order.index_select(0, places)
        rows = ids if self._in_memory else places
        batch = Batch(self._structure.unflatten([leaf.index_select(0, rows) for leaf in source]), ids)
        detached = [piece.detach() for piece in values]
        leaves = [view.requires_grad_() for view in (detached if self.by_parameter else self._flat.split(*detached))]
        weights = dict(zip(self._flat.names, leaves, strict=True)) | others
        metrics = _TensorMetrics()
        with torch.enable_grad():
            model = partial(self._call_with, weights)
            loss = self._task.training_step(model, batch, metrics, StepContext()).loss
            gradients = torch.autograd.grad(loss, leaves, allow_unused=True)
        if any(gradient is None for gradient in gradients):
            raise NotCompiled("some of the model's parameters get no gradient")
        if replaced := [name for name, tensor in others.items() if weights[name] is not tensor]:
            raise NotCompiled(f"the model replaces its buffer {replaced[0]}, rather than change it in place")
        with torch.no_grad():
            pieces = gradients if self.by_parameter else [self._flat.flatten(gradients)]
            norm = self.optimizer.fused_update(values, pieces, hyperparameters, rest[len(self._buffers.names) :])
            metrics.record("gradient_norm", norm)
            metrics.record(WEIGHT_SUM, reduce(torch.add, [piece.sum() for piece in values]))
            places = cursor[0] * len(metrics.values) + torch.arange(len(metrics.values), device=log.device)
            log.index_copy_(0, places, torch.stack(metrics.values))
            cursor.add_(torch.where(torch.arange(2, device=cursor.device) == 1, self.size if self._in_memory else 0, 1))
        self._columns = metrics.columns

    def _call_with(self, weights: dict[str, Tensor], *arguments: object) -> object:
        return functional_call(self._model, weights, arguments)

    def rewind(self, row: int = 0) -> None:
        self._cursor.zero_()
        self._cursor[1:].fill_(row if self._in_memory else 0)

    def restore_places(self) -> None:
        """Bring back all of the model's tensors that have left the memory which the step reads."""
        self._updater.restore_places()
        self._frozen.restore()
        self._buffers.restore()

    def take_eagerly(self, span: Span, metrics: Metrics) -> None:
        """Take one eager step, the reference that the compiled step is checked against."""
        self.optimizer.step(self._updater.forward, [self._loader.get_batch(span)], metrics)
        metrics.end_step()

    def take(self, first: Span, count: int) -> dict[str, Series]:
        """Step over `count` full batches in a row of one epoch, or as many as the log has room for.

        The device is waited for once, at the end.
        """
        done = min(count, _LOG_VALUES // len(self._columns)) if self._columns else 1
        self.restore_places()
        self.rewind(first.start)
        if self._in_memory is None:
            for start in range(first.start, first.start + done * self.size, self.size):
                with self._updater.data_wait:
                    batch = self._loader.get_batch(first._replace(start=start, stop=start + self.size))
                torch._foreach_copy_([*self._source, self._ids], tree_leaves(batch))
                self.advance(1)
        else:
            with self._updater.data_wait:
                order = self._in_memory.order(first.epoch, first.shuffled)
            if order is not self._copied_order:
                self._copied_order = order
                self._ids[: len(order)].copy_(order)  # which is shorter if samples are excluded
            self.advance(done)
        log = self._log[: done * len(self._columns)].view(done, -1).cpu().numpy().T.astype(np.float64, order="C")
        return {
            name: Series(values / (weight if summed else 1), np.full(done, weight, np.float32), mean)
            for (name, (weight, mean, summed)), values in zip(self._columns.items(), log, strict=True)
        }


def repeated(step: Callable[[], object]) -> Callable[[int], None]:
    def advance(count: int) -> None:
        for _ in range(count):
            step()

    return advance
