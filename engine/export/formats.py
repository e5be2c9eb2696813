"""The formats that weights export to. To add one, write `write` and `read`, and list it in `FORMATS`."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the window lists the formats before torch is loaded
    from trainreel.engine.models.networks import ModelSpec
    from trainreel.engine.training.serialization import Weights

METADATA_KEY = "trainreel"


@dataclass(frozen=True)
class Format:
    """A file format that holds weights only."""

    title: str
    write: Callable[["Weights", str, "ModelSpec | None"], bytes]
    """Takes the weights, the description as JSON, and the model if it can be built.

    It gives bytes, since libraries report a full disk badly.
    """
    read: Callable[[Path], "Weights"]
    loading: str
    """Python that puts the weights at `{path}` into `weights`."""
    holds_description: bool = True

    def usage(self, path: Path, building: str) -> str:
        """Return Python that loads the file, after the lines of `building`, which make `model`."""
        lines = [building, "import torch", self.loading.format(path=repr(str(path)))]
        return "\n".join([*lines, "model.load_state_dict(weights)", "model.eval()"])


def _write_safetensors(weights: "Weights", description: str, spec: "ModelSpec | None") -> bytes:
    from safetensors.torch import save

    return save(weights, {"format": "pt", METADATA_KEY: description})


def _read_safetensors(path: Path) -> "Weights":
    from safetensors.torch import load

    return load(path.read_bytes())


def _write_state_dict(weights: "Weights", description: str, spec: "ModelSpec | None") -> bytes:
    import torch

    content = io.BytesIO()
    torch.save(weights, content)
    return content.getvalue()


def _read_state_dict(path: Path) -> "Weights":
    import torch

    return dict(torch.load(path, weights_only=True))


def _write_caffe(weights: "Weights", description: str, spec: "ModelSpec | None") -> bytes:
    from trainreel.engine.models import caffe_layout

    return caffe_layout.write(weights, spec.caffe_names if spec else {}, {METADATA_KEY: description})


def _read_caffe(path: Path) -> "Weights":
    from trainreel.engine.models import caffe_layout

    return caffe_layout.read(path)


_LOAD_SAFETENSORS = "from safetensors.torch import load_file\nweights = load_file({path})"
_LOAD_STATE_DICT = "weights = torch.load({path}, weights_only=True)"
_LOAD_CAFFE = """import h5py
with h5py.File({path}) as file:
    blobs = [blob for layer in file["data"].values() for blob in layer.values()]
    weights = {{blob.attrs["key"]: torch.tensor(blob.attrs.get("value", blob[()])) for blob in blobs}}"""

FORMATS = {
    ".safetensors": Format("Safetensors", _write_safetensors, _read_safetensors, _LOAD_SAFETENSORS),
    ".pt": Format("PyTorch state dict", _write_state_dict, _read_state_dict, _LOAD_STATE_DICT, holds_description=False),
    ".h5": Format("HDF5 in Caffe's layout", _write_caffe, _read_caffe, _LOAD_CAFFE),
}
TITLES = {".onnx": "ONNX, with the preprocessing inside", ".pt2": "torch.export, with the preprocessing inside"}
"""The title of each format, by its suffix. `runnable` writes these two, and `FORMATS` has the others."""
TITLES |= {suffix: form.title for suffix, form in FORMATS.items()}
TITLES_AS_CALLED = {".onnx": "ONNX, as your step calls the model", ".pt2": "torch.export, as your step calls the model"}
"""The runnable formats' titles for a run whose data only a user's own step prepares."""
