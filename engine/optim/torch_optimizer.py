"""The adapter for a user's own `torch.optim` optimizers and schedulers."""

import inspect
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._utils import _flatten_dense_tensors
from torch.autograd.graph import _engine_run_backward
from torch.nn.utils import clip_grads_with_norm_

from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.errors import InputError
from trainreel.engine.optim.configured import Configured, UserScheduler
from trainreel.engine.optim.optimizers import Forward, shares
from trainreel.engine.optim.steering import Steering, allow_momentum
from trainreel.engine.settings.optimizer import OptimizerSettings
from trainreel.engine.tasks.metrics import Metrics

_SPARSE = "trainreel/sparse"
_SMALL_VALUES = 10_000
"""With fewer values in a parameter on average, joining the gradients is quicker than taking each one's norm."""


class TorchOptimizer:
    """Takes a step as a plain loop does: clear the gradients, backward, clip, step, and then any scheduler of steps."""

    def __init__(self, configured: Configured, trained: Sequence[Tensor]) -> None:
        """`trained` are all parameters that may get a gradient, whether or not an optimizer holds them."""
        self.configured = configured
        self.steering = Steering(configured.groups)
        self._rate_group = self.steering.leading_group("learning_rate", configured.groups)
        self._held = configured.tensors
        is_plain = all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in self._held)
        self._is_small = is_plain and sum(tensor.numel() for tensor in self._held) < _SMALL_VALUES * len(self._held)
        self._cleared = list(dict.fromkeys([*self._held, *trained]))
        self._by_step = [each for each in configured.schedulers if each.interval == "step" and not each.needs_metric]
        self._needs_closure = any(map(_needs_closure, configured.optimizers))
        if self._needs_closure and len(configured.optimizers) > 1:
            raise InputError(f"{configured.title} cannot step together, since one needs a closure. Return only that.")
        self._clip_norm: float | None = None
        self._edited: set[str] = set()
        self._updates = 0

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that the optimizer has, by key, with the values that the user's code gave them."""
        return {f"optimizer.{name}": value for name, value in {**self.steering.found, "clip_norm": "off"}.items()}

    def note_edit(self, name: str) -> None:
        """Note an edit, so that the next `configure` starts from the typed value, whatever a scheduler has done."""
        self._edited.add(name)

    def present(self, name: str) -> Any:
        """Return a setting as the schedulers have left it, or None if that is not known before the next step."""
        return None if name in self._edited else self.steering.present(name, self.configured.groups)

    def configure(self, settings: OptimizerSettings) -> None:
        self.steering.set(self.configured.groups, settings, self._edited)
        self._edited = set()
        self._clip_norm = settings.clip_norm if isinstance(settings.clip_norm, float) else None
        allow_momentum(self.configured.optimizers, settings)

    def step(self, forward: Forward, batches: Sequence[Batch], metrics: Metrics) -> None:
        if not self._needs_closure:
            self._backward(forward, batches, metrics)
            self._clip(self._held, metrics)
            self._step_all(metrics)
            return
        first = iter([metrics])

        def closure() -> Tensor:
            recording = next(first, None) or Metrics()  # a line search's other losses are not the step's metrics
            loss = self._backward(forward, [batch.clone() for batch in batches], recording)
            self._clip(self._held, recording)
            return loss.detach()

        self._step_all(metrics, closure)

    def step_scheduler(self, each: UserScheduler, *metric: float) -> None:
        if each.scheduler_steps is not None and each.scheduler.last_epoch >= each.scheduler_steps:
            raise InputError(each.past_its_end())
        self.steering.lift()
        each.scheduler.step(*metric)
        if self.steering.is_active:
            self.steering.lay(self.configured.groups)

    def clear_gradients(self) -> None:
        for tensor in self._cleared:
            tensor.grad = None

    def state_dict(self) -> dict[str, Any]:
        self.steering.lift()
        state = {
            "form": self._form(),
            "updates": self._updates,
            "steering": self.steering.state_dict(),
            "optimizers": [_storable(optimizer.state_dict()) for optimizer in self.configured.optimizers],
            "schedulers": [_storable(each.scheduler.state_dict()) for each in self.configured.schedulers],
        }
        self.steering.lay(self.configured.groups)
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["form"] != self._form():
            raise InputError(
                f"The run was trained with {state['form']}, but configure_optimizers gives {self._form()}. "
                "Give the same one."
            )
        self.steering.lift()
        owners = [*self.configured.optimizers, *(each.scheduler for each in self.configured.schedulers)]
        # A copy, since an optimizer keeps the tensors that it is given, and changes them.
        for owner, saved in zip(owners, deepcopy([*state["optimizers"], *state["schedulers"]]), strict=True):
            owner.load_state_dict(_restored(saved, owner.state_dict()))
        self.steering.load_state_dict(state["steering"])
        self._updates = state["updates"]
        self._edited = set()

    def without_schedulers(self) -> "TorchOptimizer":
        """Return an adapter for the same optimizers, to be copied. A scheduler does not survive that."""
        alone = TorchOptimizer(Configured(self.configured.optimizers), self._cleared)
        alone.steering, alone._edited = self.steering, self._edited
        return alone

    def _backward(self, forward: Forward, batches: Sequence[Batch], metrics: Metrics) -> Tensor:
        self.clear_gradients()
        if len(batches) == 1:
            return _backward(forward(batches[0], metrics))
        losses = [_backward(forward(batch, metrics) * share).detach() for batch, share in shares(batches)]
        return torch.stack(losses).sum()

    def _clip(self, tensors: Sequence[Tensor], metrics: Metrics) -> None:
        gradients = [gradient for tensor in tensors if (gradient := tensor.grad) is not None]
        dense = [gradient.coalesce().values() if gradient.is_sparse else gradient for gradient in gradients]
        if not dense:
            metrics.record("gradient_norm", 0.0)
            return
        if self._is_small and self._clip_norm is None:  # a clip must round as the user's own would
            joined = _flatten_dense_tensors(dense)
            metrics.record("gradient_norm", math.sqrt(joined.dot(joined).item()))
            return
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(dense)))
        metrics.record("gradient_norm", norm)
        if self._clip_norm is not None:
            clip_grads_with_norm_(tensors, self._clip_norm, norm, foreach=False)

    def _record_rate(self, metrics: Metrics) -> None:
        groups = self.configured.groups
        if self.steering.is_active:  # the user's step may have set a rate of its own
            self.steering.lay(groups)
        if self._rate_group is not None:
            metrics.record("learning_rate", groups[self._rate_group]["lr"])

    def _step_all(self, metrics: Metrics, *closure: Any) -> None:
        self._record_rate(metrics)
        for optimizer in self.configured.optimizers:
            optimizer.step(*closure)
        self._updates += 1
        for each in self._by_step:
            if self._updates % each.frequency == 0:
                self.step_scheduler(each)

    def _form(self) -> str:
        """Describe the optimizers and schedulers. A saved state fits only if this text is the same."""
        sizes = "+".join(str(len(group["params"])) for group in self.configured.groups)
        schedulers = [
            f", and {type(each.scheduler).__name__} by {each.interval}" for each in self.configured.schedulers
        ]
        return f"{self.configured.title} over {sizes} tensors{''.join(schedulers)}"


def _backward(loss: Tensor) -> Tensor:
    """Do what `loss.backward()` does, without its checks of arguments, which a small model's step would notice."""
    _engine_run_backward((loss,), (torch.ones_like(loss),), False, False, (), True, accumulate_grad=True)
    return loss


def _needs_closure(optimizer: torch.optim.Optimizer) -> bool:
    closure = inspect.signature(type(optimizer).step).parameters.get("closure")
    return closure is not None and closure.default is closure.empty


def _is_plain(value: Any) -> bool:
    return value is None or isinstance(value, Tensor | np.ndarray | np.generic | int | float | str)


def _storable(state: Any) -> Any:
    """Return a state without the functions and objects in it, which the user's code makes again."""
    if isinstance(state, Mapping):
        return {key: _storable(value) for key, value in state.items() if _is_plain(key)}
    if isinstance(state, tuple | list):
        return (list if isinstance(state, list) else tuple)(map(_storable, state))
    if isinstance(state, Tensor) and state.is_sparse:  # SGD's velocity of a sparse embedding
        return {_SPARSE: (state._indices(), state._values(), list(state.shape))}
    return state if _is_plain(state) else None


def _restored(saved: Any, present: Any) -> Any:
    """Return what `_storable` gave, with the functions and objects of the present state put back."""
    if isinstance(saved, Mapping) and _SPARSE in saved:
        return torch.sparse_coo_tensor(*saved[_SPARSE], check_invariants=True)
    if isinstance(saved, Mapping):
        now = present if isinstance(present, Mapping) else {}
        items = {key: _restored(value, now.get(key)) for key, value in saved.items()}
        return Counter(items) if isinstance(present, Counter) else items  # MultiStepLR's milestones
    if isinstance(saved, tuple | list) and isinstance(present, tuple | list) and len(saved) == len(present):
        return type(saved)(map(_restored, saved, present))
    return present if saved is None and not _is_plain(present) and not isinstance(present, tuple | list) else saved
