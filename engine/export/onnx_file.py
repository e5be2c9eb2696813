"""Writing a model as ONNX, loading that back, and using it from Python."""

import io
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.jit._trace import TracerWarning
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence
from torch.utils._pytree import tree_flatten, tree_leaves

from trainreel.engine.arrays import Values
from trainreel.engine.data.prepare.spelling import usual_respellings
from trainreel.engine.errors import InputError
from trainreel.engine.export.exportable import Exportable, Port, free_name
from trainreel.engine.export.formats import METADATA_KEY
from trainreel.engine.export.noise import hold_in_onnx
from trainreel.engine.export.tracing import packs_sequences, recurrent_layers, recurs_freely, trace


def writers(exportable: Exportable) -> list[Callable[[Exportable, str], bytes]]:
    """Return the ways to write the file, in the order to try them. torch's older exporter knows recurrence better."""
    newer, older = partial(_write, _convert), partial(_write, _convert_by_running)
    if packs_sequences(exportable):
        return [older]
    return [older, newer] if recurs_freely(exportable) else [newer, older]


def _write(convert: Callable[..., Any], exportable: Exportable, description: str) -> bytes:
    """Return the file, with a LabelEncoder in front of each categorical input, so that it takes text."""
    import onnx
    from onnx import helper

    inputs = [f"trainreel_input_{number}" for number in range(len(exportable.inputs))]
    outputs = [f"trainreel_output_{number}" for number in range(len(exportable.outputs))]
    model = convert(exportable, inputs, outputs)
    graph = model.graph
    for each in _graphs(graph):
        for part in (each, *each.node, *each.input, *each.output, *each.value_info, *each.initializer):
            part.ClearField("metadata_props")  # stack traces, with this machine's paths
            part.ClearField("doc_string")
    _name_axes(graph, exportable)
    ports = dict(zip(inputs, exportable.inputs, strict=True))
    names = {inner: port.name for inner, port in ports.items() if not port.categories}
    names |= dict(zip(outputs, _output_names(exportable), strict=True))
    # The user's names may be among those that the exporter has given to values inside.
    _rename(graph, {name: f"trainreel_inner_{name}" for name in (*names.values(), *(p.name for p in ports.values()))})
    _rename(graph, names)
    for index, (inner, port) in enumerate(ports.items()):
        if known := port.categories:
            shape: list[str | int] = ["batch", *port.shape[1:]]
            graph.input[index].CopyFrom(helper.make_tensor_value_info(port.name, onnx.TensorProto.STRING, shape))
            numbers = {text: number for number, text in enumerate(known)}
            numbers |= {text: numbers[meant] for text, meant in usual_respellings(known).items()}
            codes: dict[str, Any] = {"keys_strings": numbers, "values_int64s": numbers.values(), "default_int64": -1}
            graph.node.insert(0, helper.make_node("LabelEncoder", [port.name], [inner], domain="ai.onnx.ml", **codes))
    if any(port.categories for port in exportable.inputs):
        model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))
    helper.set_model_props(model, {**exportable.metadata, METADATA_KEY: description})
    content: bytes = model.SerializeToString()
    return content


def load(path: Path, exportable: Exportable) -> Callable[[Sequence[Tensor]], list[Values]]:
    """Return what runs the file, with any noise that it draws held still."""
    import onnx
    import onnxruntime

    model = onnx.load_model_from_string(path.read_bytes())
    for graph in _graphs(model.graph):
        for node in graph.node:
            hold_in_onnx(node)
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised too
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])

    def run(given: Sequence[Tensor]) -> list[Values]:
        feed = {
            # The code -1 picks "".
            port.name: np.array([*port.categories, ""], object)[tensor.numpy()] if port.categories else tensor.numpy()
            for port, tensor in zip(exportable.inputs, given, strict=True)
        }
        return [np.asarray(values) for values in session.run(_output_names(exportable), feed)]

    return run


def usage(path: Path, exportable: Exportable) -> str:
    lines = ["import numpy as np", "import onnxruntime", f"session = onnxruntime.InferenceSession({str(path)!r})"]
    lines += [f"# {comment}" for comment in exportable.comments]
    if any(port.categories for port in exportable.inputs):
        lines.append("# Spell categories as in training, or all in lower, upper or title case. Others count as unseen.")
    names = _output_names(exportable)
    lines.append("# The values below only show the shapes. Put your own in their place.")
    lines.append("output, = session.run(None, {" if len(names) == 1 else f"outputs = session.run({names!r}, {{")
    for port in exportable.inputs:
        lines.append(f"    {port.name!r}: {_example(port)},")
    return "\n".join([*lines, "})"])


def _example(port: Port) -> str:
    if not port.categories:
        return port.example("np")
    first = port.categories[0]
    return f"np.full({port.shape}, {first!r})" if len(port.shape) > 1 else f"np.array([{first!r}])"


def _output_names(exportable: Exportable) -> list[str]:
    names = [port.name for port in exportable.inputs]
    for name in exportable.outputs:
        names.append(free_name(name, names))
    return names[len(exportable.inputs) :]


def _convert(exportable: Exportable, inputs: list[str], outputs: list[str]) -> Any:
    program = trace(exportable)
    result = torch.onnx.export(program, input_names=inputs, output_names=outputs, external_data=False, verbose=False)
    assert result is not None
    return result.model_proto


class _FlatModel(nn.Module):
    """Takes flat tensors, and also gives each recurrent layer's sequence: the exporter fails on one that is unused."""

    def __init__(self, exportable: Exportable) -> None:
        super().__init__()
        self.model = exportable.module
        self._structure = tree_flatten(exportable.example)[1]

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        given: list[Any] = []
        with ExitStack() as hooks:
            for layer in recurrent_layers(self.model):
                hooks.enter_context(layer.register_forward_hook(lambda _, __, output: given.append(output[0])))
            outputs = tree_leaves(self.model(*self._structure.unflatten(tensors)))
        return (*outputs, *(pad_packed_sequence(each)[0] for each in given if isinstance(each, PackedSequence)))


def _convert_by_running(exportable: Exportable, inputs: list[str], outputs: list[str]) -> Any:
    """Convert with torch's older exporter, which runs the model on real sizes, and alone knows packed sequences."""
    import onnx

    content: Any = io.BytesIO()
    example = tuple(tree_leaves(exportable.example))
    axes = {name: dict(port.axes) for name, port in zip(inputs, exportable.inputs, strict=True)}
    torch._C._jit_set_onnx_log_enabled(False)  # or it prints the whole graph when it fails
    with warnings.catch_warnings(record=True, action="always") as warned, _without_native_warnings():
        names: dict[str, Any] = {"input_names": inputs, "output_names": outputs, "dynamic_axes": axes}
        torch.onnx.export(_FlatModel(exportable).eval(), example, content, dynamo=False, **names)
    for warning in warned:  # this exporter follows a branch on the data as if it always went the same way
        place = Path(warning.filename)
        is_users = not any(map(place.is_relative_to, (Path(torch.__file__).parent, Path(__file__).parents[1])))
        if warning.category is TracerWarning and is_users and "registered as constants" not in str(warning.message):
            raise InputError(
                f"The model cannot be exported as .onnx: line {warning.lineno} of {place.name} turns a tensor into a "
                "Python value, which the file would freeze. Keep it a tensor, or export .safetensors instead."
            )
    model = onnx.load_model_from_string(content.getvalue())
    del model.graph.output[len(outputs) :]
    kept = {value.name: value for value in model.graph.input}
    declared = [
        kept.get(name)  # it drops an input that the model does not use
        or onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(port.dtype)), [None] * len(port.shape)
        )
        for name, port in zip(inputs, exportable.inputs, strict=True)
    ]
    model.graph.ClearField("input")
    model.graph.input.extend(declared)
    for value in model.graph.output:  # it may state the example's sizes for axes that vary
        for dim in value.type.tensor_type.shape.dim:
            dim.Clear()
    return model


@contextmanager
def _without_native_warnings() -> Iterator[None]:
    """Drop what the older exporter's C++ writes straight to the terminal, about shapes that it goes on to find."""
    with ExitStack() as undo:
        with suppress(OSError), Path(os.devnull).open("wb") as nowhere:  # a window may have no terminal
            terminal = os.dup(2)
            undo.callback(os.close, terminal)
            undo.callback(os.dup2, terminal, 2)
            os.dup2(nowhere.fileno(), 2)
        yield


def _graphs(graph: Any) -> Iterator[Any]:
    """Yield a graph, and the bodies of its loops and branches."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _name_axes(graph: Any, exportable: Exportable) -> None:
    """Replace the exporter's symbols for the free axes with their names."""
    names: dict[str, str] = {}
    for value, port in zip(graph.input, exportable.inputs, strict=True):
        for axis, name in port.axes.items():
            names.setdefault(value.type.tensor_type.shape.dim[axis].dim_param, name)
    for each in _graphs(graph):
        for value in (*each.input, *each.output, *each.value_info):
            for dim in value.type.tensor_type.shape.dim:
                if dim.dim_param:
                    dim.dim_param = names.get(dim.dim_param, dim.dim_param)
    for value in graph.output:
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param and dim.dim_param not in names.values():
                dim.Clear()


def _rename(graph: Any, names: Mapping[str, str]) -> None:
    for each in _graphs(graph):
        for node in each.node:
            for values in (node.input, node.output):
                values[:] = [names.get(value, value) for value in values]
        for named in (*each.input, *each.output, *each.initializer, *each.value_info):
            named.name = names.get(named.name, named.name)
