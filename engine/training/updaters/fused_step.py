"""A whole step as one function of tensors that stay in place: gather, forward, backward, clip, update, metrics.

It takes no Python numbers and gives none back. So it can be compiled, or captured as a CUDA graph, once; and a live
edit is only a write to the tensor of hyperparameters.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from trainreel.engine.data.loaders.memory import Batch, BatchLoader, InMemoryLoader
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.errors import NotCompiled
from trainreel.engine.experiment.metrics import Mean, Series
from trainreel.engine.optim.optimizers import RuleOptimizer
from trainreel.engine.optim.parameters import FlatParameters
from trainreel.engine.tasks.base import Objective
from trainreel.engine.tasks.metrics import HEALTH, Metrics

_LOG_VALUES = 2048


class _Column(NamedTuple):
    weight: float
    mean: Mean
    summed: bool


class _Recorded(Metrics):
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
    """For one optimizer and one batch size."""

    def __init__(
        self,
        model: nn.Module,
        flat: FlatParameters,
        objective: Objective,
        optimizer: RuleOptimizer,
        loader: BatchLoader,
        size: int,
    ) -> None:
        self.size = size
        self._model, self._flat, self._objective, self._optimizer, self._loader = (
            model,
            flat,
            objective,
            optimizer,
            loader,
        )
        device = flat.values.device
        frozen = {name: value.data for name, value in model.named_parameters() if not value.requires_grad}
        buffers = dict(model.named_buffers())
        self._frozen_names, self._buffer_names = list(frozen), list(buffers)
        # Rows that are not resident, or are augmented, are copied into one batch that stays in place.
        self._resident = loader if isinstance(loader, InMemoryLoader) else None
        self._source = loader.train if isinstance(loader, InMemoryLoader) else loader.take(Span(0, False, 0, size))
        self._order = torch.arange(len(self._source.target), device=device)
        self._order_of: Tensor | None = None
        self._cursor = torch.zeros(2, dtype=torch.int64, device=device)
        """The steps in the log, and the place in the order of rows."""
        self._log = torch.zeros(_LOG_VALUES, device=device)
        self._columns: dict[str, _Column] = {}
        self.model_state = [flat.values, *buffers.values()]
        self.state = [*self.model_state, *optimizer.state()]
        """All that a step changes in the run."""
        self.changed = [self._cursor, self._log, *self.state]
        self.fixed = [*self._source, self._order, optimizer.numbers, *frozen.values()]
        self.advance: Callable[[int], object] = repeated(partial(self.function, self.changed, self.fixed))
        """Takes this many steps. A backend puts a faster equal here."""

    def function(self, changed: Sequence[Tensor], fixed: Sequence[Tensor]) -> None:
        """One step, on the tensors of those names or on their stand-ins."""
        (cursor, log, values, *rest), (inputs, target, order, numbers, *frozen) = changed, fixed
        others = dict(zip(self._frozen_names + self._buffer_names, frozen + rest, strict=False))
        state = rest[len(self._buffer_names) :]
        rows = order.index_select(0, cursor[1] + torch.arange(self.size, device=order.device))
        batch, metrics = Batch(inputs.index_select(0, rows), target.index_select(0, rows)), _Recorded()
        leaves = [view.requires_grad_() for view in self._flat.split(values.detach())]
        weights = dict(zip(self._flat.names, leaves, strict=True)) | others
        with torch.enable_grad():
            loss, _ = self._objective.training_step(
                partial(functional_call, self._model, weights), batch, None, metrics
            )
            gradients = torch.autograd.grad(loss, leaves, allow_unused=True)
        if any(gradient is None for gradient in gradients):
            raise NotCompiled("some of the model's parameters get no gradient")
        if replaced := [name for name, tensor in others.items() if weights[name] is not tensor]:
            raise NotCompiled(f"the model replaces its buffer {replaced[0]}, rather than change it in place")
        with torch.no_grad():
            metrics.record(
                "gradient_norm", self._optimizer.update(values, self._flat.joined(gradients), numbers, *state)
            )
            metrics.record(HEALTH, values.sum())
            places = cursor[0] * len(metrics.values) + torch.arange(len(metrics.values), device=log.device)
            log.index_copy_(0, places, torch.stack(metrics.values))
            cursor.add_(torch.where(torch.arange(2, device=cursor.device) == 1, self.size if self._resident else 0, 1))
        self._columns = metrics.columns

    def rewind(self, row: int = 0) -> None:
        self._cursor.zero_()
        self._cursor[1:].fill_(row if self._resident else 0)

    @property
    def is_usable(self) -> bool:
        """An eager step may have left some parameters behind the others."""
        return self._optimizer.in_step

    def take_eagerly(self, span: Span, metrics: Metrics) -> None:
        """What it must agree with."""

        def forward(batch: Batch, metrics: Metrics) -> Tensor:
            return self._objective.training_step(self._model, batch, None, metrics)[0]

        self._optimizer.step(forward, self._loader.take(span), metrics)
        metrics.end_step()

    def take(self, first: Span, count: int) -> dict[str, Series]:
        """Steps over `count` full batches in a row of one pass, or as many as the log has room for.

        The device is waited for once, at the end.
        """
        done = min(count, _LOG_VALUES // len(self._columns)) if self._columns else 1
        self.rewind(first.start)
        if self._resident is None:
            for start in range(first.start, first.start + done * self.size, self.size):
                batch = self._loader.take(first._replace(start=start, stop=start + self.size))
                torch._foreach_copy_(list(self._source), list(batch))
                self.advance(1)
        else:
            if (order := self._resident.order(first.epoch, first.shuffled)) is not self._order_of:
                self._order_of = order
                self._order.copy_(order)
            self.advance(done)
        log = self._log[: done * len(self._columns)].view(done, -1).cpu().numpy().T.astype(np.float64, order="C")
        return {
            name: Series(values / (own.weight if own.summed else 1), np.full(done, own.weight, np.float32), own.mean)
            for (name, own), values in zip(self._columns.items(), log, strict=True)
        }


def repeated(step: Callable[[], object]) -> Callable[[int], None]:
    def advance(count: int) -> None:
        for _ in range(count):
            step()

    return advance
