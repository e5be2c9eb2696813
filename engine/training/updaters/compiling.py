"""Making a fused step fast: Inductor's C++ on a CPU, a graph on a GPU. Each is checked against an eager step."""

import os
import shutil
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor

from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.devices.choosing import kind_of
from trainreel.engine.errors import Cancelled, NotCompiled, first_line, is_out_of_memory, user_line
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.training.torch_state import random_state, restore_random
from trainreel.engine.training.updaters.cpp_loop import cpp_loop
from trainreel.engine.training.updaters.fused_step import FusedStep, repeated

_LEAST_TORCH = "2.11"
_TOLERANCE = {False: 1e-3, True: 0.1}
"""The relative error allowed in the loss and the gradient's norm, by whether the step is in bfloat16."""
_MOVE_TOLERANCE = 0.5
"""The relative error allowed in the weights' moves. It is loose, since Adam turns rounding error into a full move."""


def why_not_compilable(device: torch.device) -> str:
    """Return why no step can be compiled on this machine, as far as is known without trying, or else ""."""
    if device.type != "cpu":
        return "" if kind_of(device).captures_graphs else f"there is no compiled step for {device.type.upper()}"
    if getattr(sys, "frozen", False):
        return "the standalone app cannot compile; install Trainreel with pip for that"
    if torch.__version__ < _LEAST_TORCH:
        return f"PyTorch {torch.__version__} cannot compile its loop; install {_LEAST_TORCH} or later"
    compiler = os.environ.get("CXX", {"win32": "cl", "darwin": "clang++"}.get(sys.platform, "g++"))
    return "" if shutil.which(compiler) else f"there is no C++ compiler; install {compiler}, or set CXX"


def compile_step(step: FusedStep, on_wait: Callable[[], None], *, bfloat16: bool) -> None:
    """Replace the step's `advance`, or raise `NotCompiled`. Either way, the run's state stays as it was.

    If there is a compiler to wait for, `on_wait` is called meanwhile, and may raise `Cancelled`.
    """
    try:
        with _undone(step), warnings.catch_warnings(action="ignore"):
            step.advance = cpp_loop(step, on_wait) if step.device.type == "cpu" else _captured(step)
        _check(step, _TOLERANCE[bfloat16])
    except (NotCompiled, Cancelled):
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise NotCompiled("memory ran out") from error
        raise NotCompiled(f"it failed with {type(error).__name__}{user_line(error)}: {first_line(error)}") from error


def _captured(step: FusedStep) -> Callable[[int], None]:
    return repeated(kind_of(step.device).capture(partial(step.advance, 1), before_each=step.rewind))


def _check(step: FusedStep, tolerance: float) -> None:
    """Take one step eagerly and one compiled, from the same state, and refuse the compiled one if they differ."""
    span, metrics = Span(0, False, 0, step.size), Metrics()
    start = [tensor.clone() for tensor in step.model_state]
    with _undone(step):
        step.take_eagerly(span, metrics)
        expected, moves = metrics.collect(), _moves(step, start)
    with _undone(step):
        found, fused_moves = step.take(span, 1), _moves(step, start)
    for name in ("loss", "gradient_norm"):
        eager, fused = expected[name].values[0], found[name].values[0]
        if not abs(fused - eager) <= tolerance * abs(eager) + 1e-6:
            raise NotCompiled(f"its {name.replace('_', ' ')} was {fused:.6g} where an eager step gave {eager:.6g}")
    for eager_move, fused_move in zip(moves, fused_moves, strict=True):
        if not (fused_move - eager_move).norm() <= _MOVE_TOLERANCE * eager_move.norm() + 1e-6:
            raise NotCompiled("it moved the weights differently from an eager step")


def _moves(step: FusedStep, start: list[Tensor]) -> list[Tensor]:
    """Return how far each tensor has moved. An infinite entry, as in an attention mask, has not moved."""
    pairs = zip(step.model_state, start, strict=True)
    return [torch.where(now == before, 0, now.float() - before.float()) for now, before in pairs]


@contextmanager
def _undone(step: FusedStep) -> Iterator[None]:
    saved, random = [tensor.clone() for tensor in step.state], random_state(step.device)
    try:
        yield
    finally:
        step.restore_places()
        for tensor, before in zip(step.state, saved, strict=True):
            tensor.copy_(before)
        restore_random(random, step.device)
