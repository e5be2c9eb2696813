"""A stand-in for timm and the hub's cache, with two tiny models. It notes what would have been downloaded."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

from torch import nn

from trainreel.engine.settings.tuned.images import BACKBONE

MEAN, DEVIATION = (0.4, 0.5, 0.6), (0.2, 0.25, 0.3)


def configuration(name, side, *, fixed):
    return SimpleNamespace(
        input_size=(3, side, side),
        fixed_input_size=fixed,
        mean=MEAN,
        std=DEVIATION,
        hf_hub_id=f"timm/{name}",
        hf_hub_filename=None,
        url="",
    )


def install(monkeypatch):
    """Make `import timm` give the stand-in, and return it. `vit` takes one size, and `convnet` any from 5×5."""
    timm, hub = ModuleType("timm"), ModuleType("huggingface_hub")
    timm.known = {"vit": configuration("vit", 24, fixed=True), "convnet": configuration("convnet", 20, fixed=False)}
    timm.known[BACKBONE] = configuration(BACKBONE, 20, fixed=False)
    timm.__spec__ = ModuleSpec("timm", None)
    timm.downloads, timm.cached, timm.is_dynamic = [], set(), False

    def create_model(name, *, pretrained, num_classes=2, in_chans=3, img_size=24):
        timm.downloads += [name] if pretrained else []
        if name == "vit":
            model = nn.Sequential(nn.Flatten(), nn.Linear(in_chans * img_size**2, num_classes))
        else:
            model = nn.Sequential(nn.Conv2d(in_chans, num_classes, 5), nn.AdaptiveAvgPool2d(1), nn.Flatten())
            model.dynamic_img_size = timm.is_dynamic
        model.get_classifier = lambda: nn.ParameterList(list(model.parameters())[-1:])
        model.pretrained_cfg = vars(timm.known.get(name, timm.known["convnet"]))
        return model

    timm.create_model = create_model
    timm.get_pretrained_cfg = timm.known.get
    timm.is_model = lambda name: name in timm.known or name == "former_name"
    timm.list_models = lambda pretrained: list(timm.known)
    hub.try_to_load_from_cache = lambda repository, file: file if f"{repository}/{file}" in timm.cached else None
    monkeypatch.setitem(sys.modules, "timm", timm)
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    return timm
