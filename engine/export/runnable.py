"""The formats that run by themselves, ONNX and torch.export's .pt2, and writing one that passes its check."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten

from trainreel.engine.arrays import Values
from trainreel.engine.errors import CheckFailed, InputError, listing
from trainreel.engine.export import onnx_file
from trainreel.engine.export.exportable import TOLERANCE, Exportable, Port, as_arrays
from trainreel.engine.export.formats import METADATA_KEY
from trainreel.engine.export.noise import repeatably
from trainreel.engine.export.tracing import packs_sequences, quiet_exporter, trace

LoadedModel = Callable[[Sequence[Tensor]], list[Values]]
"""An exported file, ready to run on a tensor for each of its inputs."""

_BRACKETS: dict[type, tuple[str, str]] = {dict: ("{", "}"), list: ("[", "]"), tuple: ("(", ")")}
_NOISY = "The model draws random numbers in eval mode, and so does the file. For the check, both drew the same."


@dataclass(frozen=True)
class Runnable:
    """A format that runs by itself: how to write it, load it back, and use it from Python."""

    writers: Callable[[Exportable], list[Callable[[Exportable, str], bytes]]]
    """Gives the functions that can write a model with its description, in the order in which to try them."""
    load: Callable[[Path, Exportable], LoadedModel]
    usage: Callable[[Path, Exportable], str]
    follows_torchs_seed: bool = False


class CheckedFile(NamedTuple):
    """An exported file's largest error if it could be run, Python that uses it, and any notes for the user."""

    difference: float | None
    usage: str
    notes: Sequence[str] = ()


def write_checked(
    ways: Iterable[Exportable], out: Path, scratch: Path, describe: Callable[[Exportable], str]
) -> CheckedFile:
    """Write to `scratch` the first of these ways that gives a file which agrees with the model. `out` is its name."""
    form = RUNNABLE[out.suffix.lower()]
    failures: list[Exception] = []
    for exportable in ways:
        failures = []
        for write in form.writers(exportable):
            try:
                return _written(exportable, partial(write, exportable, describe(exportable)), out, scratch)
            except (InputError, CheckFailed) as failure:
                failures.append(failure)
    raise failures[0]  # of the way that asks least, by the writer that suits it best


def _written(exportable: Exportable, write: Callable[[], bytes], out: Path, scratch: Path) -> CheckedFile:
    suffix = out.suffix.lower()
    form = RUNNABLE[suffix]
    with quiet_exporter(suffix):
        # Writing takes seconds, so a way that cannot do is passed over first.
        worst, notes = _check(_runner(exportable.module, exportable), exportable, form)
        if worst <= TOLERANCE:
            scratch.write_bytes(write())
            worst = _check(form.load(scratch, exportable), exportable, form)[0]
    if not worst <= TOLERANCE:
        raise CheckFailed(
            f"{out.name} differs from the app by {worst:.2g}, so it was not kept. Export .safetensors instead."
        )
    return CheckedFile(worst, form.usage(out, exportable), [*exportable.notes, *notes])


def _check(run: LoadedModel, exportable: Exportable, form: Runnable) -> tuple[float, list[str]]:
    """Return the largest difference over all the cases, and a note if noise was drawn."""
    differences, notes = [], []
    for case in exportable.cases:
        with repeatably() as noise:
            outputs = run([tensor.clone() for tensor in case.tensors])
        if noise.not_held and not form.follows_torchs_seed:
            raise InputError(
                f"The model draws random numbers with {listing(sorted(noise.not_held))} in eval mode, so this file "
                "cannot be checked. Export .pt2, or draw them only in training: dropout needs training=self.training."
            )
        if noise.held or noise.not_held:
            notes = [_NOISY]
        differences.append(case.difference(outputs))
    return max(differences), notes


def _runner(module: Callable[..., Any], exportable: Exportable) -> LoadedModel:
    structure = tree_flatten(exportable.example)[1]
    return lambda given: as_arrays(module(*structure.unflatten(given)))


def _write_pt2(exportable: Exportable, description: str) -> bytes:
    if packs_sequences(exportable):
        raise InputError(
            "The model cannot be exported as .pt2, since torch.export cannot follow packed sequences. "
            "Export .onnx or .safetensors instead."
        )
    content = io.BytesIO()
    torch.export.save(trace(exportable), content, extra_files={f"{METADATA_KEY}.json": description})
    return content.getvalue()


def _load_pt2(path: Path, exportable: Exportable) -> LoadedModel:
    with path.open("rb") as file:  # only ever the file that was just written
        return _runner(torch.export.load(file).module(), exportable)


def _pt2_usage(path: Path, exportable: Exportable) -> str:
    lines = ["import torch", f"model = torch.export.load({str(path)!r}).module()"]
    lines += [f"# {comment}" for comment in exportable.comments]
    ports = iter(exportable.inputs)
    given = [line for argument in exportable.example for line in _argument_lines(argument, ports, "    ")]
    return "\n".join([*lines, "output = model(" if len(exportable.outputs) == 1 else "outputs = model(", *given, ")"])


def _argument_lines(argument: Any, ports: Iterator[Port], indent: str, key: str = "") -> Iterator[str]:
    """Yield Python for an argument, taking a port for each tensor in it."""
    if isinstance(argument, Tensor):
        port = next(ports)
        place = f"{port.column!r}: its place among {listing(map(repr, port.categories))}, or -1"
        example = "torch.tensor([0])" if port.categories and len(port.shape) == 1 else port.example("torch")
        yield f"{indent}{key}{example}," + (f"  # {place}" if port.categories else "")
        return
    opening, closing = _BRACKETS[type(argument)]
    yield indent + key + opening
    for name, item in argument.items() if isinstance(argument, dict) else enumerate(argument):
        yield from _argument_lines(item, ports, indent + "    ", f"{name!r}: " if isinstance(argument, dict) else "")
    yield f"{indent}{closing},"


RUNNABLE = {
    ".onnx": Runnable(onnx_file.writers, onnx_file.load, onnx_file.usage),
    ".pt2": Runnable(lambda exportable: [_write_pt2], _load_pt2, _pt2_usage, follows_torchs_seed=True),
}
