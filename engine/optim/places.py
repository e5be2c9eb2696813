"""Keeping a model's tensors in the memory that an optimizer, or a compiled step, holds on to."""

from collections.abc import Mapping

from torch import Tensor

from trainreel.engine.errors import InputError, shape_text


class Places:
    """Remembers the memory of some of a model's tensors, and moves them back if they leave it.

    A model can give a tensor new memory at any time. On CUDA an RNN's `flatten_parameters` does so, and anywhere
    `weight.data = ...` does. An update of the old memory would then change nothing that the model reads.
    """

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self.names = list(tensors)
        self.views = [tensor.data for tensor in tensors.values()]
        self._tensors = list(tensors.values())
        self._addresses = [view.data_ptr() for view in self.views]

    def moved(self) -> list[int]:
        """Return the numbers of the tensors that have left their places."""
        now = [tensor.data_ptr() for tensor in self._tensors]
        if now == self._addresses:
            return []
        return [index for index, address in enumerate(now) if address != self._addresses[index]]

    def restore(self) -> None:
        """Bring back each tensor that has left, with the values that it has now."""
        # They are all read before any is written, since two may have changed places.
        for index, values in [(index, self._tensors[index].detach().clone()) for index in self.moved()]:
            view = self.views[index]
            if _form(values) != _form(view):
                raise InputError(
                    f"The model changed {self.names[index]} from {_form(view)} to {_form(values)} during training. "
                    "Change only its values."
                )
            self._tensors[index].data = view.copy_(values)


def _form(tensor: Tensor) -> str:
    return f"{shape_text(tensor.shape)} {str(tensor.dtype).removeprefix('torch.')} on {tensor.device}"
