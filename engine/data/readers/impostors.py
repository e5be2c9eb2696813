"""Files that are often taken for training data, named for what they are."""

import re
from pathlib import Path

from trainreel.engine.errors import InputError

_BY_CONTENT = {
    rb"version https://git-lfs": "a Git LFS pointer, not the file itself. Fetch the file with git lfs pull",
    rb"(?i)\s*<(!doctype html|html)": "a web page. Download the raw file, not the page that shows it",
    rb"\x80[\x02-\x05]": "a Python pickle, which can run code and is never opened. Save the arrays with numpy.savez",
    rb"SQLite format 3\x00": "a database or an experiment, not training data. Choose the data file itself",
    rb"(?s)PK\x03\x04.{26,300}/data\.pkl": "a file saved by torch, not training data. Save arrays with numpy.savez",
    rb'(?s).{4}\x00{4}\{"': "a set of saved weights, not training data. Choose the data file itself",
    rb"\x89PNG|\xff\xd8\xff|II\*\x00|MM\x00\*": "one image. Choose a folder that has a folder of images for each class",
    rb"%PDF": "a PDF document. Save its table as CSV or xlsx",
}
_MODEL_SUFFIXES = (".onnx", ".pt", ".pth", ".pt2", ".ckpt", ".keras")
_BY_SUFFIX = {
    (".h5", ".hdf5", ".hdf"): "not an HDF5 file, or its start is damaged. Save or download it again",
    _MODEL_SUFFIXES: "a saved model, not training data. Choose the data file itself",
    (".zip", ".gz", ".tar", ".tgz", ".7z", ".rar"): "an archive. Unpack it, and choose what is inside",
    (".npz",): "not a NumPy archive, or its start is damaged. Save it again with numpy.savez",
}


def refuse_impostor(path: Path, head: bytes, *, by_suffix: bool) -> None:
    """Say what the file is, if it is known not to be data. Use `by_suffix` only once no reader has claimed it."""
    for pattern, nature in _BY_CONTENT.items():
        if re.match(pattern, head):
            raise InputError(f"{path.name} is {nature}.")
    for suffixes, nature in _BY_SUFFIX.items():
        if by_suffix and head and path.suffix.lower() in suffixes:
            raise InputError(f"{path.name} is {nature}.")
