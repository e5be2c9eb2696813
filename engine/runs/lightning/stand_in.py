"""What a LightningModule finds as `self.trainer`."""

from dataclasses import dataclass, field
from typing import Any, NoReturn

from trainreel.engine.training.updaters.base import BatchPlace


@dataclass(kw_only=True)
class StandInTrainer:
    """The facts that modules usually ask Lightning's Trainer for. It has no logger, callbacks or strategy."""

    max_epochs: int | None
    max_steps: int
    estimated_stepping_batches: float
    num_training_batches: int
    accumulate_grad_batches: int
    datamodule: Any = None
    place: BatchPlace = field(default_factory=BatchPlace)
    training: bool = False
    optimizers: list[Any] = field(default_factory=list)

    logger = None
    loggers = ()
    is_global_zero = True
    sanity_checking = testing = predicting = False
    global_rank = local_rank = 0
    world_size = num_devices = 1

    @property
    def current_epoch(self) -> int:
        return self.place.epoch

    @property
    def global_step(self) -> int:
        return self.place.step

    @property
    def validating(self) -> bool:
        return not self.training

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"Trainreel stands in for Lightning's Trainer, and has no trainer.{name}")
