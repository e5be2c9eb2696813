"""How busy an NVIDIA card is, as its driver's management library tells. This needs no torch and makes no CUDA call."""

import os
from contextlib import suppress
from functools import cached_property
from typing import Any


class CardMeter:
    """Reads the card that CUDA knows by an index in this process. A value that cannot be read is None."""

    def __init__(self, index: int) -> None:
        self._index = index

    def use(self) -> float | None:
        """Return the share of the driver's last sample, of up to a second, in which any program ran a kernel."""
        percent = self._ask("nvmlDeviceGetUtilizationRates", "gpu")
        return None if percent is None else percent / 100

    def used_bytes(self) -> float | None:
        """Return the memory that all programs hold on the card."""
        return self._ask("nvmlDeviceGetMemoryInfo", "used")

    def _ask(self, function: str, field: str) -> float | None:
        if self._found is not None:
            nvml, card = self._found
            with suppress(nvml.NVMLError):
                return float(getattr(getattr(nvml, function)(card), field))
        return None

    @cached_property
    def _found(self) -> tuple[Any, Any] | None:
        """The library and its handle of the card. They are looked for once, at the first reading."""
        try:
            import pynvml

            pynvml.nvmlInit()
            card = _card_of(pynvml, self._index)
        except Exception:  # no driver, or one that does not suit the library, must not end a run
            return None
        return None if card is None else (pynvml, card)


def _card_of(nvml: Any, index: int) -> Any:
    """Return the handle of CUDA's card of this index, or None if it is not certain which card that is."""
    cards = [nvml.nvmlDeviceGetHandleByIndex(number) for number in range(nvml.nvmlDeviceGetCount())]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    name = str(index) if visible is None else visible.split(",")[index].strip()
    if not name.isdigit():  # the start of a UUID
        matching = [card for card in cards if name and nvml.nvmlDeviceGetUUID(card).startswith(name)]
        return matching[0] if len(matching) == 1 else None
    # The library counts cards along the bus. By default CUDA puts the fastest first, and counts equals along the bus.
    are_alike = len({nvml.nvmlDeviceGetName(card) for card in cards}) == 1
    return cards[int(name)] if are_alike or os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" else None
