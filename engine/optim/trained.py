"""All that a run trains: the model, and any parameters that a user's loss or optimizer has besides."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from trainreel.engine.errors import InputError

OUTSIDE = "trainreel."
"""The prefix of the names of weights that are not the model's."""


class TrainedParts(nn.Module):
    """Holds the model with those other parts, so that all are saved, loaded, copied and put in eval mode together."""

    def __init__(self, model: nn.Module, loss: nn.Module | None = None, held: Sequence[Tensor] = ()) -> None:
        """`held` are the tensors of the user's optimizer."""
        super().__init__()
        self.model, self.loss = model, loss
        known = set(self.parameters())
        self.others = [tensor for tensor in dict.fromkeys(held) if tensor not in known]

    def outside(self) -> dict[str, Tensor]:
        """Return, by name, the tensors outside the model that training may change."""
        if self.loss is None and not self.others:
            return {}
        named: dict[str, Tensor] = {f"optimized.{number}": tensor for number, tensor in enumerate(self.others)}
        for path, layer in self.loss.named_modules(prefix="loss") if self.loss is not None else ():
            named |= {name: each for name, each in layer.named_parameters(path, recurse=False) if each.requires_grad}
            if type(layer).__module__ != nn.MSELoss.__module__:  # the buffers of torch's losses are arguments
                named |= dict(layer.named_buffers(path, recurse=False))
        inside = {*self.model.parameters(), *self.model.buffers()}
        return {OUTSIDE + name: tensor for name, tensor in named.items() if tensor not in inside}

    def trainable(self) -> dict[str, Tensor]:
        named = dict(self.model.named_parameters()) | self.outside()
        return {name: tensor for name, tensor in named.items() if tensor.requires_grad}

    def weights(self) -> dict[str, Tensor]:
        """Return the model's state dict, and what is outside it. The tensors are the run's own, not copies."""
        return self.model.state_dict() | {name: tensor.detach() for name, tensor in self.outside().items()}

    @torch.no_grad()
    def load_weights(self, saved: Mapping[str, Tensor]) -> None:
        """Load what `weights` gave, or refuse it if it comes from another model or loss."""
        given = self.weights()
        for name in {**saved, **given}:
            before, now = (tuple(each[name].shape) if name in each else "missing" for each in (saved, given))
            if before != now:
                what = "loss and optimizer" if name.startswith(OUTSIDE) else "model"
                shown = name.removeprefix(OUTSIDE)
                raise InputError(f"{shown} is {before} in the run, but {now} in this {what}. Give the same {what}.")
        self.model.load_state_dict(model_weights(saved))
        for name, tensor in self.outside().items():
            tensor.copy_(saved[name])

    def eval_layers(self) -> list[str]:
        return [name for name, layer in self.named_modules() if name and not layer.training]

    def set_eval_layers(self, names: Sequence[str]) -> None:
        wanted = set(names)
        for name, layer in self.named_modules():
            layer.training = name not in wanted


def model_weights(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return those of a run's weights that are the model's state dict."""
    return {name: tensor for name, tensor in weights.items() if not name.startswith(OUTSIDE)}
