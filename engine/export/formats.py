"""The formats that weights export to. To add one, write `write` and `read`, and list it in `FORMATS`."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the window lists the formats before torch is loaded
    from trainreel.engine.training.serialization import Weights

METADATA_KEY = "trainreel"


@dataclass(frozen=True)
class Format:
    """A file format that holds weights only."""

    title: str
    write: Callable[["Weights", str], bytes]
    """Takes the weights and the description as JSON. It gives bytes, since libraries report a full disk badly."""
    read: Callable[[Path], "Weights"]
    loading: str
    """Python that puts the weights at `{path}` into `weights`."""
    holds_description: bool = True

    def usage(self, path: Path, building: str) -> str:
        """Return Python that loads the file, after the lines of `building`, which make `model`."""
        lines = [building, "import torch", self.loading.format(path=repr(str(path)))]
        return "\n".join([*lines, "model.load_state_dict(weights)", "model.eval()"])


def _write_safetensors(weights: "Weights", description: str) -> bytes:
    from safetensors.torch import save

    return save(weights, {"format": "pt", METADATA_KEY: description})


def _read_safetensors(path: Path) -> "Weights":
    from safetensors.torch import load

    return load(path.read_bytes())


def _write_state_dict(weights: "Weights", description: str) -> bytes:
    import torch

    content = io.BytesIO()
    torch.save(weights, content)
    return content.getvalue()


def _read_state_dict(path: Path) -> "Weights":
    import torch

    return dict(torch.load(path, weights_only=True))


def _write_caffe(weights: "Weights", description: str) -> bytes:
    """Write `/data/<layer>/0` for the weight and `/1` for the bias. Any others follow, and each names its key."""
    import h5py

    layers: dict[str, list[str]] = {}
    for key in weights:
        layers.setdefault(key.rpartition(".")[0], []).append(key)
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file.attrs[METADATA_KEY] = description
        data = file.create_group("data", track_order=True)
        for layer, keys in layers.items():
            group = data.create_group(layer.replace("%", "%25").replace("/", "%2F") or "%root")
            ranks = {"weight": 0, "bias": 1}
            for number, key in enumerate(sorted(keys, key=lambda key: ranks.get(key.rpartition(".")[2], 2))):
                group.create_dataset(str(number), data=weights[key].numpy()).attrs["key"] = key
    return content.getvalue()


def _read_caffe(path: Path) -> "Weights":
    import h5py
    import torch

    with h5py.File(path) as file:
        return {blob.attrs["key"]: torch.tensor(blob[()]) for layer in file["data"].values() for blob in layer.values()}


_LOAD_SAFETENSORS = "from safetensors.torch import load_file\nweights = load_file({path})"
_LOAD_STATE_DICT = "weights = torch.load({path}, weights_only=True)"
_LOAD_CAFFE = """import h5py
with h5py.File({path}) as file:
    blobs = [blob for layer in file["data"].values() for blob in layer.values()]
    weights = {{blob.attrs["key"]: torch.tensor(blob[()]) for blob in blobs}}"""

FORMATS = {
    ".safetensors": Format("Safetensors", _write_safetensors, _read_safetensors, _LOAD_SAFETENSORS),
    ".pt": Format("PyTorch state dict", _write_state_dict, _read_state_dict, _LOAD_STATE_DICT, holds_description=False),
    ".h5": Format("HDF5 in Caffe's layout", _write_caffe, _read_caffe, _LOAD_CAFFE),
}
TITLES = {".onnx": "ONNX, with the preprocessing inside", ".pt2": "torch.export, with the preprocessing inside"}
"""These two are written by `runnable`."""
TITLES |= {suffix: form.title for suffix, form in FORMATS.items()}
