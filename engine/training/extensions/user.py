"""A user's extension, kept from disturbing the run unless it says that it changes it."""

from dataclasses import replace
from typing import Any

import torch

from trainreel.engine.errors import InputError, listing
from trainreel.engine.settings.triggers import Unit, checked_period
from trainreel.engine.training.devices import preserve_rng_and_modes
from trainreel.engine.training.extension import STAGES, Extension, Moment


class UserExtension(Extension):
    def __init__(self, extension: Extension, device: torch.device) -> None:
        self._name = type(extension).__name__
        if not isinstance(extension, Extension):
            raise InputError(f"{extension!r} is not an extension. Give an instance of a subclass of Extension.")
        if extension.stage not in STAGES:
            raise InputError(f"{self._name}.stage is {extension.stage!r}. Choose {listing(STAGES, 'or')}.")
        units: tuple[Unit, ...] = ("step", "epoch", "best")
        try:
            self.period = checked_period(extension.period, units if extension.stage == "change" else (*units, "second"))
        except ValueError as error:
            reason = str(error) or 'write a number of steps, or text such as "0.5 epoch"'
            raise InputError(f"{self._name}.period is {extension.period!r}: {reason}.") from error
        self.stage = extension.stage
        self._extension = extension
        self._device = device

    def run(self, moment: Moment) -> None:
        if self.stage == "change":
            self._extension.run(moment)
            return
        with preserve_rng_and_modes(moment.model, self._device):
            self._extension.run(replace(moment, edit=self._refuse_edit))

    def state(self) -> Any:
        return self._extension.state()

    def restore(self, state: Any) -> None:
        self._extension.restore(state)

    def finish(self) -> None:
        self._extension.finish()

    def _refuse_edit(self, setting: str, value: Any) -> None:
        raise InputError(f'{self._name} edits {setting}. Set its stage to "change".')
