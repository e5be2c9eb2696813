"""The type of NumPy arrays, under one short name."""

from typing import Any

from numpy.typing import NDArray

Values = NDArray[Any]
