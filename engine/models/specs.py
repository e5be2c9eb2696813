"""What `model.kind` and `model.source` stand for: a built-in network, a timm backbone, or the user's class."""

from types import ModuleType
from typing import Any

from trainreel.engine.data.description import Preprocessing
from trainreel.engine.errors import InputError
from trainreel.engine.models.backbones import backbone
from trainreel.engine.models.factories import user_model
from trainreel.engine.models.networks import ModelSpec, built_in
from trainreel.engine.settings.recipe_files import split_source
from trainreel.engine.settings.sections import ModelSettings

_BUILT_IN_ONLY = ("hidden", "activation", "dropout", "batch_norm")


def model_spec(settings: ModelSettings, data: Preprocessing, module: ModuleType | None, *, fresh: bool) -> ModelSpec:
    """Return how to build the model. `module` is the user's file; only a `fresh` timm model downloads weights."""
    if settings.enlarge != "off" and not settings.is_pretrained:
        raise InputError("model.enlarge is for a timm model. Leave it out.")
    for name in ("members", "embedding"):
        if getattr(settings, name) is not None and settings.kind != "ensemble":
            raise InputError(f"model.{name} is for an ensemble. Leave it out, or set model.kind to ensemble.")
    if settings.position and settings.kind != "dilated_cnn":
        raise InputError("model.position is for a dilated CNN. Leave it out, or set model.kind to dilated_cnn.")
    if not settings.source:
        if settings.kind in ("python", "pretrained") or settings.args:
            raise InputError("This model needs model.source. Give a file as file.py:name, or a timm model's name.")
        return built_in(settings, data)
    kind = "python" if settings.is_code else "pretrained"
    if settings.kind not in ("auto", kind):
        raise InputError(
            f"model.kind is {settings.kind}, but model.source names a {kind} model. Set model.kind to auto."
        )
    refuse_built_in_settings(settings, _BUILT_IN_ONLY)
    if module is not None:
        return user_model(module, split_source(settings.source)[1], _offered(data), settings.args or {})
    if data.traits.only_network:
        raise InputError("A timm model cannot read a text. Name a model file in model.source, or leave it out.")
    return backbone(settings, data, fresh=fresh)


def refuse_built_in_settings(settings: ModelSettings, names: tuple[str, ...]) -> None:
    if changed := [name for name in names if getattr(settings, name) != getattr(ModelSettings(), name)]:
        raise InputError(f"model.{changed[0]} does not apply to this model, which is not built in. Leave it out.")


def _offered(data: Preprocessing) -> dict[str, Any]:
    """Return the sizes of the data, under the names by which a user's model may ask for them."""
    offered = {"input_shape": data.input_shape, "outputs": data.outputs}
    if data.traits.generates_text:
        [window] = data.input_shape
        offered |= {"vocab_size": data.outputs, "ntoken": data.outputs, "block_size": window, "window": window}
    if data.windows is not None:
        offered |= {"columns": data.input_shape[0], "history": data.windows.history}
        if data.windows.horizon:
            offered |= {"horizon": data.windows.horizon, "targets": len(data.target)}
    return offered
