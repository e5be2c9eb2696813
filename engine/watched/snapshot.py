"""The state of a watched loop's model and optimizers after a step, as its file holds it."""

from dataclasses import dataclass
from typing import Any, Self, TypedDict

from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.tables import Damaged
from trainreel.engine.training.serialization import Weights, unpack


class LayerState(TypedDict):
    """A layer that has parameters of its own."""

    kind: str
    parameters: list[str]
    """Their names among the weights."""
    gradient_norm: float | None
    """None if the loop had cleared its gradients."""


@dataclass(frozen=True, kw_only=True)
class LoopSnapshot:
    """A watched loop's state after a step and before that step's edits. docs/file-format.md lists its names."""

    weights: Weights
    layers: dict[str, LayerState]
    optimizers: list[dict[str, Any]] | None
    """Each one's `state`, and the `sizes` of its groups. None if they hold something that a snapshot cannot."""
    steering: dict[str, Any]
    settings: dict[str, Any]
    """The live settings, by key."""

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(**unpack(content))

    @classmethod
    def read(cls, reel: Reel, run: int, step: int) -> Self:
        content = reel.snapshot(run, step)
        try:
            return cls.from_bytes(content)
        except (ValueError, KeyError, TypeError) as error:
            raise Damaged(reel.path, f"run {run}'s snapshot at step {step:,} cannot be understood") from error
