"""What is known of a timm model before it is built: the images that it was trained on, and how to install timm."""

from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from trainreel.engine.files import pip_install
from trainreel.engine.settings.sections import ModelSettings

_LARGEST_SIDE = 4096
"""As for `data.image_size`."""
_TORCHVISION_LEAD = 15
"""torchvision 0.28 goes with torch 2.13, and their releases keep that distance."""


class Pretraining(BaseModel, frozen=True):
    """The size and the scaling of the images that a pretrained model knows."""

    name: str
    size: tuple[int, int]
    """Height and width."""
    needs_size: bool
    """Whether the model is built for that size alone, as a vision transformer is."""
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    """Both are for each channel, of values from 0 to 1."""


def install_command(torch_version: str) -> str:
    """Return the command that adds timm and leaves torch as it is. Left to itself, pip would take the newest torch."""
    release, _, build = torch_version.partition("+")
    major, minor, patch, *_ = [*release.split("."), ""]
    if major != "2" or not patch.isdigit():
        return f"{pip_install()} timm torch=={torch_version}"
    command = f"{pip_install()} timm torchvision==0.{int(minor) + _TORCHVISION_LEAD}.{patch}"
    return f"{command}+{build} --extra-index-url https://download.pytorch.org/whl/{build}" if build else command


def timm_configuration(name: str) -> Any:
    """Return a model's `pretrained_cfg`, which timm has without the network.

    It is None if timm does not load or has none for that name. Building the model then says what is wrong.
    """
    try:
        import timm

        return timm.get_pretrained_cfg(name)
    except Exception:  # beside the wrong torch, torchvision fails in many ways
        return None


def find_pretraining(model: ModelSettings) -> Pretraining | None:
    """Return what is known of the recipe's model, with any size that `model.args` gives it."""
    name = str(model.source)
    if not model.is_pretrained or (known := timm_configuration(name)) is None:
        return None
    arguments = model.args or {}
    side = arguments.get("img_size")
    return Pretraining(
        name=name,
        size=(side, side) if isinstance(side, int) and 0 < side <= _LARGEST_SIDE else known.input_size[1:],
        needs_size=known.fixed_input_size and not arguments.get("dynamic_img_size", _adapts_to_size(name)),
        mean=known.mean,
        deviation=known.std,
    )


def _adapts_to_size(name: str) -> bool:
    """Say whether the model takes other sizes although its configuration calls the size fixed, as DINOv3 does."""
    import timm
    import torch

    # On the meta device a model takes no memory and no random numbers. A few cannot be built there.
    with suppress(Exception), torch.device("meta"):
        return bool(getattr(timm.create_model(name, pretrained=False), "dynamic_img_size", False))
    return False
