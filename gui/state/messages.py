"""What the window says to the user, in the banner."""

from collections.abc import Callable
from dataclasses import dataclass

Offer = tuple[str, Callable[[], None]]
"""A button's label, and what it does."""


@dataclass(frozen=True)
class Message:
    text: str
    is_error: bool = False
    offer: Offer | None = None
    alternative: Offer | None = None
