"""A model's layers in the order in which a batch passes through them, with their shapes and sizes."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from trainreel.engine.analysis.examining import examined, examined_recipe
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.loaders.building import example_batch
from trainreel.engine.data.prepare.datasets import DatasetData
from trainreel.engine.experiment.records import Run
from trainreel.engine.models.code import user_errors
from trainreel.engine.models.specs import model_spec
from trainreel.engine.models.starting import freeze
from trainreel.engine.runs.assembly import describe_built_in
from trainreel.engine.runs.building import Builder, BuiltRun
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.step import StepContext
from trainreel.engine.training.torch_state import preserve_rng_and_modes

_SAMPLES = 3
_MOST_CALLS = 4
"""How often one block lists the same layer. A recurrent cell may be called thousands of times."""
_MOST_REAL_PARAMETERS = 20_000_000
"""A larger built-in network is drawn without its weights, which takes no memory but seconds of imports."""

Shape = tuple[int, ...]


@dataclass(kw_only=True)
class LayerCall:
    """One use of a layer, or of a block with the layers that it calls."""

    name: str
    kind: str
    arguments: str = ""
    output: Shape | None = None
    """The shape of its first output, for one sample."""
    parameters: int = 0
    """Its parameters, with those of its inner layers. Shared ones count where they are first used."""
    times: int = 1
    inner: list["LayerCall"] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Diagram:
    """A model from its input to its output, and its code. The layers' parameters add up to the total."""

    name: str
    input: Shape | None
    layers: list[LayerCall]
    parameters: int
    frozen: int
    code: str


def diagram_of_settings(recipe: Recipe, data: Preprocessing) -> Diagram:
    """Draw a built-in network or a timm model. This reads no data, downloads nothing and runs no code of the user's."""
    spec = model_spec(recipe.model, data, None, fresh=False)
    is_large = recipe.model.source is None and describe_built_in(recipe, data).parameters > _MOST_REAL_PARAMETERS
    with torch.random.fork_rng(devices=[]), torch.device("meta" if is_large else "cpu"):
        model = spec.build()
        freeze(model, recipe.model.freeze or ())
        if data.traits.generates_text:  # whose batches have time first
            batch = torch.zeros(*data.input_shape, _SAMPLES, dtype=torch.int64)
        else:
            batch = torch.zeros(_SAMPLES, *data.input_shape)
        return _traced(model, lambda: model(batch), _SAMPLES, spec.name, spec.code)


def diagram_of_own_model(builder: Builder, recipe: Recipe) -> Diagram:
    """Draw the user's model as a new run would build it. Code that is not trusted raises `Untrusted`."""
    with examined_recipe(builder, recipe) as built:
        return _diagram_of(built)


def diagram_of_run(builder: Builder, run: Run) -> Diagram:
    """Draw the user's model from the code that a run has stored. Code that is not trusted raises `Untrusted`."""
    with examined(builder, run) as built:
        return _diagram_of(built)


def _diagram_of(built: BuiltRun) -> Diagram:
    model, task, data, code = built.trainer.model, built.trainer.task, built.data, built.header.code
    batch = example_batch(data, _SAMPLES, task.device)

    def take_batch() -> None:
        task.step(model, batch, Metrics(), StepContext("validate"))

    samples = batch.size if isinstance(data, DatasetData) else _SAMPLES
    with preserve_rng_and_modes(model, task.device):
        return _traced(model, take_batch, samples, built.header.model.name, code.files[code.entry] if code else "")


def _traced(model: nn.Module, take_batch: Callable[[], object], samples: int, name: str, code: str) -> Diagram:
    with _Tracer(model, samples) as tracer, torch.no_grad(), user_errors(f"{name} failed on a batch"):
        model.eval()
        take_batch()
    total = _count(model.parameters())
    layers = tracer.layers()
    if rest := total - sum(layer.parameters for layer in layers):
        layers.append(LayerCall(name="", kind="Outside these layers", parameters=rest))
    frozen = _count(each for each in model.parameters() if not each.requires_grad)
    return Diagram(name=name, input=tracer.input, layers=layers, parameters=total, frozen=frozen, code=code)


def _count(parameters: Iterable[Tensor]) -> int:
    return sum(each.numel() for each in parameters)


class _Tracer(ExitStack):
    """Notes each call of a model's layers while it is open."""

    def __init__(self, model: nn.Module, samples: int) -> None:
        super().__init__()
        self.input: Shape | None = None
        self._samples = samples
        self._names = {layer: name for name, layer in model.named_modules()}
        self._modules = dict(model.named_modules())
        self._top = LayerCall(name="", kind="")
        self._open: list[tuple[LayerCall, Counter[str]]] = [(self._top, Counter())]
        """The calls that have not returned, each with how often it has called each layer."""
        for layer in self._names:
            self.enter_context(layer.register_forward_pre_hook(self._entered, prepend=True))
            self.enter_context(layer.register_forward_hook(self._left))

    def layers(self) -> list[LayerCall]:
        """Return the outermost layers with their parameters counted. A model with no inner layers is its own layer."""
        layers = [each for call in self._top.inner for each in ([call] if call.name else call.inner or [call])]
        counted: set[Tensor] = set()

        def count_new(call: LayerCall, *, recurse: bool) -> int:
            new = set(self._modules[call.name].parameters(recurse)) - counted
            counted.update(new)
            return _count(new)

        for call in _inner_first(layers):
            call.parameters = count_new(call, recurse=False)
        for call in _inner_first(layers):  # attention, for one, uses the weights of a layer that it never calls
            call.parameters += count_new(call, recurse=True) + sum(each.parameters for each in call.inner)
        return layers

    def _entered(self, layer: nn.Module, inputs: tuple[Any, ...]) -> None:
        if self.input is None:
            self.input = self._shape_of(inputs)
        (block, calls), name = self._open[-1], self._names[layer]
        call = LayerCall(name=name, kind=type(layer).__name__, arguments=layer.extra_repr())
        calls[name] += 1
        if calls[name] <= _MOST_CALLS:
            block.inner.append(call)
        else:
            next(each for each in reversed(block.inner) if each.name == name).times += 1
        self._open.append((call, Counter()))

    def _left(self, layer: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        call, _ = self._open.pop()
        call.output = self._shape_of(output)

    def _shape_of(self, values: Any) -> Shape | None:
        """Return the first tensor's shape without the batch's axis, which need not be its first."""
        first = next((each for each in tree_leaves(values) if isinstance(each, Tensor)), None)
        if first is None or first.is_nested:
            return None
        shape = list(first.shape)
        if self._samples in shape:
            shape.remove(self._samples)
        return tuple(shape) or (1,)


def _inner_first(calls: list[LayerCall]) -> Iterator[LayerCall]:
    for call in calls:
        yield from _inner_first(call.inner)
        yield call
