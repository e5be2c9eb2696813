"""How a language model is called, and finding that out by trying it: its axes, its memory and its targets."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.utils._pytree import tree_leaves, tree_map_only

from trainreel.engine.errors import InputError, first_line, is_out_of_memory, shape_text, user_line
from trainreel.engine.models.modes import modes_kept

_MEMORY_NAMES = {"memory", "mem", "hidden", "hidden_state", "state", "states", "h", "h0", "hx", "hc", "carry"}
_TARGET_NAMES = {"targets", "target", "labels", "y"}
_STREAMS = 3
_ROUNDING = 2e-5
"""The share of the largest logit by which another may move without depending on what was changed."""

Fault = Literal["", "unsteady", "sees later tokens", "mixes streams"]
_FAULTS: tuple[Fault, ...] = ("", "unsteady", "sees later tokens", "mixes streams")
"""The faults, from the mildest to the worst. An unsteady model gives different answers for the same tokens."""


@dataclass(frozen=True, kw_only=True)
class Calling:
    """One way of calling a language model. The defaults are the built-in LSTM's."""

    streams_first: bool = False
    """Whether the model takes (streams, window), and not (window, streams)."""
    second: Literal["memory", "targets", None] = "memory"
    """What the model is given as its second argument, if anything."""
    starts_memory: bool = False
    """Whether the first memory comes from its `init_hidden(streams)`. Otherwise that is None."""
    memory_as_tuple: bool = True
    """Whether the memory is handed back as a tuple of its parts, and not just as the model gave it."""
    token_type: torch.dtype | None = None
    """The type that it is given tokens in, if not the loader's."""

    def __call__(self, model: Callable[..., Any], tokens: Tensor, memory: Any = None) -> tuple[Tensor, Any]:
        """Map (window, streams) tokens to (window, streams, vocabulary) logits, and the memory with no gradient."""
        given = (tokens.T if self.streams_first else tokens).contiguous().to(self.token_type or tokens.dtype)
        if self.second == "memory":
            if memory is None and self.starts_memory:
                first = model.init_hidden(tokens.shape[1])  # type: ignore[attr-defined]
                memory = tree_map_only(Tensor, lambda part: part.to(tokens.device), first)
            output = model(given, memory)
            if not isinstance(output, tuple | list) or len(output) < 2:
                raise _Misfit("it does not give (logits, memory)")
            memory = tree_map_only(Tensor, Tensor.detach, output[1])
            memory = tuple(memory) if self.memory_as_tuple and memory is not None else memory
        else:
            # The tokens stand in for the targets, which so cannot leak into the logits. The model's loss is not used.
            output = model(given, given.clone()) if self.second == "targets" else model(given)
        logits = _logits_in(output, given)
        return logits.transpose(0, 1) if self.streams_first else logits, memory

    @property
    def layout(self) -> str:
        return "(batch, window)" if self.streams_first else "(window, batch)"


class Found(NamedTuple):
    """The best way to call a model, and what is still wrong with its output."""

    calling: Calling
    fault: Fault
    width: int
    """The number of logits for each token."""


class _Misfit(InputError):
    """The model's output is not a language model's."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The model does not fit a text, since {reason}. Return (batch, window, vocabulary) logits.")
        self.reason = reason


def find_calling(model: nn.Module, window: int, vocabulary: int, device: torch.device) -> Found:
    """Try the ways of calling that the model's signature allows, and leave the model as it was.

    The right one is that in which the output at a position depends neither on later tokens nor on other streams.
    If the model fails in every way, this raises the errors of the most usual.
    """
    random = torch.Generator().manual_seed(0)
    tokens = torch.randint(vocabulary, (window, _STREAMS), generator=random)
    others = (tokens + 1) % vocabulary
    working, errors = [], []
    with _probing(model):
        for calling in _candidates(model):
            try:
                working.append(_try(calling, model, tokens.to(device), others.to(device)))
            except Exception as error:
                if is_out_of_memory(error):
                    raise
                errors.append((calling, error))
            if working and not working[-1].fault:
                break
    if working:
        return min(working, key=lambda found: _FAULTS.index(found.fault))
    (calling, cause), (_, swapped) = errors[:2]
    otherwise = "" if _reason(swapped) == _reason(cause) else f" With the axes swapped: {_reason(swapped)}."
    raise InputError(
        f"The model failed on {calling.layout} tokens: {_reason(cause)}.{otherwise} Have forward(tokens) give "
        f"(batch, window, vocabulary) logits. This text's vocabulary is {vocabulary:,}, and data.window is {window:,}."
    ) from cause


def _reason(error: Exception) -> str:
    return error.reason if isinstance(error, _Misfit) else f"{first_line(error)}{user_line(error)}"


def _candidates(model: nn.Module) -> Iterator[Calling]:
    """Yield the ways of calling that fit the second parameter of `forward`, the most usual first."""
    parameters = inspect.signature(model.forward).parameters.values()
    positional = [each for each in parameters if each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD)]
    is_open = any(each.kind == each.VAR_POSITIONAL for each in positional[:2])
    second = positional[1] if len(positional) > 1 and not is_open else None
    is_required = second is not None and second.default is second.empty
    name = second.name if second else ""
    may_be_memory = is_open or (second is not None and (is_required or second.default is None))
    plain = Calling(second=None, memory_as_tuple=False, token_type=torch.int64)
    with_memory = []
    if name in _MEMORY_NAMES or (may_be_memory and name not in _TARGET_NAMES):
        starts = (True, False) if hasattr(model, "init_hidden") else (False,)
        with_memory = [
            replace(plain, second="memory", starts_memory=start, streams_first=first)
            for start, first in product(starts, (False, True))
        ]
    without = [] if is_required else [replace(plain, streams_first=first) for first in (True, False)]
    if name in _TARGET_NAMES:
        without += [replace(plain, second="targets", streams_first=first) for first in (True, False)]
    yield from with_memory
    yield from without


def _try(calling: Calling, model: nn.Module, tokens: Tensor, others: Tensor) -> Found:
    """Try one way of calling: swap some tokens for `others` at a time, and see which logits move."""

    def logits_after_changing(part: Any) -> Tensor:
        changed = tokens.clone()
        changed[part] = others[part]
        with _same_draws(tokens.device):
            return calling(model, changed)[0].float()

    with _same_draws(tokens.device):
        _, memory = calling(model, tokens.clone())  # also gives lazy layers their weights
        if not all(leaf is None or isinstance(leaf, Tensor) for leaf in tree_leaves(memory)):
            raise _Misfit("its memory is not made of tensors")
        if memory is not None:
            calling(model, tokens[:2].clone(), memory)  # an epoch's last window is shorter
    usual = logits_after_changing(slice(0))
    tolerance = _ROUNDING * float(usual.nan_to_num(0, 0, 0).abs().max())

    def moves(changed: Any, watched: Any) -> bool:
        return bool(((logits_after_changing(changed) - usual)[watched].abs() > tolerance).any())

    window, fault = len(tokens), _FAULTS[0]
    if moves(slice(0), slice(None)):
        fault = "unsteady"
    elif moves((slice(None), slice(None, None, 2)), (slice(None), 1)):
        fault = "mixes streams"
    elif any(moves(slice(cut, None), slice(cut)) for cut in {1, window // 2, window - 1}):
        fault = "sees later tokens"
    return Found(calling, fault, usual.shape[-1])


def _logits_in(output: Any, tokens: Tensor) -> Tensor:
    """Return an output's logits, with the axes of the tokens and then the vocabulary."""
    if isinstance(output, Mapping):
        output = output.get("logits", next(iter(output.values()), None))
    elif hasattr(output, "logits"):
        output = output.logits
    elif isinstance(output, tuple | list) and output:
        output = output[0]
    if not isinstance(output, Tensor):
        raise _Misfit(f"it gives a {type(output).__name__} for the logits")
    if output.ndim == 2 and output.shape[0] == tokens.numel():
        return output.reshape(*tokens.shape, output.shape[1])
    if output.ndim != 3 or output.shape[:2] != tokens.shape:
        raise _Misfit(f"it gives {shape_text(output.shape)} values for {shape_text(tokens.shape)} tokens")
    return output


@contextmanager
def _probing(model: nn.Module) -> Iterator[None]:
    """Put the model in eval mode, with noise in weights that are all zero, since those hide what it depends on."""
    random = torch.Generator().manual_seed(0)
    with modes_kept(model), torch.no_grad():
        weights = [weight for weight in model.parameters() if not is_lazy(weight) and weight.is_floating_point()]
        zeros = [(weight, weight.clone()) for weight in weights if not weight.any()]
        try:
            model.eval()
            for weight, _ in zeros:
                weight.copy_(0.1 * torch.randn(weight.shape, generator=random))
            yield
        finally:
            for weight, before in zeros:
                weight.copy_(before)


def _same_draws(device: torch.device) -> AbstractContextManager[object]:
    """Return a context that puts torch's generators back, so that a model that draws numbers draws the same."""
    is_cpu = device.type == "cpu"
    return torch.random.fork_rng(devices=[] if is_cpu else [device], device_type=device.type)
