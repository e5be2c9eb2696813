"""Watch and steer Lightning's Trainer: `Trainer(callbacks=[WatchCallback("run.reel")])`."""

import math
import re
from contextlib import ExitStack, suppress
from importlib import import_module
from typing import Any

from torch import Tensor

from trainreel.engine.files import pip_install
from trainreel.engine.watched.callback import Started, TrainerRun, TrainerWatch, mean
from trainreel.engine.watched.logged_names import is_of_training

__all__ = ["WatchCallback"]

_PERIOD = re.compile(r"_(step|epoch)(?=$|/dataloader_idx_\d+$)")


def _callback_class() -> type:
    """Return a `Callback` of both packages that Lightning comes as, since each Trainer asks for its own."""
    found = []
    for package in ("lightning.pytorch", "pytorch_lightning"):
        with suppress(ModuleNotFoundError):
            found.append(import_module(package).Callback)
    if not found:
        raise ImportError(f'trainreel.lightning needs Lightning. In the checkout, run: {pip_install()} ".[lightning]"')
    return type("Callback", tuple(found), {})


class _Fit(TrainerRun):
    """The run of one `fit()`."""

    def __init__(self, started: Started, trainer: Any) -> None:
        super().__init__(started)
        self._trainer = trainer
        self._seen = dict(trainer.callback_metrics)
        """Each key's last value. While it is held here, no other can have its memory."""
        self._losses: list[Tensor] = []
        self._global_step = trainer.global_step
        self._has_stepped = False
        self._cleanup = ExitStack()
        if not trainer.lightning_module.automatic_optimization:  # Lightning does not count a bare optimizer's steps
            for optimizer in trainer.optimizers:
                self._cleanup.callback(optimizer.register_step_post_hook(self._note_step).remove)

    def end_batch(self, outputs: Any, index: int) -> None:
        trainer = self._trainer
        if outputs and (loss := outputs.get("loss")) is not None:
            shares = trainer.accumulate_grad_batches  # by which Lightning has divided it
            self._losses.append(loss if shares == 1 else loss * shares)
        self._add(self._fresh())
        if trainer.global_step == self._global_step and not self._has_stepped:
            return
        self._global_step, self._has_stepped = trainer.global_step, False
        share = 1 if trainer.is_last_batch else (index + 1) / trainer.num_training_batches
        losses, self._losses = self._losses, []
        self._step(mean(losses), trainer.global_step, trainer.current_epoch + share)
        if self._is_stopping:
            self._stop()

    def end_validation(self) -> None:
        self._validation(self._fresh())

    def catch_up(self) -> None:
        """Take what was logged after this callback's turn, such as the means of an epoch."""
        self._add_late(self._fresh())

    def end(self, error: BaseException | None) -> None:
        self._cleanup.close()
        super().end(error)

    def _note_step(self, *_: object) -> None:
        self._has_stepped = True

    def _fresh(self) -> dict[str, Any]:
        """Return what has been logged since the last call. Lightning keeps showing a key's last value."""
        seen, now = self._seen, dict(self._trainer.callback_metrics)
        self._seen = now
        fresh = {
            key: value for key, value in now.items() if key not in seen or _identity(value) != _identity(seen[key])
        }
        for key in list(fresh):  # what is logged both by step and by epoch is there twice, as `x` and as `x_step`
            bare = _PERIOD.sub("", key)
            if bare != key and bare in fresh and _identity(now[bare]) == _identity(now[key]):
                del fresh[key if bare == self._monitor and self._trainer.validating else bare]
        return fresh

    def _stop(self) -> None:
        """End `fit()` as early stopping does, but whatever `min_epochs` and `min_steps` say."""
        self._trainer.should_stop = True
        loop = self._trainer.fit_loop
        for owner, least in ((loop, "min_epochs"), (loop.epoch_loop, "min_steps")):
            self._cleanup.callback(setattr, owner, least, getattr(owner, least))
            setattr(owner, least, 0)


class WatchCallback(TrainerWatch[_Fit], _callback_class()):  # type: ignore[misc]
    """Adds each `fit()` to the experiment `path` as a run, which the window can follow and steer.

    It takes the keywords of `trainreel.watch`: `knobs`, `settings`, `name` and `window`. `callback.knobs` has the
    knobs' present values. The run has each step's loss, what the module logs, and its validations.
    """

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if trainer.fast_dev_run:  # Lightning turns its own loggers off too
            return
        total, best_by = _total_steps(trainer), _best_by(trainer)
        optimizers = [each for each in trainer.optimizers if each.param_groups]  # Lightning makes up one for none
        started = self._start(pl_module, optimizers, done=trainer.global_step, total=total, best_by=best_by)
        self._run = _Fit(started, trainer)

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        if self._run:
            self._run.catch_up()

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        if self._run:
            self._run.end_batch(outputs, batch_idx)

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        if self._run:
            self._run.catch_up()

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if self._run:
            self._run.end_validation()

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        if self._run:
            self._run.catch_up()
        self._end()

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        is_terminated = isinstance(exception, SystemExit) and trainer.received_sigterm
        self._end(KeyboardInterrupt() if is_terminated else exception)


def _total_steps(trainer: Any) -> int | None:
    """Return the steps that there will be by the trainer's own count, if that is known and is also the run's."""
    is_counted_alike = trainer.lightning_module.automatic_optimization or len(trainer.optimizers) == 1
    if not is_counted_alike and (trainer.max_steps != -1 or trainer.global_step):
        return None  # it counts each optimizer's steps
    total = trainer.estimated_stepping_batches
    return int(total) if math.isfinite(total) else None


def _best_by(trainer: Any) -> tuple[str, str] | None:
    """Return the validation's key by which a checkpoint, or else early stopping, judges, and "min" or "max"."""
    for judge in [*trainer.checkpoint_callbacks, *trainer.early_stopping_callbacks]:
        if (key := getattr(judge, "monitor", None)) and not is_of_training(key):
            return key, judge.mode
    return None


def _identity(value: Any) -> int:
    """Return what tells a value from a later, equal one. Lightning gives a new view of a tensor each time."""
    return value.data_ptr() if isinstance(value, Tensor) else id(value)
