"""Watch and steer Hugging Face's Trainer: `Trainer(..., callbacks=[WatchCallback("run.reel")])`.

A callback hears neither of a step's loss nor of an exception. Importing this module therefore wraps `Trainer.train`,
which changes nothing for a trainer that has no `WatchCallback`.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from trainreel.engine.files import pip_install

try:
    import accelerate  # noqa: F401  the Trainer cannot be made without it
    from transformers import Trainer, TrainerCallback
except ModuleNotFoundError as error:
    raise ImportError(
        "trainreel.huggingface needs transformers and accelerate. "
        f'In the checkout, run: {pip_install()} ".[huggingface]"'
    ) from error

from trainreel.engine.errors import InputError
from trainreel.engine.watched.callback import Started, TrainerRun, TrainerWatch
from trainreel.engine.watched.wrapping import wrapped

__all__ = ["WatchCallback"]

_LEFT_OUT = re.compile(
    r"epoch|learning_rate|num_input_tokens_seen|.*_(runtime|per_second|(preparation|compilation)_time)"
)
"""What the run has already, and what times the trainer."""


class _Training(TrainerRun):
    """The run of one `train()`."""

    def __init__(self, started: Started) -> None:
        super().__init__(started)
        self._loss: Any = None
        """The sum of the present step's batches' shares in its loss."""
        self._hears_losses = self._is_in_step = self._has_ended = False
        self._scores: dict[str, Any] = {}
        """The evaluations since the last step. Each of several datasets has one, and they make one validation."""

    def begin_step(self, state: Any, control: Any) -> None:
        self.finish_step(state, control)  # another callback may have called off the log
        self._finish_validation()
        self._is_in_step = True

    def add_share(self, loss: Any) -> None:
        self._hears_losses = True
        self._loss = loss if self._loss is None else self._loss + loss

    def end_step(self, state: Any, control: Any) -> None:
        """Record the step, unless the trainer is about to log more of it."""
        self._has_ended = True
        if not control.should_log:
            self.finish_step(state, control)

    def log(self, logs: Mapping[str, Any], state: Any, control: Any) -> None:
        logged = {key: value for key, value in _kept(logs).items() if not key.startswith("eval_")}
        if self._hears_losses:
            logged.pop("loss", None)  # it is only their mean
        if self._is_in_step:
            self._add(logged)
        else:
            self._add_late(logged)
        self.finish_step(state, control)
        self.evaluate(logs)  # a subclass may log further scores once its evaluation is over

    def evaluate(self, metrics: Mapping[str, Any]) -> None:
        self._scores |= {key: value for key, value in _kept(metrics).items() if key.startswith("eval_")}

    def end(self, error: BaseException | None) -> None:
        self._finish_validation()
        super().end(error)

    def finish_step(self, state: Any, control: Any) -> None:
        """Record the step that has ended, unless that is done."""
        if not self._has_ended:
            return
        loss, self._loss = self._loss, None
        self._is_in_step = self._has_ended = False
        self._step(loss, state.global_step, state.epoch)
        control.should_training_stop |= self._is_stopping

    def _finish_validation(self) -> None:
        scores, self._scores = self._scores, {}
        if scores:
            self._validation(scores)


class WatchCallback(TrainerWatch[_Training], TrainerCallback):  # type: ignore[misc]
    """Adds each `train()` to the experiment `path` as a run, which the window can follow and steer.

    It takes the keywords of `trainreel.watch`: `knobs`, `settings`, `name` and `window`. `callback.knobs` has the
    knobs' present values. The run has each step's loss, what the trainer logs, and its evaluations.
    """

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._end(InputError("The trainer began again, as it does to try a smaller batch."))
        best_by = None
        if key := args.metric_for_best_model:
            best_by = f"eval_{key.removeprefix('eval_')}", "max" if args.greater_is_better else "min"
        model, optimizer = given["model"], given["optimizer"]
        started = self._start(model, optimizer, done=state.global_step, total=state.max_steps, best_by=best_by)
        self._run = _Training(started)

    def on_step_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if self._run:
            self._run.begin_step(state, control)

    def on_step_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if self._run:
            self._run.end_step(state, control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if self._run:
            self._run.finish_step(state, control)

    def on_log(self, args: Any, state: Any, control: Any, logs: Mapping[str, Any], **given: Any) -> None:
        if state.log_history and "total_flos" in state.log_history[-1]:
            self._end()  # this is the summary, after which load_best_model_at_end replaces the last weights
        elif self._run:
            self._run.log(logs, state, control)

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Mapping[str, Any], **given: Any) -> None:
        if self._run:
            self._run.evaluate(metrics)

    def on_train_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._end()

    def _around_batch(self, trainer: Any, training_step: Callable[[], Any]) -> Any:
        loss = training_step()
        if self._run and self in trainer.callback_handler.callbacks:
            self._run.add_share(loss.detach())
        return loss


def _kept(logs: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in logs.items() if not _LEFT_OUT.fullmatch(key)}


def _around_train(trainer: Any, train: Callable[[], Any]) -> Any:
    """Show the trainer's `WatchCallback`s each batch's loss, and have them end their runs if it raises."""
    watching = [each for each in trainer.callback_handler.callbacks if isinstance(each, WatchCallback)]
    owner = next(kind for kind in type(trainer).__mro__ if "training_step" in vars(kind))
    with ExitStack() as cleanup:
        for callback in watching:
            cleanup.enter_context(wrapped(owner, "training_step", callback._around_batch))
        try:
            return train()
        except BaseException as error:
            for callback in watching:
                callback._end(error)
            raise


_never_closed = ExitStack()
_never_closed.enter_context(wrapped(Trainer, "train", _around_train))
