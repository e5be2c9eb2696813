"""Metrics over a whole split at once. An F1 or an AUC is not the mean of its batches' values."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from trainreel.engine.errors import InputError, first_line
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.user_functions import MetricsFunction, record_user_metrics
from trainreel.engine.tasks.user_steps import require_output_and_target

MOST_BYTES = 2**26
"""The most memory for a split's outputs and targets. Past this, `test_metrics` stays a mean over batches."""

_Pair = tuple[Any, Any]


class SplitMetrics(Metrics):
    """The metrics of one pass over a split. It keeps the outputs, to give a user's functions all of them at the end."""

    def __init__(self, split_function: MetricsFunction | None, test_function: MetricsFunction | None) -> None:
        """`test_function` is called on each batch, and then on the whole split too if that is small enough."""
        super().__init__()
        self._split_function = split_function
        self._pairs: list[_Pair] = []
        self._test_function = test_function
        self._test_pairs: list[_Pair] = []
        self._room = MOST_BYTES

    def add_result(self, output: Any, target: Any) -> None:
        if self._split_function is not None:
            require_output_and_target("split_metrics", output, target)
            self._pairs.append(tree_map_only(Tensor, Tensor.cpu, (output, target)))

    def keep_for_split(self, function: Callable[..., object], output: object, target: object) -> None:
        if function is not self._test_function or self._room < 0:
            return
        self._room -= sum(leaf.nbytes for leaf in tree_leaves((output, target)) if isinstance(leaf, Tensor))
        kept = tree_map_only(Tensor, Tensor.clone, (output, target))  # the function may change them in place
        self._test_pairs.append(kept)
        if self._room < 0:
            self._test_pairs.clear()

    def means(self) -> dict[str, float]:
        found = super().means()
        if self._test_function is not None and len(self._test_pairs) > 1:
            # It is asked only to take batches. One that cannot take more keeps the mean of those.
            with suppress(Exception):
                found |= _measured(self._test_function, _joined(self._test_pairs))
        if self._split_function is None:
            return found
        values = _measured(self._split_function, _joined(self._pairs))
        if twice := values.keys() & found.keys():
            raise InputError(f"split_metrics gives {min(twice)}, which is recorded already. Give it another name.")
        return found | values


def _measured(function: MetricsFunction, pair: _Pair) -> dict[str, float]:
    metrics = Metrics()
    record_user_metrics(function, *pair, metrics, set())
    metrics.end_step()
    return metrics.means()


def _joined(pairs: list[_Pair]) -> _Pair:
    def join(*parts: Any) -> Any:
        return torch.cat([torch.atleast_1d(part) for part in parts]) if isinstance(parts[0], Tensor) else parts[0]

    try:
        joined: _Pair = tree_map(join, *pairs)
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"The batches' outputs or targets cannot be joined for split_metrics: {first_line(error)}. "
            'Have the step return an "output" and a "target" that differ only in their first axis.'
        ) from error
    return joined
