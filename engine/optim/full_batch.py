"""The optimizers that take one step an epoch, over all the training rows."""

import math
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, jacrev, vmap
from torch.utils._pytree import tree_map

from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.errors import InputError
from trainreel.engine.optim.optimizers import Forward
from trainreel.engine.optim.parameters import FlatParameters
from trainreel.engine.settings.optimizer import OptimizerSettings
from trainreel.engine.tasks.base import Task
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.step import StepContext

HISTORY = 20
MAX_PARAMETERS = 5_000
MAX_PRODUCTS = 10**12
"""Rows × outputs × parameters², which is the work in one step of Levenberg-Marquardt."""

_LINE_SEARCH_TRIES = 25
_JACOBIAN_VALUES = 2**22
_LEAST_DAMPING, _FIRST_DAMPING, _MOST_DAMPING = -6, -3, 6  # powers of ten


class QuasiNewton:
    """L-BFGS with a strong Wolfe line search."""

    def __init__(self, flat: FlatParameters) -> None:
        self._flat = flat
        self._lbfgs = torch.optim.LBFGS(
            [flat.values], max_iter=1, max_eval=_LINE_SEARCH_TRIES, history_size=HISTORY, line_search_fn="strong_wolfe"
        )

    def configure(self, settings: OptimizerSettings) -> None:
        """Do nothing, since it has no settings."""

    def step(self, forward: Forward, batches: Sequence[Batch], metrics: Metrics) -> None:
        [batch] = batches
        flat, first = self._flat, iter([metrics])

        def evaluate() -> Tensor:
            recording = next(first, None) or Metrics()  # the line search's other losses are not the step's metrics
            loss = forward(batch.clone(), recording)
            flat.backward(loss)
            flat.values.grad = flat.gradient
            recording.record("gradient_norm", flat.gradient.norm())
            return loss.detach()

        self._lbfgs.step(evaluate)

    def state_dict(self) -> dict[str, Any]:
        return self._lbfgs.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._lbfgs.load_state_dict(state)


class LevenbergMarquardt:
    """Solves (JᵀJ + λI)d = −Jᵀe for squared error, and takes d only if it lowers the loss."""

    def __init__(self, flat: FlatParameters, model: nn.Module, task: Task, rows: int) -> None:
        count, outputs = len(flat.values), task.preprocessing.outputs
        if count > MAX_PARAMETERS or rows * outputs * count**2 > MAX_PRODUCTS:
            most = min(MAX_PARAMETERS, math.isqrt(MAX_PRODUCTS // (rows * outputs)))
            raise InputError(
                f"The model has {count:,} parameters, but with {rows:,} rows and {rows * outputs:,} errors "
                f"Levenberg-Marquardt takes at most {most:,}. Set model.hidden to smaller sizes, such as [10], "
                "or choose another optimizer."
            )
        self._flat = flat
        self._model = model
        self._task = task
        self._rows_at_once = max(_JACOBIAN_VALUES // (count * outputs), 1)
        self._damping = _FIRST_DAMPING

    def configure(self, settings: OptimizerSettings) -> None:
        """Do nothing, since it has no settings."""

    @torch.no_grad()
    def step(self, forward: Forward, batches: Sequence[Batch], metrics: Metrics) -> None:
        [batch] = batches
        values, start = self._flat.values, self._flat.values.clone()
        loss = float(forward(batch.clone(), metrics))
        curvature, slope = self._products(batch)
        metrics.record("gradient_norm", 2 * slope.norm() / self._task.preprocessing.outputs)
        identity = torch.eye(len(values), dtype=torch.float64)
        for damping in range(self._damping, _MOST_DAMPING + 1):
            move, failed = torch.linalg.solve_ex(curvature + 10.0**damping * identity, -slope)
            values.copy_(start.cpu() + move)
            if not failed and float(forward(batch.clone(), Metrics())) < loss:
                self._damping = max(damping - 1, _LEAST_DAMPING)
                break
        else:
            self._damping = _MOST_DAMPING
            values.copy_(start)
        metrics.record("lambda", 10.0**damping, mean="geometric")

    def state_dict(self) -> dict[str, Any]:
        return {"damping": self._damping}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._damping = state["damping"]

    def _products(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return JᵀJ and Jᵀe averaged over rows, in float64 on the CPU, since JᵀJ is badly conditioned."""
        flat = self._flat

        def residuals(values: Tensor, sample: Batch) -> tuple[Tensor, Tensor]:
            model = partial(functional_call, self._model, dict(zip(flat.names, flat.split(values), strict=True)))
            alone = tree_map(lambda leaf: leaf[None].clone(), sample)
            errors = self._task.residuals(*self._task.forward(model, alone, StepContext()))
            return errors, errors

        curvature = torch.zeros(len(flat.values), len(flat.values), dtype=torch.float64)
        slope = torch.zeros(len(flat.values), dtype=torch.float64)
        for start in range(0, batch.size, self._rows_at_once):
            samples = tree_map(itemgetter(slice(start, start + self._rows_at_once)), batch)
            jacobian, errors = vmap(jacrev(residuals, has_aux=True), in_dims=(None, 0))(flat.values, samples)
            jacobian = jacobian.flatten(0, 1).cpu().double()
            curvature.addmm_(jacobian.T, jacobian)
            slope.addmv_(jacobian.T, errors.reshape(-1).cpu().double())
        return curvature / batch.size, slope / batch.size
