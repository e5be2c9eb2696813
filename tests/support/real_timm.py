"""The real timm, which bootstrap.py keeps in a folder of its own, lent to one test at a time."""

import sys
from functools import cache
from pathlib import Path

import pytest
import torch

FOLDER = Path(sys.prefix) / "timm"


def lend(monkeypatch):
    """Make `import timm` work until the test ends, and return it. Other tests' libraries never see torchvision."""
    monkeypatch.setattr(sys, "path", [*sys.path, str(FOLDER)])
    for name, module in _modules().items():
        monkeypatch.setitem(sys.modules, name, module)
    return sys.modules["timm"]


@cache
def _modules():
    try:
        pytest.importorskip("torchvision", reason="packaging/bootstrap.py installs it for timm")
    except RuntimeError:
        # Beside another build of torch its compiled part does not load. It then fails on two operators
        # that it expects to exist, and that timm's models never call.
        _take_modules()
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", "(Tensor boxes, Tensor scores, float threshold) -> Tensor")
    pytest.importorskip("timm", reason="packaging/bootstrap.py installs it")
    return _take_modules()


def _take_modules():
    names = [name for name in sys.modules if name.partition(".")[0] in ("timm", "torchvision")]
    return {name: sys.modules.pop(name) for name in names}
