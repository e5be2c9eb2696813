"""The Python API's `post_batch`, `post_epoch` and `post_best`, which get events as plain dicts."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from trainreel.engine.experiment.events import EpochEnd, Event, EventListener, NewBest
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.monitoring.columns import metric_columns
from trainreel.engine.training.devices import preserve_rng_and_modes
from trainreel.engine.training.trainer import Trainer

Callback = Callable[[dict[str, Any]], object]


@dataclass(frozen=True)
class UserCallbacks:
    """The callbacks that a user gave."""

    post_batch: Callback | None = None
    post_epoch: Callback | None = None
    post_best: Callback | None = None

    def beside(self, listener: EventListener, trainer: Trainer) -> EventListener:
        """Return a listener that also calls these. Whatever they draw or switch is put back for the trainer."""
        callbacks = {MetricBlock: self.post_batch, EpochEnd: self.post_epoch, NewBest: self.post_best}

        def listen(event: Event) -> None:
            listener(event)
            if (callback := callbacks.get(type(event))) is not None:
                with preserve_rng_and_modes(trainer.model, trainer.device):
                    callback(_as_dict(event))

        return listen


def _as_dict(event: Any) -> dict[str, Any]:
    if isinstance(event, MetricBlock):
        return {name: series.values.copy() for name, series in metric_columns(event, ()).items()}
    facts = asdict(event)
    metrics: dict[str, float] = facts.pop("metrics", {})
    return facts | metrics
