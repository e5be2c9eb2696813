"""The formats that stand alone, with the preprocessing inside: ONNX, and torch.export's .pt2."""

import json
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from trainreel.engine.arrays import Values
from trainreel.engine.errors import InputError, listing, user_line
from trainreel.engine.export.formats import METADATA_KEY
from trainreel.engine.export.standalone import CheckRows, StandaloneModel, input_names
from trainreel.engine.tasks.base import Task

LoadedModel = Callable[[list[Values]], Values]
"""An exported file, ready to run. It takes what `CheckRows.numbered` gives."""


@dataclass(frozen=True)
class Runnable:
    """A format that runs by itself: how to write it, load it back, and use it from Python."""

    write: Callable[[torch.export.ExportedProgram, Task, str, Path], None]
    load: Callable[[Path, Task], LoadedModel]
    usage: Callable[[Path, Task], str]


def traced(model: StandaloneModel, rows: CheckRows) -> torch.export.ExportedProgram:
    """Trace the model on two rows, since with one the batch size would be frozen."""
    example, batch = tuple(map(torch.from_numpy, rows.numbered(2))), torch.export.Dim("batch")
    program = torch.export.export(model.eval(), example, dynamic_shapes=(tuple({0: batch} for _ in example),))
    for node in program.graph.nodes:  # it holds this machine's paths
        node.meta.pop("stack_trace", None)
    program.example_inputs = None  # they are rows of the user's data
    return program


@contextmanager
def quiet_exporter(suffix: str) -> Iterator[None]:
    """Silence what torch's exporters log of their insides, and cut their pages of error to one message."""
    loggers = [logging.getLogger(name) for name in ("torch.onnx", "torch.export", "onnxscript", "onnx_ir")]
    levels = [logger.level for logger in loggers]
    try:
        with warnings.catch_warnings(action="ignore"):
            for logger in loggers:
                logger.setLevel(logging.ERROR)
            yield
    except (InputError, OSError):
        raise
    except Exception as error:
        cause = error.__cause__ or error
        reason = str(cause).strip().partition("\n")[0][:300].rstrip(".")
        raise InputError(
            f"The model cannot be exported as {suffix}: {reason}{user_line(cause)}. Export .safetensors instead."
        ) from error
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def _write_onnx(program: torch.export.ExportedProgram, task: Task, description: str, path: Path) -> None:
    import onnx
    from onnx import helper

    preprocessing = task.preprocessing
    names = input_names(preprocessing)
    inner = [
        name if column is None else f"trainreel_code_{index}" for index, (name, column) in enumerate(names.items())
    ]
    converted = torch.onnx.export(
        program, input_names=inner, output_names=["output"], external_data=False, verbose=False
    )
    assert converted is not None
    model = converted.model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")  # stack traces, with this machine's paths
    taken = {value for node in graph.node for value in node.output} | {tensor.name for tensor in graph.initializer}
    _rename(graph, {name: f"trainreel_inner_{name}" for name, column in names.items() if column and name in taken})
    for index, (name, column) in enumerate(names.items()):
        if column is not None:
            known = preprocessing.categories[column]
            graph.input[index].CopyFrom(helper.make_tensor_value_info(name, onnx.TensorProto.STRING, ["batch"]))
            numbers: dict[str, Any] = {"keys_strings": known, "values_int64s": range(len(known)), "default_int64": -1}
            graph.node.insert(
                0, helper.make_node("LabelEncoder", [name], [inner[index]], domain="ai.onnx.ml", **numbers)
            )
    for value in (*graph.input, *graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    if preprocessing.categories:
        model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))
    facts = {
        "classes": task.labels,
        "targets": task.target_names,
        "columns": [name for name in preprocessing.inputs if name not in preprocessing.categories],
        "categories": {name: preprocessing.categories[column] for name, column in names.items() if column},
    }
    texts = {name: json.dumps(value, ensure_ascii=False) for name, value in facts.items() if value}
    helper.set_model_props(
        model,
        texts
        | {METADATA_KEY: description}
        | ({"images": preprocessing.image.in_words()} if preprocessing.image else {}),
    )
    onnx.save(model, path, format="protobuf")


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
            name: values if column is None else np.array([*task.preprocessing.categories[column], ""], object)[values]
            for (name, column), values in zip(input_names(task.preprocessing).items(), given, strict=True)
        }
        output: Values = session.run(["output"], feed)[0]
        return output

    return run


def _onnx_usage(path: Path, task: Task) -> str:
    examples = {column: f"np.array([{known[0]!r}])" for column, known in task.preprocessing.categories.items()}
    feed = [
        f"    {name!r}: {_zeros('np', task) if column is None else examples[column]},"
        for name, column in input_names(task.preprocessing).items()
    ]
    lines = ["import numpy as np", "import onnxruntime", f"session = onnxruntime.InferenceSession({str(path)!r})"]
    return "\n".join([*lines, *_comments(task), "output, = session.run(None, {", *feed, "})"])


def _write_pt2(program: torch.export.ExportedProgram, task: Task, description: str, path: Path) -> None:
    with path.open("wb") as file:
        torch.export.save(program, file, extra_files={f"{METADATA_KEY}.json": description})


def _load_pt2(path: Path, task: Task) -> LoadedModel:
    with path.open("rb") as file:  # only ever the file that was just written
        module = torch.export.load(file).module()
    return lambda given: module(*map(torch.from_numpy, given)).detach().numpy()


def _pt2_usage(path: Path, task: Task) -> str:
    given = [f"    {_zeros('torch', task)},"] if "input" in input_names(task.preprocessing) else []
    for column, known in task.preprocessing.categories.items():
        given.append(f"    torch.tensor([0]),  # {column!r}: its place among {listing(map(repr, known))}, or -1")
    lines = ["import torch", f"model = torch.export.load({str(path)!r}).module()"]
    return "\n".join([*lines, *_comments(task), "output = model(", *given, ")"])


def _zeros(library: str, task: Task) -> str:
    shape, dtype = task.raw_input
    return f"{library}.zeros({(1, *shape)}, dtype={library}.{dtype})"


def _comments(task: Task) -> list[str]:
    given = task.describe_input()
    return [*([f"# input: {given}"] if given else []), f"# output: {task.describe_output()}"]


RUNNABLE = {
    ".onnx": Runnable(_write_onnx, _load_onnx, _onnx_usage),
    ".pt2": Runnable(_write_pt2, _load_pt2, _pt2_usage),
}
