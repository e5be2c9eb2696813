"""What the speed benchmarks train. Every contender gets the same network, batch size and rows."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

CLASSES = 10
RHO, EPSILON = 0.95, 1e-6


@dataclass(frozen=True)
class Workload:
    shape: tuple[int, ...]
    batch_size: int
    rows: int
    model: dict[str, Any]
    """As Trainreel's settings."""

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        """Made up, with classes that can be learnt."""
        random = np.random.default_rng(0)
        inputs = random.standard_normal((self.rows, *self.shape), np.float32)
        flat = inputs.reshape(self.rows, -1)
        return inputs, (flat @ random.standard_normal((flat.shape[1], CLASSES), np.float32)).argmax(1)

    def settings(self, device: str) -> dict[str, Any]:
        return self.model | {
            "data.validation_fraction": 0,
            "data.scale": "none",
            "training.batch_size": self.batch_size,
            "training.device": device,
        }


WORKLOADS = {
    "small": Workload((64,), 32, 16_384, {"model.hidden": [128, 64]}),
    "medium": Workload((784,), 128, 16_384, {"model.hidden": [256, 128]}),
    "lenet": Workload((1, 28, 28), 64, 4_096, {"model.kind": "lenet"}),
    "resnet18": Workload(
        (3, 32, 32), 128, 16_384, {"model.source": f"{Path(__file__).with_name('resnet.py')}:resnet18"}
    ),
}
