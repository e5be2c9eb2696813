"""timm's models: finding one, asking before its weights are downloaded, and building it."""

from collections.abc import Mapping
from functools import partial
from importlib.metadata import version
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.pretraining import find_pretraining, install_command, timm_configuration
from trainreel.engine.errors import InputError, explain, is_out_of_memory, shape_text, suggestion
from trainreel.engine.models import trust
from trainreel.engine.models.factories import keywords_text
from trainreel.engine.models.networks import ModelSpec
from trainreel.engine.settings.sections import ModelSettings


def backbone(settings: ModelSettings, data: Preprocessing, *, fresh: bool) -> ModelSpec:
    """Return how to build the timm model that the settings name. Only a `fresh` one downloads its weights."""
    name = str(settings.source)
    timm_with(name)
    # An argument that names a file or an address could make timm load what a stranger chose.
    if not all(isinstance(value, int | float) for value in (settings.args or {}).values()):
        raise InputError("For a timm model, model.args takes numbers and true or false only. Leave the others out.")
    if len(data.input_shape) != 3:
        raise InputError(
            f"{name} reads images, but a sample is {shape_text(data.input_shape)}. Give data.shape, or use an MLP."
        )
    arguments = {"num_classes": data.outputs, "in_chans": data.input_shape[0], **(settings.args or {})}
    code = f"import timm\nmodel = timm.create_model({name!r}, {keywords_text(arguments)})"
    size = _enlarged_size(settings, data.input_shape[1:])
    is_resized = size != data.input_shape[1:]
    if is_resized:
        code += "\nfrom torch.nn.functional import interpolate"
        code += f"\nmodel.register_forward_pre_hook(lambda _, given: interpolate(given[0], {size}, mode='bilinear'))"

    def build() -> nn.Module:
        model = _create(name, arguments, download=fresh and settings.weights is None)
        if is_resized:  # a hook, unlike a layer in front, leaves the weights the names that timm gives them
            model.register_forward_pre_hook(partial(_resize, size))
        if fresh:
            _check_size(model, name, arguments, data)
        return model

    return ModelSpec(name, build, code)


def _enlarged_size(settings: ModelSettings, sides: tuple[int, ...]) -> tuple[int, ...]:
    """Return the height and width that `model.enlarge` brings images of these sides to."""
    if settings.enlarge == "off":
        return sides
    if (known := find_pretraining(settings)) and known.needs_size:
        return known.size
    factor = max(settings.enlarge / max(sides), 1)
    return tuple(round(side * factor) for side in sides)


def _resize(size: tuple[int, ...], model: nn.Module, given: tuple[Tensor, ...]) -> Tensor:
    resized: Tensor = nn.functional.interpolate(given[0], size, mode="bilinear")
    return resized


def timm_with(name: str) -> ModuleType:
    """Return the timm package, or raise `InputError` if it does not load or has no such model."""
    try:
        import timm
    except Exception as error:  # beside the wrong torch, torchvision fails in many ways
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == "timm"
        state = "" if is_absent else f", which does not load: {explain(error)}"
        raise InputError(
            f"model.source is {name}, which is no Python file, and a pretrained model needs timm{state}. "
            f"Run: {install_command(version('torch'))}"
        ) from error
    # A hub path could make timm load what a stranger chose.
    if ":" in name or not timm.is_model(name):
        raise InputError(f"timm has no model {name}. {suggestion(name, timm.list_models(pretrained=True))}")
    package: ModuleType = timm
    return package


def check_download(settings: ModelSettings, *, agreed: bool) -> None:
    """Raise `Untrusted` if a new run would download a model that the user has neither chosen nor agreed to."""
    if not settings.is_pretrained or settings.weights is not None:
        return
    name = str(settings.source)
    try:
        timm_with(name)
    except InputError:  # nothing will be downloaded, and building the model says why
        return
    known = timm_configuration(name)
    if known is None or not known.hf_hub_id:
        trust.require_download(name, (known and known.url) or "the address that timm has for it", agreed=agreed)
    elif not _is_downloaded(known.hf_hub_id, known.hf_hub_filename):
        trust.require_download(name, f"{known.hf_hub_id} on the Hugging Face hub", agreed=agreed)


def _create(name: str, arguments: Mapping[str, Any], *, download: bool) -> nn.Module:
    """Build the model, with its published weights if `download`."""
    timm = timm_with(name)
    try:
        model: nn.Module = timm.create_model(name, pretrained=download, **arguments)
    except Exception as error:
        raise InputError(
            f"{name} could not be loaded: {explain(error)}. Check its name, model.args and the network."
        ) from error
    return model


def _check_size(model: nn.Module, name: str, arguments: Mapping[str, Any], data: Preprocessing) -> None:
    """Try one image, if it is not of the model's own size, so that a failure can name the size that works."""
    known = getattr(model, "pretrained_cfg", {})
    side, given = arguments.get("img_size"), data.input_shape[1:]
    size = (side, side) if side else tuple(known.get("input_size", data.input_shape)[1:])
    if size == given:
        return
    try:
        with torch.no_grad():
            model.eval()(torch.zeros(1, *data.input_shape))
    except Exception as error:
        if is_out_of_memory(error):
            raise
        if data.image:
            advice = f"Set data.image_size to {list(size)}."
        elif known.get("fixed_input_size") and given[0] == given[1]:
            advice = f"Set model.enlarge to {max(size)}, or set model.args to {{img_size = {given[0]}}}."
        else:
            advice = f"Set model.enlarge to {max(size)}, or choose another model."
        raise InputError(
            f"{name} is made for images of {shape_text(size)}, and fails on these of {shape_text(given)}. {advice}"
        ) from error
    model.train()


def _is_downloaded(repository: str, file: str | None) -> bool:
    """Say whether the hub's cache on this computer has the weights. It asks no server."""
    try:
        from huggingface_hub import try_to_load_from_cache  # type: ignore[import-not-found, unused-ignore]
    except ImportError:
        return False
    # timm prefers the .safetensors twin of a file that it names.
    twin = (file or "pytorch_model.bin").replace("pytorch_model.bin", "model.safetensors")
    return isinstance(try_to_load_from_cache(repository, twin), str)
