"""A run's plan: what `auto` chose, and whatever else the exact weights depend on."""

from typing import Annotated, Literal

from pydantic import Field

from trainreel.engine.settings.declare import Count, Section, Whole
from trainreel.engine.settings.sections import Device

NEWEST_DATA_RULES = 2
"""Raise it, and keep the old way, whenever a file that could be trained on would be read or guessed differently."""
NEWEST_STEP_RULES = 2
"""Raise it, and keep the old way, whenever a step would round differently. The manual's "The plan" lists them."""
NEWEST_CODE_RULES = 2
"""Raise it, and keep the old way, whenever a user's code that could be trained would be trained differently."""

_TITLES = {
    "device": "the device",
    "processor": "the processor",
    "threads": "the number of threads",
    "window_rows": "the streamed window",
    "compiled": "compilation",
    "kernels": "the kernel for products",
    "ranks": "the number of ranks",
    "torch": "PyTorch",
}
"""Trainreel's own version is not among these, since a later one keeps the rules that an earlier plan names."""


class Plan(Section):
    """The device, threads, versions and other choices under which a run's steps repeat exactly."""

    step: Whole = 0
    """The step from which this plan applies."""
    device: Device
    processor: str
    """A GPU's name, or the CPU instructions that PyTorch uses."""
    threads: Annotated[Count, Field(le=1024)]
    batch_size: Count
    window_rows: Count | None = None
    """The rows in the shuffle buffer of streamed data. It is None when all the data is in memory."""
    compiled: bool = False
    kernels: Literal["torch", "onednn"] = "torch"
    """What multiplies the matrices of large linear layers on a CPU: torch's own choice, or oneDNN."""
    channels_last: bool | None = None
    """Whether convolutions, and with them the optimizer's state, are laid out so. With None, built-in ones are."""
    exact: bool = True
    """Whether all its operations are deterministic."""
    ranks: Count = 1
    torch: str
    trainreel: str
    data: str
    """The data's fingerprint."""
    data_rules: Annotated[Count, Field(le=NEWEST_DATA_RULES)] = 1
    """The version of the rules by which the data is read, and by which what the recipe leaves open is guessed."""
    step_rules: Annotated[Count, Field(le=NEWEST_STEP_RULES)] = 1
    """The version of the way in which a step is computed."""
    code_rules: Annotated[Count, Field(le=NEWEST_CODE_RULES)] = 1
    """The version of the way in which a user's model, loss and data are taken."""
    code: str | None = None
    """The hash of the user's model file."""

    def differences(self, later: "Plan") -> list[str]:
        """Return a phrase for each thing that keeps a run under `later` from giving this plan's weights."""
        changed = [(title, getattr(self, name), getattr(later, name)) for name, title in _TITLES.items()]
        phrases = [
            f"{title} was {_value_text(old)} and is {_value_text(new)}" for title, old, new in changed if old != new
        ]
        others = [name for name in ("data", "code") if getattr(self, name) != getattr(later, name)]
        drift = [] if self.exact else ["not all of its operations are deterministic"]
        return [*(f"the {name} is not the same" for name in others), *phrases, *drift]


def _value_text(value: object) -> str:
    return "on" if value is True else str(value or "off")
