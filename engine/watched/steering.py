"""Edits of a watched loop's optimizers, beside whatever else writes to them: schedulers, or the loop itself.

A scheduler must only ever see its own values. Some work from the last rate and others from the first, so one that
saw an edited rate would apply the edit twice or undo it. The edits are therefore lifted off while one of torch's
schedulers steps. Nothing tells when the loop's own code writes a rate, so under such a loop they are on only for the
optimizer's step.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from copy import deepcopy
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from trainreel.engine.optim.steering import Group, Steering, allow_momentum
from trainreel.engine.settings.optimizer import OptimizerSettings
from trainreel.engine.watched.values import Taken, taken
from trainreel.engine.watched.wrapping import wrapped

_RATE = "learning_rate"


class LoopSteering:
    """Keeps the edited settings in force in a loop's optimizers. Only the training thread uses it."""

    def __init__(
        self, optimizers: Sequence[Optimizer], on_overwritten: Callable[[str, Any], None], cleanup: ExitStack
    ) -> None:
        """`on_overwritten` gets a setting's name and its new value, if the loop's own code has replaced an edit."""
        self._optimizers = optimizers
        self._on_overwritten = on_overwritten
        self._steering = Steering(self._groups())
        self._settings = OptimizerSettings(**self.found)
        self._just_edited: set[str] = set()
        """The next optimizer step takes these exactly as typed, whatever a scheduler does until then."""
        self._leader: tuple[Optimizer, int] | None = None
        """The optimizer, and the number of its group, whose rate is recorded."""
        if (number := self._steering.leading_group(_RATE, self._groups())) is not None:
            self._leader = [(each, index) for each in optimizers for index in range(len(each.param_groups))][number]
        self._used_rate: Taken | None = None
        self._recent_rates: tuple[Taken | None, Taken | None] = (None, None)
        """The learning rates of the last two steps, if no edit came between them."""
        self._is_laid = False
        self._left_rate: object = None
        """The very object that the leading group had as its rate when the edits were last laid on."""
        self._has_stepped = self._loop_writes = False
        self._schedulers: set[LRScheduler] = set()
        self._is_edited = False
        """Whether there has ever been an edit. Until then, a step only has its rate read."""
        self._cleanup = cleanup
        cleanup.callback(self._leave)
        for optimizer in optimizers:
            cleanup.callback(optimizer.register_step_pre_hook(_uncompiled(self._before_step)).remove)
        for kind in set(_with_own_step(LRScheduler)) if optimizers else ():
            cleanup.enter_context(wrapped(kind, "step", self._around_scheduler))

    @property
    def found(self) -> dict[str, Any]:
        """The settings that the optimizers have, by name, as their code gave them."""
        return self._steering.found

    def end_step(self) -> Taken | None:
        """Return the rate that the step just taken had, and lay the edits on for the next."""
        rate, self._used_rate = self._used_rate, None
        if self._is_edited or not self._is_laid:
            self._lift()
            self._lay()
        rate = taken(self._rate()) if rate is None and self._leader else rate
        self._recent_rates = self._recent_rates[1], rate
        return rate

    def warning_of_rise(self, rate: float) -> str:
        """Return what to say of an edit to this rate if the loop's own rate is rising, as in a warm-up."""
        before, last = self._recent_rates
        if type(before) is not float or type(last) is not float or not 0 <= before < last or rate in (0, last):
            return ""
        return (
            f"Your learning rate is still rising, and will go on rising from {rate:g}: "
            f"each later rate is about {rate / last:.3g} times what it would have been."
        )

    def configure(self, settings: OptimizerSettings, edited: set[str]) -> None:
        """Put these settings in force. `edited` names those that the user has just changed."""
        for optimizer in () if self._is_edited else self._optimizers:
            self._cleanup.callback(optimizer.register_step_post_hook(_uncompiled(self._after_step)).remove)
        self._is_edited = True
        self._lift()
        self._settings = settings
        self._just_edited |= edited
        self._recent_rates = (None, None)
        self._steering.set(self._groups(), settings, edited)
        allow_momentum(self._optimizers, settings)
        self._lay()

    def state_dict(self) -> dict[str, Any]:
        return deepcopy(self._steering.state_dict())

    def load_state_dict(self, state: dict[str, Any], settings: OptimizerSettings) -> None:
        """Go back to the edits of an earlier step. What the schedulers have done since then stays."""
        self._lift()
        self._steering.load_state_dict(state)
        self._just_edited = set()
        self.configure(settings, set())

    def _groups(self) -> list[Group]:
        return [group for optimizer in self._optimizers for group in optimizer.param_groups]

    def _rate(self) -> Any:
        return self._leader and self._leader[0].param_groups[self._leader[1]]["lr"]

    def _lay(self) -> None:
        """Put the edits where the user's code can see them, unless it writes the rate, perhaps from what it reads."""
        if self._loop_writes and self._has_stepped:
            self._steering.lift()
        elif self._steering.is_active:
            self._steering.lay(self._groups())
            self._tell_schedulers()
        self._is_laid, self._left_rate = True, self._rate()

    def _lift(self) -> None:
        """Give the groups their own values back, and notice what the loop has written to them meanwhile."""
        was_laid, self._is_laid = self._is_laid, False
        self._loop_writes |= was_laid and self._rate() is not self._left_rate
        if self._steering.is_active:
            # Nothing tells `lr = 0.01` from `lr *= 0.1` here, so the loop's value holds, which is right for both.
            replaced = self._steering.overwritten(self._groups()) if was_laid else {}
            self._steering.lift()
            for name, value in replaced.items():
                self._loop_writes = True
                self._on_overwritten(name, value)

    def _before_step(self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Lay the edits on for the step. A closure, such as Lightning's training step, may still write the rate."""
        self._has_stepped = True
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        rate = self._rate()
        if rate is self._left_rate and type(rate) is float and closure is None and not self._is_edited:
            if self._leader and optimizer is self._leader[0]:  # the usual step, which must cost next to nothing
                self._used_rate = rate
            return None
        self._lay_for_step(optimizer)
        if not callable(closure):
            return None

        def between_edits() -> Any:
            self._lift()
            self._lay()
            loss = closure()
            self._lay_for_step(optimizer)
            return loss

        return (
            ((args[0], between_edits, *args[2:]), kwargs)
            if len(args) > 1
            else (args, kwargs | {"closure": between_edits})
        )

    def _lay_for_step(self, optimizer: Optimizer) -> None:
        self._lift()
        if self._just_edited:
            self._steering.set(self._groups(), self._settings, self._just_edited)
        elif self._steering.is_active:
            self._steering.lay(self._groups())
        if self._leader and optimizer is self._leader[0]:
            self._used_rate = taken(self._rate())

    def _after_step(self, *_: object) -> None:
        self._just_edited = set()
        self._lift()
        self._lay()

    def _around_scheduler(self, scheduler: LRScheduler, step: Callable[[], Any]) -> Any:
        first = getattr(scheduler.optimizer, "param_groups", [None])[0]  # which a wrapped optimizer shares
        if not any(first is optimizer.param_groups[0] for optimizer in self._optimizers):
            return step()
        self._schedulers.add(scheduler)
        was_laid = self._is_laid
        self._lift()
        try:
            return step()
        finally:
            if was_laid:
                self._lay()

    def _tell_schedulers(self) -> None:
        """Have `get_last_lr` give the edited rates, since the user's own logs take them from there."""
        for scheduler in self._schedulers:
            scheduler._last_lr = [group["lr"] for group in scheduler.optimizer.param_groups]

    def _leave(self) -> None:
        """Leave the edits in the optimizers, for whatever the script does next."""
        self._steering.lay(self._groups())


def _uncompiled(hook: Callable[..., Any]) -> Callable[..., Any]:
    """Return an optimizer's hook that also runs, as plain Python, inside a compiled `optimizer.step`."""
    plain = torch.compiler.disable(hook)
    return lambda *given: (plain if is_dynamo_compiling() else hook)(*given)


def _with_own_step(kind: type[LRScheduler]) -> Iterator[type[LRScheduler]]:
    if "step" in vars(kind):
        yield kind
    for subclass in kind.__subclasses__():
        yield from _with_own_step(subclass)
