"""A fused step compiled for the CPU by Inductor, with the loop over a block's steps inside it.

So a window that paints takes no GIL from a block, and every step runs the same machine code, however long its block is.
"""

import inspect
from collections import OrderedDict
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call
from torch.fx import GraphModule

from trainreel.engine.errors import NotCompiled
from trainreel.engine.training.updaters.compiler_calls import cancellable_compiler
from trainreel.engine.training.updaters.fused_step import FusedStep

_KEPT_LOOPS = 16
_loops: OrderedDict[object, Callable[..., object]] = OrderedDict()
"""The loops that this process compiled last, so that a replay, a resume or a branch does not compile again."""


def cpp_loop(step: FusedStep, on_wait: Callable[[], None]) -> Callable[[int], None]:
    """Return a function that takes some steps. While it compiles it calls `on_wait`, which may raise to cancel."""
    changed, tensors = len(step.changed), [*step.changed, *step.fixed]

    def one_step(*given: Tensor) -> tuple[Tensor, ...]:
        copies = [tensor.clone() for tensor in given[:changed]]
        step.function(copies, given[changed:])
        return tuple(copies)

    graph = _traced(one_step, tensors)
    if graph.code != _traced(one_step, tensors).code:
        raise NotCompiled("the model does something else each time that it is called")
    # A loop's body may hold no tensors of its own, so any that the step closes over become inputs too.
    constants = {node.target: getattr(graph, node.target) for node in graph.graph.find_nodes(op="get_attr")}
    declared, count = len(tensors), torch.zeros((), dtype=torch.int64)
    tensors += [*constants.values(), count]

    def body(*given: Tensor) -> Any:
        return functional_call(graph, dict(zip(constants, given[declared:-1], strict=True)), given[:declared])

    options = _options(step)
    forms = tuple((tensor.shape, tensor.stride(), tensor.dtype) for tensor in tensors)
    key = (graph.code, forms, repr(options), torch.are_deterministic_algorithms_enabled())
    if key not in _loops:
        on_wait()
        # Tensors of their own, since the step's are views of one buffer, and the compiled loop outlives the run.
        examples = [_stand_in(tensor) for tensor in tensors]
        loop = _in_place_loop if step.is_tuned and _can_loop_in_place(graph) else _copying_loop
        pure = _traced(torch.func.functionalize(body), examples, _FASTER_FORMS if step.is_tuned else None)
        with _product_rules(step):
            _loops[key] = _compiled(loop(pure, examples, changed), examples, options, on_wait)
        if len(_loops) > _KEPT_LOOPS:
            _loops.popitem(last=False)
    compiled = _loops[key]

    def advance(steps: int) -> None:
        count.fill_(steps)
        compiled(*tensors)

    return advance


def _options(step: FusedStep) -> dict[str, Any]:
    return {
        "cpp_wrapper": True,
        "cpp.threads": torch.get_num_threads(),  # named so that it is part of the key of Inductor's cache
        "fallback_random": True,  # dropout draws as it does eagerly
        "compile_threads": 1,  # this one, which can be cancelled
        "pattern_matcher": not step.is_tuned,  # it would put addmm together again
        "reorder_for_peak_memory": not step.is_tuned,  # it can have a dropout mask read before it is drawn
    }


def _product_rules(step: FusedStep) -> AbstractContextManager[None]:
    from trainreel.engine.training.updaters.compiled_products import own_product_rules

    return own_product_rules() if step.is_tuned else nullcontext()


def _compiled(
    block: GraphModule, examples: list[Tensor], options: dict[str, Any], on_wait: Callable[[], None]
) -> Callable[..., object]:
    from torch._inductor import compile as inductor

    with cancellable_compiler(on_wait), torch.no_grad():
        compiled: Callable[..., object] = inductor(block, [*examples], options)
    return compiled


def _in_place_loop(step: GraphModule, examples: list[Tensor], changed: int) -> GraphModule:
    """Return a loop that writes each step's results over its first `changed` inputs. The last counts the steps."""
    from torch._higher_order_ops.while_loop import while_loop_op

    def body(left: Tensor, *given: Tensor) -> tuple[Tensor]:
        for tensor, result in zip(given[:changed], step(*given, left), strict=True):
            tensor.copy_(result)
        return (left - 1,)

    def block(*given: Tensor) -> object:
        written = ",".join(map(str, range(1, changed + 1)))
        return while_loop_op(lambda left, *_: left > 0, body, given[-1:], given[:-1], mutated_arg_indices=written)  # type: ignore[arg-type]

    return _traced(block, examples)


def _copying_loop(step: GraphModule, examples: list[Tensor], changed: int) -> GraphModule:
    """Return a loop like `_in_place_loop`, in which each step allocates its results anew."""
    from torch._higher_order_ops.while_loop import while_loop_op

    def block(*given: Tensor) -> None:
        last = given[0][0] + given[-1]
        results = while_loop_op(lambda *now: now[0][0] < now[-1], step, given[:changed], (*given[changed:-1], last))  # type: ignore[arg-type]
        for tensor, result in zip(given, results, strict=False):
            tensor.copy_(result)

    return _traced(block, examples)


def _can_loop_in_place(graph: GraphModule) -> bool:
    """Say whether Inductor lets this loop body write to its inputs: from 2.13 on, if it has no two draws to order."""
    from torch._higher_order_ops.while_loop import WhileLoopOp

    draws = sum(torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()) for node in graph.graph.nodes)
    return draws < 2 and "mutated_arg_indices" in inspect.signature(WhileLoopOp.__call__).parameters


def _traced(function: Callable[..., object], examples: list[Tensor], replacing: Any = None) -> GraphModule:
    from torch.fx.experimental.proxy_tensor import make_fx

    # With fake tensors a branch on the data is an error, where real ones would freeze the way that it first went.
    return make_fx(function, replacing, tracing_mode="fake", _allow_non_fake_inputs=True)(*examples)


def _stand_in(tensor: Tensor) -> Tensor:
    """Return a tensor of this form. Its memory is never touched, and so never taken from the system."""
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype)


def _product_and_bias(bias: Tensor, left: Tensor, right: Tensor, *, beta: float = 1, alpha: float = 1) -> Any:
    """Add a bias apart, so that it joins the next layer's loop. addmm would first copy it into every row."""
    return left @ right + bias if (beta, alpha) == (1, 1) else NotImplemented


def _lerp(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    """Interpolate with no branch for each element. Like torch's `lerp`, this is exact for a weight of 0 or 1."""
    return start - weight * start + weight * end


_FASTER_FORMS = {torch.ops.aten.addmm.default: _product_and_bias, torch.ops.aten.lerp.Tensor: _lerp}
