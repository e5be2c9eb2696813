"""A request for a branch. It needs no torch, so the window can make one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class BranchRequest:
    """Asks for a branch from the state after `step` steps. The parent's edits at that step count as later."""

    step: int
    changes: Mapping[str, Any] = field(default_factory=dict)
    keep_edits: bool = False
    steps: int | None = None
    """If given, it takes just this many steps, whatever its limits say."""
    name: str = ""
