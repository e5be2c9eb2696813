"""Making a fused step fast: Inductor's C++ on a CPU, a graph on CUDA. Each is checked against an eager step."""

import os
import shutil
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.func import functional_call

from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.errors import NotCompiled, is_out_of_memory, user_line
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.training.devices import random_state, restore_random
from trainreel.engine.training.updaters.fused_step import FusedStep, repeated

_WARM_UP_STEPS = 3
_TOLERANCE = {False: 1e-3, True: 0.1}
"""Of the loss and the gradient's norm, by whether they come from bfloat16."""
_MOVE_TOLERANCE = 0.5
"""Loose, since Adam turns a gradient that is only rounding error into a full-sized move."""


def why_not_compilable(device: torch.device) -> str:
    """Return what is known, without trying, to stand in the way on this machine. It is empty if nothing is."""
    if getattr(sys, "frozen", False):
        return "the bundle has no means to; install Trainreel with pip for that"
    if device.type == "cpu":
        compiler = os.environ.get("CXX", {"win32": "cl", "darwin": "clang++"}.get(sys.platform, "g++"))
        return "" if shutil.which(compiler) else f"there is no C++ compiler; install {compiler}, or set CXX"
    return "" if device.type == "cuda" else f"there is no compiled step for {device.type.upper()}"


def compile_step(step: FusedStep, *, bfloat16: bool) -> None:
    """Replace the step's `advance`, or raise `NotCompiled`. Either way, the run's state stays as it was."""
    backend = _captured if step.state[0].is_cuda else _compiled
    try:
        with _undone(step), warnings.catch_warnings(action="ignore"):
            step.advance = backend(step)
        _check(step, _TOLERANCE[bfloat16])
    except NotCompiled:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise NotCompiled("memory ran out") from error
        reason = str(error).strip().partition("\n")[0][:200].rstrip(".")
        raise NotCompiled(f"it failed with {type(error).__name__}{user_line(error)}: {reason}") from error


def _compiled(step: FusedStep) -> Callable[[int], object]:
    """Compile the step, and the loop over a block's steps, so that a window that paints takes no GIL from it.

    Every step runs the same machine code, however long the block is.
    """
    from torch._higher_order_ops.while_loop import while_loop_op
    from torch._inductor import compile as inductor
    from torch.fx.experimental.proxy_tensor import make_fx

    count = torch.zeros((), dtype=torch.int64)
    changed = len(step.changed)
    tensors = [*step.changed, *step.fixed, count]

    def traced(function: Callable[..., object], example: list[Tensor]) -> torch.fx.GraphModule:
        # With fake tensors a branch on the data is an error, where real ones would freeze the way that it first went.
        return make_fx(function, tracing_mode="fake", _allow_non_fake_inputs=True)(*example)

    def one_step(*given: Tensor) -> tuple[Tensor, ...]:
        copies = [tensor.clone() for tensor in given[:changed]]  # a loop's body may not write to its inputs
        step.function(copies, given[changed:-1])
        return tuple(copies)

    def block(*given: Tensor) -> None:
        last = given[0][0] + given[-1]
        results = while_loop_op(lambda *now: now[0][0] < now[-1], body, given[:changed], (*given[changed:-1], last))  # type: ignore[arg-type]
        for tensor, result in zip(given, results, strict=False):
            tensor.copy_(result)

    if (graph := traced(one_step, tensors)).code != traced(one_step, tensors).code:
        raise NotCompiled("the model does something else each time that it is called")
    # A loop's body may hold no tensors of its own, so any that the step closes over become inputs too.
    constants = {node.target: getattr(graph, node.target) for node in graph.graph.find_nodes(op="get_attr")}
    declared = len(tensors) - 1
    tensors = [*tensors[:-1], *constants.values(), count]

    def lifted(*given: Tensor) -> object:
        return functional_call(
            graph, dict(zip(constants, given[declared:-1], strict=True)), (*given[:declared], given[-1])
        )

    body = traced(torch.func.functionalize(lifted), tensors)
    # The thread count is named so that it is part of the key of Inductor's cache. Dropout draws as it does eagerly.
    options = {"cpp_wrapper": True, "cpp.threads": torch.get_num_threads(), "fallback_random": True}
    compiled = inductor(traced(block, tensors), tensors, options)

    def advance(steps: int) -> None:
        count.fill_(steps)
        compiled(*tensors)

    return advance


def _captured(step: FusedStep) -> Callable[[int], object]:
    """Capture the step as a CUDA graph."""
    with torch.cuda.device(step.state[0].device):
        # Libraries allocate their work space at first use, which a capture forbids.
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(_WARM_UP_STEPS):
                step.rewind()
                step.advance(1)
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
            step.advance(1)
    return repeated(graph.replay)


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
            raise NotCompiled("it changed the weights otherwise than an eager step")


def _moves(step: FusedStep, start: list[Tensor]) -> list[Tensor]:
    """Return how far each tensor has moved. An infinite entry, as in an attention mask, has not moved."""
    pairs = zip(step.model_state, start, strict=True)
    return [torch.where(now == before, 0, now.float() - before.float()) for now, before in pairs]


@contextmanager
def _undone(step: FusedStep) -> Iterator[None]:
    device = step.state[0].device
    saved, random = [tensor.clone() for tensor in step.state], random_state(device)
    try:
        yield
    finally:
        for tensor, before in zip(step.state, saved, strict=True):
            tensor.copy_(before)
        restore_random(random, device)
