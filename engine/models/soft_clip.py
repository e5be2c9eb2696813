"""A smooth limit on a network's inputs, which keeps an outlier from swamping the other values."""

from torch import Tensor


def soft_clip(values: Tensor, limit: float) -> Tensor:
    """Return the values all but unchanged near 0, and never beyond ±`limit`."""
    return values * (1 + (values / limit).square()).rsqrt()
