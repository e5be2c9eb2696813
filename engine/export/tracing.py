"""Tracing a module with torch.export, and keeping torch's exporters quiet."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from io import StringIO
from typing import Any

import torch
from torch import nn
from torch.distributions import Distribution
from torch.export import ExportedProgram
from torch.utils._pytree import tree_flatten

from trainreel.engine.errors import InputError, user_line
from trainreel.engine.export.exportable import BATCH, Exportable

_LOGGERS = (
    "torch.onnx",
    "torch.export",
    "torch._export.serde.serialize",
    "torch.fx.experimental.symbolic_shapes",
    "onnxscript",
    "onnx_ir",
)


def trace(exportable: Exportable) -> ExportedProgram:
    """Return the module's program, with its free axes and nothing of this machine or of the user's data."""
    sizes: Any = torch.export.ShapesCollection()
    for tensor, port in zip(tree_flatten(exportable.example)[0], exportable.inputs, strict=True):
        sizes[tensor] = dict.fromkeys(port.axes, torch.export.Dim.DYNAMIC)
    with ExitStack() as patches:
        if recurs_freely(exportable):  # or tracing fixes the number of their steps
            from torch.export import _patches

            patches.enter_context(_patches.register_lstm_while_loop_decomposition())
            patches.enter_context(_patches.register_gru_while_loop_decomposition())
        # Checking a distribution's arguments is a branch on the data.
        patches.callback(Distribution.set_default_validate_args, Distribution._validate_args)
        Distribution.set_default_validate_args(False)
        program = _program(exportable, sizes)
    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            node.meta.pop("stack_trace", None)  # it holds this machine's paths
    program.example_inputs = None  # they are rows of the user's data
    return program


def _program(exportable: Exportable, sizes: Any) -> ExportedProgram:
    try:
        return torch.export.export(exportable.module, exportable.example, dynamic_shapes=sizes)
    except Exception as error:
        if "Constraints violated" not in str(error):
            raise
    try:  # len(x) fixes the batch size, unless Python's own bytecode is traced
        return torch.export.export(exportable.module, exportable.example, dynamic_shapes=sizes, strict=True)
    except Exception:
        raise ValueError("it fixes a size that has to vary, as len(x), int(…) or a loop over that axis does") from None


def recurs_freely(exportable: Exportable) -> bool:
    """Say whether the module has a recurrent layer, and an input of any length."""
    has_free_length = any(name != BATCH for port in exportable.inputs for name in port.axes.values())
    return has_free_length and bool(recurrent_layers(exportable.module))


def recurrent_layers(module: nn.Module) -> list[nn.Module]:
    return [layer for layer in module.modules() if isinstance(layer, nn.RNNBase)]


def packs_sequences(exportable: Exportable) -> bool:
    """Say whether a recurrent layer is given a PackedSequence, which torch.export cannot trace."""
    given: list[object] = []
    with ExitStack() as hooks, torch.no_grad():
        for layer in (layers := recurrent_layers(exportable.module)):
            hooks.enter_context(layer.register_forward_pre_hook(lambda _, arguments: given.extend(arguments)))
        if layers:
            exportable.module(*exportable.example)
    return any(isinstance(each, nn.utils.rnn.PackedSequence) for each in given)


@contextmanager
def quiet_exporter(suffix: str) -> Iterator[None]:
    """Silence what torch's exporters log of their insides, and cut their pages of error to one message."""
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()), ExitStack() as restore:
            for logger in map(logging.getLogger, _LOGGERS):
                restore.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.ERROR)
            yield
    except (InputError, OSError):
        raise
    except Exception as error:
        cause = error.__cause__ or error
        reason = str(cause).strip().partition("\n")[0][:300].rstrip(".") + user_line(cause)
        raise InputError(f"The model cannot be exported as {suffix}: {reason}. Export .safetensors instead.") from error
