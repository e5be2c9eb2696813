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
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.errors import InputError, listing, users_line
from trainreel.engine.export.formats import METADATA_KEY
from trainreel.engine.export.standalone import CheckRows, StandaloneModel, input_names

Runner = Callable[[list[Values]], Values]
"""Takes what `CheckRows.numbered` gives."""


@dataclass(frozen=True)
class Runnable:
    write: Callable[[torch.export.ExportedProgram, Preprocessing, str, Path], None]
    load: Callable[[Path, Preprocessing], Runner]
    usage: Callable[[Path, Preprocessing], str]


def traced(serving: StandaloneModel, rows: CheckRows) -> torch.export.ExportedProgram:
    """From two rows, since with one the batch size would be frozen."""
    example, batch = tuple(map(torch.from_numpy, rows.numbered(2))), torch.export.Dim("batch")
    program = torch.export.export(serving.eval(), example, dynamic_shapes=(tuple({0: batch} for _ in example),))
    for node in program.graph.nodes:  # it holds this machine's paths
        node.meta.pop("stack_trace", None)
    program.example_inputs = None  # they are rows of the user's data
    return program


@contextmanager
def exporting(suffix: str) -> Iterator[None]:
    """torch's exporters warn and log of their own insides, and fail with pages of text."""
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
            f"The model cannot be exported as {suffix}: {reason}{users_line(cause)}. Export .safetensors instead."
        ) from error
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def _write_onnx(program: torch.export.ExportedProgram, steps: Preprocessing, description: str, path: Path) -> None:
    import onnx
    from onnx import helper

    names = input_names(steps)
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
            known = steps.categories[column]
            graph.input[index].CopyFrom(helper.make_tensor_value_info(name, onnx.TensorProto.STRING, ["batch"]))
            numbers: dict[str, Any] = {"keys_strings": known, "values_int64s": range(len(known)), "default_int64": -1}
            graph.node.insert(
                0, helper.make_node("LabelEncoder", [name], [inner[index]], domain="ai.onnx.ml", **numbers)
            )
    for value in (*graph.input, *graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    if steps.categories:
        model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))
    facts = {
        "classes": steps.classes or steps.vocabulary,
        "targets": steps.target_columns,
        "columns": [name for name in steps.inputs if name not in steps.categories],
        "categories": {name: steps.categories[column] for name, column in names.items() if column},
    }
    texts = {name: json.dumps(value, ensure_ascii=False) for name, value in facts.items() if value}
    helper.set_model_props(
        model, texts | {METADATA_KEY: description} | ({"images": steps.image.in_words()} if steps.image else {})
    )
    onnx.save(model, path, format="protobuf")


def _rename(graph: Any, names: dict[str, str]) -> None:
    """Frees the names of values inside the graph that a user's column also has."""
    for node in graph.node:
        for values in (node.input, node.output):
            values[:] = [names.get(value, value) for value in values]
    for named in (*graph.initializer, *graph.value_info):
        named.name = names.get(named.name, named.name)


def _load_onnx(path: Path, steps: Preprocessing) -> Runner:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])

    def run(given: list[Values]) -> Values:
        feed = {
            name: values if column is None else np.array([*steps.categories[column], ""], object)[values]
            for (name, column), values in zip(input_names(steps).items(), given, strict=True)
        }
        output: Values = session.run(["output"], feed)[0]
        return output

    return run


def _onnx_usage(path: Path, steps: Preprocessing) -> str:
    feed = [
        f"    {name!r}: {_zeros('np', steps) if column is None else f'np.array([{steps.categories[column][0]!r}])'},"
        for name, column in input_names(steps).items()
    ]
    lines = ["import numpy as np", "import onnxruntime", f"session = onnxruntime.InferenceSession({str(path)!r})"]
    return "\n".join([*lines, *_comments(steps), "output, = session.run(None, {", *feed, "})"])


def _write_pt2(program: torch.export.ExportedProgram, steps: Preprocessing, description: str, path: Path) -> None:
    with path.open("wb") as file:
        torch.export.save(program, file, extra_files={f"{METADATA_KEY}.json": description})


def _load_pt2(path: Path, steps: Preprocessing) -> Runner:
    with path.open("rb") as file:  # only ever the file that was just written
        module = torch.export.load(file).module()
    return lambda given: module(*map(torch.from_numpy, given)).detach().numpy()


def _pt2_usage(path: Path, steps: Preprocessing) -> str:
    given = [f"    {_zeros('torch', steps)},"] if "input" in input_names(steps) else []
    for column, known in steps.categories.items():
        given.append(f"    torch.tensor([0]),  # {column!r}: its place among {listing(map(repr, known))}, or -1")
    lines = ["import torch", f"model = torch.export.load({str(path)!r}).module()"]
    return "\n".join([*lines, *_comments(steps), "output = model(", *given, ")"])


def _zeros(library: str, steps: Preprocessing) -> str:
    shape, dtype = (steps.input_shape, "int64") if steps.task == "language" else (steps.raw_shape, "float32")
    return f"{library}.zeros({(1, *shape)}, dtype={library}.{dtype})"


def _comments(steps: Preprocessing) -> list[str]:
    """Names are shown by `repr`, so that none can break out of a comment."""
    numeric = listing((repr(name) for name in steps.inputs if name not in steps.categories), most=40)
    given = f"raw values of {numeric}; NaN where missing"
    if steps.image:
        given = "raw pixel values, channels first; the metadata under 'images' says how to bring a file to this size"
    gives = (
        f"probabilities of {listing(map(repr, steps.classes))}"
        if steps.classes
        else listing(map(repr, steps.target_columns))
    )
    if steps.task == "language":
        given, gives = "tokens, by their place in the vocabulary", "after each token, the probabilities of the next"
    return [*([f"# input: {given}"] if numeric else []), f"# output: {gives}"]


RUNNABLE = {
    ".onnx": Runnable(_write_onnx, _load_onnx, _onnx_usage),
    ".pt2": Runnable(_write_pt2, _load_pt2, _pt2_usage),
}
