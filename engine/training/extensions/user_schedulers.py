"""Steps those of a user's schedulers that go by epochs, or by a validation metric."""

from typing import Any

from torch.optim.lr_scheduler import ReduceLROnPlateau

from trainreel.engine.errors import InputError, suggestion
from trainreel.engine.optim.configured import UserScheduler
from trainreel.engine.training.extension import Moment
from trainreel.engine.training.extensions.base import TrainerExtension
from trainreel.engine.training.listener import TrainerListener
from trainreel.engine.training.updaters.base import Updater


class SchedulerStepper(TrainerExtension):
    """Steps one scheduler at its interval. The scheduler's state is saved with the optimizer's."""

    stage = "change"

    def __init__(self, updater: Updater, each: UserScheduler, number: int) -> None:
        self.name = f"scheduler/{number}"
        self.period = each.frequency if each.interval == "step" else f"{each.frequency} epochs"
        self._updater = updater
        self._each = each
        self._title = type(each.scheduler).__name__
        if each.needs_metric and not updater.loader.rows("validation"):
            raise InputError(f"{self._title} needs validation rows. Give some, or raise data.validation_fraction.")

    def run(self, moment: Moment, listener: TrainerListener) -> None:
        optimizer = self._updater.users_optimizer
        if optimizer is not None and optimizer is self._updater.optimizer:  # a branch may have taken another
            optimizer.step_scheduler(self._each, *([self._metric(moment)] if self._each.needs_metric else []))

    def forget_scores(self) -> None:
        if isinstance(scheduler := self._each.scheduler, ReduceLROnPlateau):
            scheduler.best = scheduler.mode_worse
            scheduler.num_bad_epochs = 0

    def state_dict(self) -> Any:
        return None

    def load_state_dict(self, state: Any) -> None:
        """Do nothing, since it has no state of its own."""

    def _metric(self, moment: Moment) -> float:
        name = self._each.monitor or self._updater.recipe.stop.monitor
        if name not in moment.validation:
            raise InputError(
                f"{self._title} monitors {name}, which validation does not measure. "
                f"{suggestion(name, moment.validation)}"
            )
        return moment.validation[name]


def scheduler_steppers(updater: Updater) -> list[SchedulerStepper]:
    schedulers = updater.users_optimizer.configured.schedulers if updater.users_optimizer else []
    return [
        SchedulerStepper(updater, each, number)
        for number, each in enumerate(schedulers)
        if each.interval == "epoch" or (each.interval == "step" and each.needs_metric)
    ]
