"""The built-in networks. Each comes with plain PyTorch that builds it, so its weights load anywhere."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from math import prod
from statistics import NormalDist
from typing import Any

from torch import nn

from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.prepare.quantiles import BINS
from trainreel.engine.errors import InputError, shape_text
from trainreel.engine.models.ensemble import Columns, Ensemble, PackedLinear, Pooling, ensemble_code
from trainreel.engine.models.forecaster import Forecaster, ForecastSizes, forecaster_code
from trainreel.engine.models.language import LanguageModel, language_model_code
from trainreel.engine.models.signals import POSITION_CODE, SUMMARY_CODE, Position, Summary, convolutions
from trainreel.engine.settings.sections import ModelSettings

_ACTIVATIONS = {name.lower(): name for name in ("ReLU", "Tanh", "Sigmoid", "GELU", "SiLU", "ELU")}
_ACTIVATIONS["leaky_relu"] = "LeakyReLU"
_CNN_FINAL_POSITIONS = 64
"""A CNN gets blocks until this many positions, or fewer, are left."""
_POOLED_POSITIONS = range(17, 64 * 64 + 1)
"""A deep CNN's block pools images with this many positions. Larger ones take a stride, which is less work."""
_ALIGNED_POSITIONS = 32 * 32
"""In images up to this size a subject fills the frame, so a deep CNN's head is told where each feature lies."""
_RECENT_POSITIONS = (1, 4, 16)
"""A window's target is that of its last row, so a dilated CNN also sums up its features over so many last positions."""


@dataclass(frozen=True)
class ModelSpec:
    """A model's name, a function that builds it, and Python source that builds it outside Trainreel."""

    name: str
    build: Callable[[], nn.Module]
    code: str
    caffe_names: Mapping[str, str] = field(default_factory=dict)
    """What Caffe's own definition of this network calls its layers, by their names here."""


class _Layer:
    """One layer, both as a function that builds it and as source text. One of `torch.nn` is given by its name."""

    def __init__(self, kind: str | type[nn.Module], *arguments: float | tuple[int, ...], **keywords: int) -> None:
        layer: Any = getattr(nn, kind) if isinstance(kind, str) else kind
        self.kind: str = layer.__name__
        self.build: Callable[[], Any] = partial(layer, *arguments, **keywords)
        written = [*map(repr, arguments), *(f"{name}={value}" for name, value in keywords.items())]
        self.code = f"{'nn.' if isinstance(kind, str) else ''}{self.kind}({', '.join(written)})"


def built_in(settings: ModelSettings, data: Preprocessing) -> ModelSpec:
    """Return the network that `model.kind` names, sized for the data."""
    kind = str(settings.kind)
    only_network = data.traits.only_network
    if kind == "auto":
        kind = only_network or data.traits.default_network or ("cnn" if len(data.input_shape) in (2, 3) else "mlp")
    if (kind == "lstm") != (only_network == "lstm"):
        raise InputError("Text needs an LSTM, and an LSTM reads only text. Set model.kind to auto.")
    return NETWORKS[kind](settings, data)


def _sequential(name: str, layers: list[_Layer], classes: str = "") -> ModelSpec:
    """Return a network of these layers in a row. `classes` is the code that defines any layers that torch lacks."""
    heading = f"import torch\nfrom torch import nn\n{classes}" if classes else "from torch import nn\n"
    code = heading + "model = nn.Sequential(\n" + "".join(f"    {layer.code},\n" for layer in layers) + ")"
    return ModelSpec(name, lambda: nn.Sequential(*(layer.build() for layer in layers)), code)


def _dense(settings: ModelSettings, inputs: int, hidden: tuple[int, ...], outputs: int) -> list[_Layer]:
    layers = []
    for size in hidden:
        layers += [_Layer("Linear", inputs, size), *_norm(settings, size, 1), _Layer(_ACTIVATIONS[settings.activation])]
        layers += _dropout(settings)
        inputs = size
    return [*layers, _Layer("Linear", inputs, outputs)]


def _norm(settings: ModelSettings, channels: int, axes: int) -> list[_Layer]:
    return [_Layer(f"BatchNorm{axes}d", channels)] if settings.batch_norm else []


def _dropout(settings: ModelSettings) -> list[_Layer]:
    return [_Layer("Dropout", settings.dropout)] if settings.dropout else []


def _mlp(settings: ModelSettings, data: Preprocessing) -> ModelSpec:
    hidden = (128, 64) if settings.hidden is None else settings.hidden
    inputs = prod(data.input_shape)
    flatten = [_Layer("Flatten")] if len(data.input_shape) > 1 else []
    name = f"MLP {'-'.join(map(str, (inputs, *hidden, data.outputs)))}"
    return _sequential(name, flatten + _dense(settings, inputs, hidden, data.outputs))


def _cnn_widths(settings: ModelSettings, data: Preprocessing, first: int) -> tuple[int, ...]:
    """Return the channels of each block. Unless they are set, they double from `first`."""
    sides = data.input_shape[1:]
    if len(sides) not in (1, 2):
        raise InputError(
            f"A CNN needs images or signals, but a sample is {shape_text(data.input_shape)}. "
            "Set model.kind to mlp, or give data.shape."
        )
    blocks = 2
    while prod(max(side >> blocks, 1) for side in sides) > _CNN_FINAL_POSITIONS:
        blocks += 1
    return tuple(min(first << block, 128) for block in range(blocks)) if settings.hidden is None else settings.hidden


def _ensemble(settings: ModelSettings, data: Preprocessing) -> ModelSpec:
    members = settings.members or 16
    hidden = (48, 48) if settings.hidden is None else settings.hidden
    columns = _columns(settings, data)
    sizes = (columns.width, *hidden, data.outputs)
    layers = [_Layer(PackedLinear, members, *sizes[:2])]
    for size, following in pairwise(sizes[1:]):
        layers += [*_norm(settings, members * size, 1), _Layer(_ACTIVATIONS[settings.activation]), *_dropout(settings)]
        layers.append(_Layer(PackedLinear, members, size, following))
    pooling: Pooling = data.traits.target if data.traits.target in ("classes", "labels") else "numbers"
    return ModelSpec(
        f"Ensemble of {members} × {'-'.join(map(str, sizes))}",
        lambda: Ensemble(members, columns, nn.Sequential(*(layer.build() for layer in layers)), data.outputs, pooling),
        ensemble_code(members, columns, [layer.code for layer in layers], data.outputs, pooling),
    )


def _columns(settings: ModelSettings, data: Preprocessing) -> Columns:
    """Describe an ensemble's inputs. Where the scaling has found no quantiles, the bins are a normal distribution's."""
    categories = [len(known) for known in data.categories.values()]
    numbers = prod(data.input_shape) - sum(categories)
    normal = [NormalDist().inv_cdf((knot + 0.5) / (BINS + 1)) for knot in range(BINS + 1)]
    knots = data.input_scaling.knots or [normal] * numbers
    units = 2 if settings.embedding is None else settings.embedding
    return Columns(numbers=numbers, units=units, knots=knots, categories=categories)


def _cnn(settings: ModelSettings, data: Preprocessing) -> ModelSpec:
    channels, *sides = data.input_shape
    widths = _cnn_widths(settings, data, 16)
    axes = len(sides)
    layers = []
    for width in widths:
        layers += [_Layer(f"Conv{axes}d", channels, width, 3, padding=1), *_norm(settings, width, axes)]
        layers.append(_Layer(_ACTIVATIONS[settings.activation]))
        if min(sides) > 1:
            layers.append(_Layer(f"MaxPool{axes}d", 2))
            sides = [side // 2 for side in sides]
        channels = width
    head = [_Layer("Flatten"), *_dense(settings, channels * prod(sides), (128,), data.outputs)]
    return _sequential(f"CNN {'-'.join(map(str, widths))}", layers + head)


def _deep_cnn(settings: ModelSettings, data: Preprocessing) -> ModelSpec:
    """Describe a CNN with two convolutions in a block. It pools after the first, so that the rest is less work."""
    channels, *sides = data.input_shape
    widths = _cnn_widths(settings, data, 32)
    axes = len(sides)
    convolution = partial(_Layer, f"Conv{axes}d", padding=1, bias=not settings.batch_norm)
    layers = []
    for width in widths:
        stride = 2 if prod(sides) >= _POOLED_POSITIONS.stop else 1
        pooling = [_Layer(f"MaxPool{axes}d", 2, ceil_mode=True)] if prod(sides) in _POOLED_POSITIONS else []
        finish = [*_norm(settings, width, axes), _Layer(_ACTIVATIONS[settings.activation])]
        layers += [convolution(channels, width, 3, stride), *pooling, *finish, convolution(width, width, 3), *finish]
        if pooling or stride > 1:
            sides = [(side + 1) // 2 for side in sides]
        channels = width
    # A number may be a place in the image, which a mean over all places would lose.
    if prod(data.input_shape[1:]) > _ALIGNED_POSITIONS and data.traits.target != "numbers":
        layers.append(_Layer(f"AvgPool{axes}d", tuple(sides)))
        sides = [1]
    layers += [_Layer("Flatten"), *_dense(settings, channels * prod(sides), (256,), data.outputs)]
    return _sequential(f"Deep CNN {'-'.join(map(str, widths))}", layers)


def _dilated_cnn(settings: ModelSettings, data: Preprocessing) -> ModelSpec:
    """Describe a CNN for signals, whose one dense layer reads a summary of each feature over the whole signal."""
    if len(data.input_shape) != 2:
        raise InputError(
            f"A dilated CNN needs signals, but a sample is {shape_text(data.input_shape)}. "
            "Set model.kind to auto or, if each row is a signal of one channel, data.axes to l."
        )
    widths = (48,) * 4 if settings.hidden is None else settings.hidden
    if not widths:
        raise InputError("A dilated CNN needs at least one layer. Set model.hidden to sizes such as [48, 48, 48, 48].")
    channels, length = data.input_shape
    sizes, positions = convolutions(channels + 1 if settings.position else channels, length, widths)
    layers = [_Layer(Position, length)] if settings.position else []
    for size in sizes:
        options = {"stride": size.stride, "padding": size.padding, "dilation": size.dilation}
        layers.append(_Layer("Conv1d", size.inputs, size.outputs, size.kernel, **options, bias=not settings.batch_norm))
        layers += [*_norm(settings, size.outputs, 1), _Layer(_ACTIVATIONS[settings.activation])]
    recent = [span for span in _RECENT_POSITIONS if span < positions] if data.windows else []
    spans = (positions, *recent)
    layers += [_Layer(Summary, positions, spans), *_dropout(settings)]
    layers.append(_Layer("Linear", widths[-1] * (len(spans) + 1), data.outputs))
    classes = POSITION_CODE + SUMMARY_CODE if settings.position else SUMMARY_CODE
    return _sequential(f"Dilated CNN {'-'.join(map(str, widths))}", layers, classes)


def _lenet(settings: ModelSettings, data: Preprocessing) -> ModelSpec:
    """Describe Caffe's LeNet, whose convolutions have no activation."""
    channels, *sides = data.input_shape
    if len(sides) != 2 or min(sides) < 16:
        raise InputError(
            f"LeNet needs images of at least 16×16, but a sample is {shape_text(data.input_shape)}. "
            "Set model.kind to cnn or mlp, or give data.shape."
        )
    if settings.hidden is not None:
        raise InputError("LeNet's sizes are fixed. Leave model.hidden out, or set model.kind to cnn.")
    layers = []
    for width in (20, 50):
        layers += [_Layer("Conv2d", channels, width, 5), *_norm(settings, width, 2), _Layer("MaxPool2d", 2)]
        channels = width
        sides = [(side - 4) // 2 for side in sides]
    layers += [_Layer("Flatten"), *_dense(settings, 50 * prod(sides), (500,), data.outputs)]
    return replace(_sequential("LeNet", layers), caffe_names=_caffe_names(layers))


def _caffe_names(layers: list[_Layer]) -> dict[str, str]:
    """Number the layers of each kind from 1, as Caffe's LeNet does: conv1, conv2, ip1 and ip2."""
    names: dict[str, str] = {}
    for kind, name in (("Conv", "conv"), ("BatchNorm", "bn"), ("Linear", "ip")):
        places = [place for place, layer in enumerate(layers) if layer.kind.startswith(kind)]
        names |= {str(place): f"{name}{number}" for number, place in enumerate(places, 1)}
    return names


def _forecaster(settings: ModelSettings, data: Preprocessing) -> ModelSpec:
    if data.windows is None or not data.windows.horizon:
        raise InputError(
            "The forecaster continues a series, but this data is not read as a forecast. "
            "Set model.kind to auto, or data.task to forecast."
        )
    columns, history = data.input_shape
    sizes = ForecastSizes(
        columns=columns,
        history=history,
        targets=len(data.target),
        horizon=data.windows.horizon,
        has_many_series=data.windows.group is not None,
    )
    hidden = (64, 64) if settings.hidden is None else settings.hidden
    layers = _dense(settings, sizes.features, hidden, sizes.outputs) if hidden else []
    name = f"Forecaster {'-'.join(map(str, (shape_text(data.input_shape), *hidden, sizes.outputs)))}"
    return ModelSpec(
        name if hidden else "Linear forecaster of each target's own past",
        lambda: Forecaster(sizes, [layer.build() for layer in layers]),
        forecaster_code(sizes, [layer.code for layer in layers]),
    )


def _lstm(settings: ModelSettings, data: Preprocessing) -> ModelSpec:
    hidden = (256,) if settings.hidden is None else settings.hidden
    if len(set(hidden)) != 1:
        raise InputError("An LSTM's layers share one size. Set model.hidden to equal sizes, such as [256, 256].")
    if settings.batch_norm:
        raise InputError("The LSTM has no batch norm. Turn model.batch_norm off.")
    sizes = (data.outputs, hidden[0], len(hidden), settings.dropout)
    return ModelSpec(f"LSTM {'-'.join(map(str, hidden))}", partial(LanguageModel, *sizes), language_model_code(*sizes))


NETWORKS = {
    "mlp": _mlp,
    "ensemble": _ensemble,
    "cnn": _cnn,
    "deep_cnn": _deep_cnn,
    "dilated_cnn": _dilated_cnn,
    "lenet": _lenet,
    "forecaster": _forecaster,
    "lstm": _lstm,
}
