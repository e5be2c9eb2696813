"""The formats that stand alone, with the preprocessing inside: ONNX, and torch.export's .pt2."""

import io
import json
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

from trainreel.engine.arrays import Values
from trainreel.engine.errors import InputError, listing, user_line
from trainreel.engine.export.formats import METADATA_KEY
from trainreel.engine.export.precision import NumberTypes, working_type
from trainreel.engine.tasks.base import Task

LoadedModel = Callable[[list[Values]], Values]
"""An exported file, ready to run on the inputs of a `StandaloneModel`."""


@dataclass(frozen=True)
class Runnable:
    """A format that runs by itself: how to write it, load it back, and use it from Python."""

    write: Callable[[ExportedProgram, Task, str], bytes]
    load: Callable[[Path, Task], LoadedModel]
    usage: Callable[[Path, Task, NumberTypes], str]


class StandaloneModel(nn.Module):
    """Maps raw values to answers. It takes `input`, unless all columns are categories, and each category's number."""

    def __init__(self, model: nn.Module, task: Task, types: NumberTypes) -> None:
        super().__init__()
        self.model = model
        self._task = task
        self._input_type = types.input
        self._dtype = torch.float64 if working_type(task.preprocessing) == "float64" else torch.float32
        self._output_type = torch.float64 if types.output == "float64" else torch.float32

    def forward(self, *given: Tensor) -> Any:
        preprocessing = self._task.preprocessing
        if preprocessing.takes_integers:
            return self._task.predict(self.model, given[0].long(), self._output_type)
        sizes = [len(known) for known in preprocessing.categories.values()]
        numeric = len(given) - len(sizes)
        one_hot = [codes[:, None] == torch.arange(size) for codes, size in zip(given[numeric:], sizes, strict=True)]
        values = torch.cat([part.to(self._dtype) for part in (*given[:numeric], *one_hot)], dim=1)
        axes = [axis + 1 for axis in preprocessing.transpose]
        values = values.reshape(-1, *preprocessing.stored_shape).permute(0, *axes)
        scaling = preprocessing.input_scaling
        if scaling.fill is not None:
            values = torch.where(values.isnan(), self._by_channel(scaling.fill), values)
        values = (values - self._by_channel(scaling.offset)) / self._by_channel(scaling.scale)
        return self._task.predict(self.model, values.float().contiguous(), self._output_type)

    def inputs_for(self, stored: Values) -> list[Values]:
        """Return the inputs of `forward` for rows as the app reads them, which have their categories one-hot."""
        preprocessing = self._task.preprocessing
        if not preprocessing.categories:
            return [stored.astype(self._input_type).reshape(-1, *self._task.raw_input[0])]
        ends = np.cumsum([preprocessing.raw_shape[0], *map(len, preprocessing.categories.values())])
        numbers, *one_hot = np.split(stored, ends[:-1], axis=1)
        codes = [np.where(column.any(axis=1), column.argmax(axis=1), -1) for column in one_hot]
        return [numbers.astype(self._input_type), *codes] if numbers.size else codes

    @torch.no_grad()
    def answers_for(self, stored: Values) -> Values:
        """Return what a file made from this model should answer for these rows."""
        answers: Values = self.eval()(*map(torch.from_numpy, self.inputs_for(stored))).numpy()
        return answers

    def trace(self, stored: Values) -> ExportedProgram:
        """Trace the model on two of these rows, since with one the batch size would be frozen."""
        example = tuple(map(torch.from_numpy, self.inputs_for(stored[:2])))
        batch = torch.export.Dim("batch")
        program = torch.export.export(self.eval(), example, dynamic_shapes=(tuple({0: batch} for _ in example),))
        for node in program.graph.nodes:  # it holds this machine's paths
            node.meta.pop("stack_trace", None)
        program.example_inputs = None  # they are rows of the user's data
        return program

    def _by_channel(self, values: tuple[float, ...]) -> Tensor:
        return torch.tensor(values, dtype=self._dtype).view(-1, *[1] * (len(self._task.preprocessing.stored_shape) - 1))


@contextmanager
def quiet_exporter(suffix: str) -> Iterator[None]:
    """Silence what torch's exporters log of their insides, and cut their pages of error to one message."""
    try:
        with warnings.catch_warnings(action="ignore"), ExitStack() as restore:
            for logger in map(logging.getLogger, ("torch.onnx", "torch.export", "onnxscript", "onnx_ir")):
                restore.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.ERROR)
            yield
    except (InputError, OSError):
        raise
    except Exception as error:
        cause = error.__cause__ or error
        reason = str(cause).strip().partition("\n")[0][:300].rstrip(".") + user_line(cause)
        raise InputError(f"The model cannot be exported as {suffix}: {reason}. Export .safetensors instead.") from error


def _input_categories(task: Task) -> dict[str, tuple[str, ...]]:
    """Return the name of each of an export's inputs, with its categories. The numeric one, `input`, has none."""
    inputs: dict[str, tuple[str, ...]] = {"input": ()} if all(task.preprocessing.raw_shape) else {}
    for name, known in task.preprocessing.categories.items():
        while name in (*inputs, "input", "output"):
            name += "_"
        inputs[name] = known
    return inputs


def _write_onnx(program: ExportedProgram, task: Task, description: str) -> bytes:
    """Write the program, with a LabelEncoder in front of each categorical input, so that the file takes text."""
    import onnx
    from onnx import helper

    inputs = _input_categories(task)
    categories = {name: known for name, known in inputs.items() if name != "input"}
    inner = [f"trainreel_code_{index}" if name in categories else name for index, name in enumerate(inputs)]
    result = torch.onnx.export(program, input_names=inner, output_names=["output"], external_data=False, verbose=False)
    assert result is not None
    model = result.model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")  # stack traces, with this machine's paths
    taken = {value for node in graph.node for value in node.output} | {tensor.name for tensor in graph.initializer}
    _rename(graph, {name: f"trainreel_inner_{name}" for name in categories if name in taken})
    for index, (name, known) in enumerate(inputs.items()):
        if name in categories:
            graph.input[index].CopyFrom(helper.make_tensor_value_info(name, onnx.TensorProto.STRING, ["batch"]))
            codes: dict[str, Any] = {"keys_strings": known, "values_int64s": range(len(known)), "default_int64": -1}
            graph.node.insert(0, helper.make_node("LabelEncoder", [name], [inner[index]], domain="ai.onnx.ml", **codes))
    for value in (*graph.input, *graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    if categories:
        model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))
    columns = [name for name in task.preprocessing.inputs if name not in task.preprocessing.categories]
    facts = {"classes": task.labels, "targets": task.target_names, "columns": columns, "categories": categories}
    metadata = {name: json.dumps(value, ensure_ascii=False) for name, value in facts.items() if value}
    metadata[METADATA_KEY] = description
    if task.preprocessing.image:
        metadata["images"] = task.preprocessing.image.in_words()
    helper.set_model_props(model, metadata)
    content: bytes = model.SerializeToString()
    return content


def _rename(graph: Any, names: dict[str, str]) -> None:
    """Free the names of values inside the graph that a user's column also has."""
    for node in graph.node:
        for values in (node.input, node.output):
            values[:] = [names.get(value, value) for value in values]
    for named in (*graph.initializer, *graph.value_info):
        named.name = names.get(named.name, named.name)


def _load_onnx(path: Path, task: Task) -> LoadedModel:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])

    def run(given: list[Values]) -> Values:
        feed = {
            name: values if name == "input" else np.array([*known, ""], object)[values]  # code -1 picks ""
            for (name, known), values in zip(_input_categories(task).items(), given, strict=True)
        }
        return np.asarray(session.run(["output"], feed)[0])

    return run


def _onnx_usage(path: Path, task: Task, types: NumberTypes) -> str:
    feed = [
        f"    'input': {_zeros('np', task, types)}," if name == "input" else f"    {name!r}: np.array([{known[0]!r}]),"
        for name, known in _input_categories(task).items()
    ]
    lines = ["import numpy as np", "import onnxruntime", f"session = onnxruntime.InferenceSession({str(path)!r})"]
    return "\n".join([*lines, *_comments(task, types), "output, = session.run(None, {", *feed, "})"])


def _write_pt2(program: ExportedProgram, task: Task, description: str) -> bytes:
    content = io.BytesIO()
    torch.export.save(program, content, extra_files={f"{METADATA_KEY}.json": description})
    return content.getvalue()


def _load_pt2(path: Path, task: Task) -> LoadedModel:
    with path.open("rb") as file:  # only ever the file that was just written
        module = torch.export.load(file).module()
    return lambda given: module(*map(torch.from_numpy, given)).detach().numpy()


def _pt2_usage(path: Path, task: Task, types: NumberTypes) -> str:
    given = [f"    {_zeros('torch', task, types)},"] if "input" in _input_categories(task) else []
    for column, known in task.preprocessing.categories.items():
        given.append(f"    torch.tensor([0]),  # {column!r}: its place among {listing(map(repr, known))}, or -1")
    lines = ["import torch", f"model = torch.export.load({str(path)!r}).module()"]
    return "\n".join([*lines, *_comments(task, types), "output = model(", *given, ")"])


def _zeros(library: str, task: Task, types: NumberTypes) -> str:
    return f"{library}.zeros({(1, *task.raw_input[0])}, dtype={library}.{types.input})"


def _comments(task: Task, types: NumberTypes) -> list[str]:
    given = task.describe_input()
    return [*([f"# input: {given}"] if given else []), f"# output: {task.describe_output()}, as {types.output}"]


RUNNABLE = {
    ".onnx": Runnable(_write_onnx, _load_onnx, _onnx_usage),
    ".pt2": Runnable(_write_pt2, _load_pt2, _pt2_usage),
}
