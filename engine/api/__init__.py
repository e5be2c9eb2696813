"""The functions of the public API. They load torch when called, so that importing the engine is quick."""

from os import PathLike
from typing import Any

Location = str | PathLike[str]
Rows = Any
"""A torch Dataset or DataLoader, or tensors or arrays with the rows on axis 0, such as `(inputs, target)`."""
