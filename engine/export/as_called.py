"""Exporting a model with the arguments that a user's own step called it with."""

import inspect
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from trainreel.engine.arrays import Values
from trainreel.engine.errors import InputError, listing
from trainreel.engine.experiment.records import ModelCall, TensorForm
from trainreel.engine.export.exportable import (
    BATCH,
    Case,
    Exportable,
    Port,
    as_arrays,
    as_returned,
    float_type,
    free_name,
    largest_difference,
    named_outputs,
    type_name,
)
from trainreel.engine.export.made_up import dtype_of, is_mask, make_up
from trainreel.engine.export.noise import repeatably
from trainreel.engine.models.calls import Slot, arguments_of
from trainreel.engine.models.code import user_errors

_TARGETS = ("target", "targets")
_LABELS = ("label", "labels", "y")
"""Names of arguments that may be a target, but may also be what a generator is conditioned on."""

Axis = tuple[int, int]
"""A tensor's number in a call, and one of its axes."""
Forms = Sequence[TensorForm]


@dataclass(frozen=True)
class _Arguments:
    """The arguments of `forward` by name, with a `Slot` for each tensor."""

    signature: inspect.Signature
    values: dict[str, Any]

    @property
    def slots(self) -> list[int]:
        return [leaf.number for leaf in tree_leaves(self.values) if isinstance(leaf, Slot)]

    def call(self, network: nn.Module, tensors: Sequence[Tensor]) -> Any:
        """Call the network with a tensor for each of `slots`."""
        bound = self.signature.bind_partial()
        bound.arguments.update(self.filled(self.values, tensors))
        return network(*bound.args, **bound.kwargs)

    def filled(self, tree: Any, tensors: Sequence[Tensor]) -> Any:
        by_number = dict(zip(self.slots, tensors, strict=True))
        return tree_map_only(Slot, lambda slot: by_number[slot.number], tree)

    def without(self, name: str) -> "_Arguments":
        """Return these without the argument, or the entry of a dict, that has this name."""
        values = {
            key: {inner: item for inner, item in value.items() if inner != name} if isinstance(value, dict) else value
            for key, value in self.values.items()
            if key != name
        }
        return replace(self, values=values)

    def port_names(self) -> list[str]:
        """Return a name for each of `slots`: its parameter's, or its key in a dict."""
        paths = list(_paths(self.values, ()))
        last_keys = Counter(path[-1] for path in paths)
        names: list[str] = []
        for path in paths:
            is_enough = last_keys[path[-1]] == 1 and not path[-1].isdigit()
            names.append(free_name(path[-1] if is_enough else "_".join(path), names))
        return names if len(names) > 1 else ["input"]


class _CalledModel(nn.Module):
    """Takes those of a network's arguments that hold tensors, and fills in the others as the step gave them."""

    def __init__(self, network: nn.Module, arguments: _Arguments) -> None:
        super().__init__()
        self.model = network
        self._arguments = arguments

    def forward(self, *given: Any) -> Any:
        return as_returned(self._arguments.call(self.model, tree_leaves(given)))


class CalledNetwork:
    """A model, or the one network in it, with the calls that a step made of it."""

    def __init__(self, model: nn.Module, calls: Sequence[ModelCall]) -> None:
        self._calls = calls
        with user_errors("The model is not the one that the run's step called"):
            self._network = model.get_submodule(calls[0].layer)
            self._arguments = [self._bound(call) for call in calls]

    def outputs(self) -> list[Values]:
        """Return all that the network gives for made-up inputs like those of each call."""
        runs = zip(self._arguments, self._calls, strict=True)
        return [values for arguments, call in runs for values in as_arrays(self._run(arguments, call.tensors))]

    def ways(self) -> Iterator[Exportable]:
        """Yield the ways to export it: first with tokens of any length, if the network takes those."""
        self._refuse_unlike_calls()
        arguments, left_out = self._without_targets()
        if not arguments.slots:
            raise InputError("The step gives the model no tensor, so a file would have no input. Export .safetensors.")
        notes = [f"The file is the model without its argument {listing(left_out)}."] if left_out else []
        axes = self._varying_axes(arguments)
        if not axes:  # the data may bring its own batches, all of one size
            with suppress(InputError):
                yield from self._ways_with(arguments, self._first_axes(arguments), notes, is_guess=True)
            notes = [*notes, "The file takes only batches as large as those in training."]
        yield from self._ways_with(arguments, axes, notes, is_guess=False)

    def _ways_with(
        self, arguments: _Arguments, axes: Mapping[Axis, str], notes: Sequence[str], *, is_guess: bool
    ) -> Iterator[Exportable]:
        """Yield the ways in which at least these axes are free. If that `is_guess`, one sample alone has to work."""
        smallest = min((call.tensors for call in self._calls), key=lambda forms: sum(sum(f.shape) for f in forms))
        lone = _resized(smallest, {axis: 1 for axis, name in axes.items() if name == BATCH})
        cases = [self._case(arguments, call.tensors) for call in self._calls]
        cases += [self._case(arguments, lone)] if is_guess else self._accepted(arguments, [lone])
        cases += self._accepted(arguments, [self._example(axes)], reverse=True)
        lengths = self._token_axes(arguments, axes)
        halved = _resized(smallest, {(number, axis): smallest[number].shape[axis] // 2 for number, axis in lengths})
        shorter = self._accepted(arguments, [halved, _resized(lone, dict.fromkeys(lengths, 1))]) if lengths else []
        if shorter:
            yield self._exportable(arguments, {**axes, **lengths}, cases + shorter, notes)
            notes = [*notes, "The file takes only sequences as long as those in training."]
        yield self._exportable(arguments, axes, cases, notes)

    def _bound(self, call: ModelCall) -> _Arguments:
        signature = inspect.signature(self._network.forward)
        args, kwargs = arguments_of(call)
        return _Arguments(signature, dict(signature.bind(*args, **kwargs).arguments))

    def _refuse_unlike_calls(self) -> None:
        first = self._arguments[0].values
        unlike = [
            name for each in self._arguments for name in first | each.values if each.values.get(name) != first.get(name)
        ]
        if unlike or len({tuple(len(form.shape) for form in call.tensors) for call in self._calls}) > 1:
            what = f"argument {unlike[0]}" if unlike else "number of axes"
            raise InputError(
                f"The model's {what} changes from batch to batch, and a file can vary only a tensor's values and "
                "sizes. Have the step pass one tensor there, or export .safetensors."
            )

    def _without_targets(self) -> tuple[_Arguments, list[str]]:
        """Leave out the arguments that only serve a loss inside the model, or that it does not use."""
        arguments, forms = self._arguments[0], self._calls[0].tensors
        left_out: list[str] = []
        whole = as_arrays(self._run(arguments, forms))
        for name in (*_TARGETS, *_LABELS):
            fewer = arguments.without(name)
            if 0 < len(fewer.slots) < len(arguments.slots):
                with suppress(InputError):  # the model needs it
                    rest = as_arrays(self._run(fewer, forms))
                    loses_loss = sum(not each.ndim for each in rest) < sum(not each.ndim for each in whole)
                    if name in _TARGETS or loses_loss or not largest_difference(rest, whole):
                        arguments, whole, left_out = fewer, rest, [*left_out, name]
        return arguments, left_out

    def _varying_axes(self, arguments: _Arguments) -> dict[Axis, str]:
        """Return the axes that differ between the calls. The sizes that most tensors share are the batch's."""
        sizes = {
            (number, axis): tuple(call.tensors[number].shape[axis] for call in self._calls)
            for number in arguments.slots
            for axis in range(len(self._calls[0].tensors[number].shape))
        }
        varying = {axis: seen for axis, seen in sizes.items() if len(set(seen)) > 1}
        counts = Counter(varying.values())
        # A tie goes to a first axis, and then to the smaller sizes, since a flat list of tokens outgrows its offsets.
        firsts = {seen for (_, axis), seen in varying.items() if axis == 0}
        batch = max(counts, key=lambda seen: (counts[seen], seen in firsts, -sum(seen)), default=None)
        return {axis: BATCH if seen == batch else "length" for axis, seen in varying.items()}

    def _first_axes(self, arguments: _Arguments) -> dict[Axis, str]:
        """Return the first axis of each tensor that has as many rows as the first tensor."""
        rows = {number: self._calls[0].tensors[number].shape[:1] for number in arguments.slots}
        return {(number, 0): BATCH for number, size in rows.items() if size and size == rows[arguments.slots[0]]}

    def _token_axes(self, arguments: _Arguments, varying: Mapping[Axis, str]) -> dict[Axis, str]:
        """Return the sequence axis of each matrix of tokens, if that never varied, and of tensors shaped like it."""
        forms = self._calls[0].tensors
        found: dict[Axis, str] = {}
        for number in arguments.slots:
            form = forms[number]
            fixed = [axis for axis in range(len(form.shape)) if (number, axis) not in varying]
            is_integers = not dtype_of(form).is_floating_point and not is_mask(self._seen(number))
            if is_integers and len(form.shape) == 2 and len(fixed) == 1 and form.shape[fixed[0]] > 2:
                alike = [other for other in arguments.slots if forms[other].shape[:2] == form.shape]
                found |= {(other, fixed[0]): "length" for other in alike if (other, fixed[0]) not in varying}
        return found

    def _example(self, axes: Mapping[Axis, str]) -> Forms:
        """Return the forms of a call to trace. An axis of size 1 would be frozen."""
        return max(
            (call.tensors for call in self._calls),
            key=lambda forms: min((forms[number].shape[axis] for number, axis in axes), default=0),
        )

    def _exportable(
        self, arguments: _Arguments, axes: Mapping[Axis, str], cases: Sequence[Case], notes: Sequence[str]
    ) -> Exportable:
        forms = self._example(axes)
        tensors = self._tensors(arguments, forms)
        ports = [
            _port(name, tensor, {axis: kind for (owner, axis), kind in axes.items() if owner == number})
            for name, number, tensor in zip(arguments.port_names(), arguments.slots, tensors, strict=True)
        ]
        shapes = {port.name: [port.axes.get(axis, size) for axis, size in enumerate(port.shape)] for port in ports}
        layer = self._calls[0].layer
        return Exportable(
            module=_CalledModel(self._network, arguments).eval(),
            example=arguments.filled(tuple(_only_slots(arguments.values).values()), tensors),
            inputs=ports,
            outputs=list(named_outputs(self._run(arguments, forms))),
            cases=cases,
            comments=[
                *(f"{name!r}: as your step gave it to the model, shaped {shape}" for name, shape in shapes.items()),
                f"output: what {f'the network {layer!r}' if layer else 'the model'} gives",
            ],
            facts={"inputs": {port.name: {"shape": shapes[port.name], "type": port.dtype} for port in ports}},
            notes=notes,
        )

    def _accepted(self, arguments: _Arguments, tried: Sequence[Forms], *, reverse: bool = False) -> list[Case]:
        """Return cases that the step did not make, as far as the network itself takes them."""
        cases = []
        for forms in tried:
            with suppress(InputError):
                cases.append(self._case(arguments, forms, reverse=reverse))
        return cases

    def _case(self, arguments: _Arguments, forms: Forms, *, reverse: bool = False) -> Case:
        """Return a case of made-up inputs. `reverse` flips its vectors, so that lengths are not sorted for packing."""
        tensors = [each.flip(0) if reverse and each.ndim == 1 else each for each in self._tensors(arguments, forms)]
        return Case(tensors, partial(largest_difference, expected=as_arrays(self._call(arguments, tensors))))

    def _run(self, arguments: _Arguments, forms: Forms) -> Any:
        return self._call(arguments, self._tensors(arguments, forms))

    def _call(self, arguments: _Arguments, tensors: Sequence[Tensor]) -> Any:
        with repeatably(), user_errors("The model failed on made-up inputs like those that the step gave it"):
            return arguments.call(self._network, [tensor.clone() for tensor in tensors])

    def _tensors(self, arguments: _Arguments, forms: Forms) -> list[Tensor]:
        tensors = []
        for number in arguments.slots:
            tensor = make_up(forms[number], self._seen(number), torch.Generator().manual_seed(number))
            # The network may have been converted for the export.
            tensors.append(tensor.to(float_type(self._network)) if tensor.is_floating_point() else tensor)
        return tensors

    def _seen(self, number: int) -> list[TensorForm]:
        return [call.tensors[number] for call in self._calls if number < len(call.tensors)]


def _port(name: str, example: Tensor, free: Mapping[int, str]) -> Port:
    lengths = [axis for axis, kind in free.items() if kind != BATCH]
    names = {axis: f"{name}_length" if len(lengths) == 1 else f"{name}_axis_{axis}" for axis in lengths}
    value = 0 if example.is_floating_point() else int(example.flatten()[:1].sum())  # zeros may mask a whole row
    return Port(name, type_name(example.dtype), tuple(example.shape), {**free, **names}, value=value)


def _resized(forms: Forms, sizes: Mapping[Axis, int]) -> list[TensorForm]:
    """Return the forms with these sizes. Lengths that reached the end of a shortened sequence shrink with it."""
    shortened = {forms[number].shape[axis]: size for (number, axis), size in sizes.items()}
    resized = []
    for number, form in enumerate(forms):
        shape = tuple(sizes.get((number, axis), size) for axis, size in enumerate(form.shape))
        high = shortened.get(int(form.high), form.high) if len(shape) == 1 and shape == form.shape else form.high
        resized.append(form.model_copy(update={"shape": shape, "low": min(form.low, high), "high": high}))
    return resized


def _paths(tree: Any, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Yield the keys that lead to each `Slot`."""
    if isinstance(tree, Slot):
        yield path
    elif isinstance(tree, dict | tuple | list):
        for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _paths(item, (*path, str(key)))


def _only_slots(tree: Any) -> Any:
    """Return a tree without the branches that hold no tensor."""
    if isinstance(tree, dict):
        return {key: _only_slots(item) for key, item in tree.items() if any(_paths(item, (key,)))}
    if isinstance(tree, tuple | list):
        return type(tree)(_only_slots(item) for item in tree if any(_paths(item, ("",))))
    return tree
