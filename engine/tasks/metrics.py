"""The object in which train and test steps record whatever they measure."""

from collections import Counter
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.metrics import Mean, Series

WEIGHT_SUM = "trainreel/weight_sum"
"""Under this name a step records the sum of the weights, which shows whether they are all finite. It is not stored."""
BY_TARGET = "rmse_by_target/"
"""The prefix of each target's own RMSE. A summary gathers these metrics into one dict."""
MAX_METRICS = 64

TASK_METRICS: dict[str, Mean] = {
    "accuracy": "plain",
    "balanced_accuracy": "plain",
    "rmse": "quadratic",
    "perplexity": "geometric",
}
"""The tasks' own metrics, with how each is averaged over batches. A user's step may record these names itself."""

_RESERVED = {"step", "epoch", "seconds", "loss", "gradient_norm", *TASK_METRICS}
_RESERVED |= {"learning_rate", "rho", "epsilon", "momentum", "weight_decay", "clip_norm", "lambda", WEIGHT_SUM}


@dataclass
class _Entries:
    """One metric's values in a block, with the step and the weight of each."""

    mean: Mean
    summed: bool
    steps: list[int] = field(default_factory=list)
    values: list[Tensor | float] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)


class Metrics:
    """Gathers named values for a block of steps. Values on a GPU stay there until the block ends."""

    def __init__(self) -> None:
        self.steps = 0
        self._entries: dict[str, _Entries] = {}
        self._by_class: dict[str, tuple[Counter[int], Counter[int]]] = {}

    def record(
        self, name: str, value: Tensor | float, weight: float = 1, *, mean: Mean = "plain", summed: bool = False
    ) -> None:
        """Record a value of the present step. It is a mean over `weight` rows or tokens, or if `summed` their sum.

        A step of several batches records each, and gets their weighted mean.
        """
        entries = self._entries.get(name) or self._entries.setdefault(name, _Entries(mean, summed))
        if isinstance(value, Tensor):
            value = value.item() if value.is_cpu else value.detach().reshape(()).float()
        entries.steps.append(self.steps)
        entries.values.append(value)
        entries.weights.append(weight)

    def record_by_class(self, name: str, hits: Tensor, cases: Tensor) -> None:
        """Count the class numbers in `hits` and in `cases`, for a mean over the classes of hits ÷ cases.

        Only `means` has that metric, and only if two classes or more had cases. This waits for the device.
        """
        for counts, numbers in zip(self._by_class.setdefault(name, (Counter(), Counter())), (hits, cases), strict=True):
            classes, times = np.unique(numbers.cpu().numpy(), return_counts=True)
            counts.update(dict(zip(classes.tolist(), times.tolist(), strict=True)))

    def keep_for_split(self, function: Callable[..., object], output: object, target: object) -> None:
        """Note the output and target that a user's metrics function was given. Only `SplitMetrics` keeps them."""

    def end_step(self) -> None:
        self.steps += 1

    def collect(self) -> dict[str, Series]:
        """Return each metric as a series over the block's steps. This waits for the device."""
        collected = {}
        for name, entries in self._entries.items():
            values, weights = np.full(self.steps, np.nan), np.zeros(self.steps, np.float32)
            found = Series(np.array(_on_host(entries.values), np.float64), np.array(entries.weights), entries.mean)
            if entries.summed:
                found = Series(found.values / found.weights, found.weights, entries.mean)
            steps = np.array(entries.steps)
            if len(set(entries.steps)) < len(steps):
                steps, firsts = np.unique(steps, return_index=True)
                found = found.means(firsts)
            values[steps], weights[steps] = found.values, found.weights
            collected[name] = Series(values, weights, entries.mean)
        return collected

    def means(self) -> dict[str, float]:
        """Return each metric's weighted mean over all the steps."""
        means = {name: series.overall() for name, series in self.collect().items()}
        for name, (hits, cases) in self._by_class.items():
            if len(cases) > 1:
                means.setdefault(name, fmean(hits[number] / count for number, count in cases.items()))
        return means


def _on_host(values: list[Tensor | float]) -> list[float]:
    tensors = [value for value in values if isinstance(value, Tensor)]
    fetched = iter(torch.stack(tensors).tolist() if tensors else ())
    return [next(fetched) if isinstance(value, Tensor) else value for value in values]


def is_reserved(name: str) -> bool:
    """Say whether the run itself records something under this name, even beside a user's step."""
    return name in _RESERVED and name not in TASK_METRICS


def claim_metric_name(name: object, claimed: set[str], free: Container[str] = ()) -> None:
    """Add a user's name for a metric to `claimed`, or refuse it if it is taken, and not `free`, or there is no room."""
    is_taken = name in _RESERVED and name not in free
    if not isinstance(name, str) or not name or is_taken or name.startswith((BY_TARGET, "knobs.")):
        raise InputError(f"A metric cannot be called {name!r}, which is taken or not text. Give it another name.")
    claimed.add(name)
    if len(claimed) > MAX_METRICS:
        raise InputError(f"There are over {MAX_METRICS} metric names. Record fewer.")
