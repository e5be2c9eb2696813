"""Lightning's manual optimization, in which `training_step` takes its own backward passes and optimizer steps."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from torch import Tensor

from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.errors import InputError
from trainreel.engine.optim.configured import Configured
from trainreel.engine.optim.optimizers import Forward
from trainreel.engine.optim.torch_optimizer import TorchOptimizer
from trainreel.engine.tasks.metrics import Metrics


class ManualOptimizer(TorchOptimizer):
    """Leaves the step to the module. Outside `step`, as in a dry run or a validation, the module's calls do nothing."""

    def __init__(self, configured: Configured, trained: Sequence[Tensor]) -> None:
        super().__init__(configured, trained)
        self._metrics: Metrics | None = None

    @property
    def is_stepping(self) -> bool:
        return self._metrics is not None

    def step(self, forward: Forward, batches: Sequence[Batch], metrics: Metrics) -> None:
        if len(batches) > 1:
            raise InputError("With manual optimization, accumulate in training_step. Leave training.accumulate out.")
        self._record_rate(metrics)
        self._metrics = metrics
        try:
            forward(batches[0], metrics)
        finally:
            self._metrics = None

    def step_optimizer(self, number: int, *args: Any, **kwargs: Any) -> Any:
        if self._metrics is None:
            return None
        optimizer = self.configured.optimizers[number]
        self._clip([tensor for group in optimizer.param_groups for tensor in group["params"]], self._metrics)
        return optimizer.step(*args, **kwargs)

    def without_schedulers(self) -> NoReturn:
        raise InputError("This needs a step on a copy of the run, and a module that steps its own optimizers has none.")


class Intercepted:
    """An optimizer or a scheduler whose `step` is another function."""

    def __init__(self, wrapped: Any, step: Callable[..., Any]) -> None:
        self._wrapped = wrapped
        self.step = step

    def __getattr__(self, name: str) -> Any:
        return getattr(self._wrapped, name)
