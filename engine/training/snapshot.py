"""All of a trainer's state after a step, typed and stored by name."""

from dataclasses import dataclass
from typing import Any, Self

from torch import Tensor

from trainreel.engine.training.extensions.validation import BestState
from trainreel.engine.training.live_settings import SettingsState
from trainreel.engine.training.serialization import Packed, Weights, pack, unpack, weights_sha256
from trainreel.engine.training.snapshot_migration import from_layout_1
from trainreel.engine.training.updaters.base import UpdaterState

_LAYOUT = 2


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """The state after a step and before that step's edits. docs/file-format.md lists its names."""

    updater: UpdaterState
    random: dict[str, Tensor]
    settings: SettingsState
    best: BestState
    extensions: dict[str, Any]
    """Each extension's state, by its name. One that is missing keeps its first state, so a release can add some."""
    clock: dict[str, float]

    @property
    def step(self) -> int:
        return self.updater["step"]

    @property
    def weights(self) -> Weights:
        return self.updater["weights"]

    @property
    def scored_weights(self) -> Weights:
        """The weights to score and export: their average, if the run keeps one."""
        average = self.updater.get("average")
        averaged: Weights = average["weights"] if average else {}
        return self.weights | {name: tensor.to(self.weights[name].dtype) for name, tensor in averaged.items()}

    def packed(self) -> "PackedSnapshot":
        return PackedSnapshot(self.step, self.best["step"], pack({"layout": _LAYOUT, **vars(self)}))

    def to_bytes(self) -> bytes:
        return bytes(self.packed().content)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        tree = unpack(content)
        return cls(**(tree if tree.pop("layout", 1) == _LAYOUT else from_layout_1(tree)))


@dataclass(frozen=True)
class PackedSnapshot:
    """A copy of a snapshot as its file holds it. It never changes, so any thread may read it."""

    step: int
    best_step: int | None
    packed: Packed

    @property
    def content(self) -> memoryview:
        return self.packed.content

    def unpacked(self) -> Snapshot:
        return Snapshot(**{name: part for name, part in self.packed.unpacked().items() if name != "layout"})

    def weights_sha256(self) -> str:
        return weights_sha256(self.unpacked().weights)
