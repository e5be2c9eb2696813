"""A model with its preprocessing built in, from raw values to answers, and rows to try it on."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from trainreel.engine.analysis.trained import answered
from trainreel.engine.arrays import Values
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.prepare.new_data import new_rows
from trainreel.engine.data.prepare.text import read_tokens
from trainreel.engine.data.seeding import seeded
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.records import Run
from trainreel.engine.progress import ignore_progress

_ROWS = 32


class StandaloneModel(nn.Module):
    """Takes `input`, unless all columns are categories, and then each category's number, or −1."""

    def __init__(self, model: nn.Module, steps: Preprocessing) -> None:
        super().__init__()
        self.model = model
        self._steps = steps
        self._work = torch.float64 if np.result_type(steps.stored_type, np.float32) == np.float64 else torch.float32

    def forward(self, *given: Tensor) -> Tensor:
        steps = self._steps
        if steps.takes_integers:
            return answered(self.model, steps, given[0].long(), torch.float32)
        numbers, codes = given[: len(given) - len(steps.categories)], given[len(given) - len(steps.categories) :]
        one_hot = [
            own[:, None] == torch.arange(len(known))
            for own, known in zip(codes, steps.categories.values(), strict=True)
        ]
        values = torch.cat([part.to(self._work) for part in (*numbers, *one_hot)], dim=1)
        values = values.reshape(-1, *steps.stored_shape).permute(0, *(axis + 1 for axis in steps.transpose))
        scaling = steps.input_scaling
        if scaling.fill is not None:
            values = torch.where(values.isnan(), self._by_channel(scaling.fill), values)
        values = (values - self._by_channel(scaling.offset)) / self._by_channel(scaling.scale)
        return answered(self.model, steps, values.float().contiguous(), torch.float32)

    def _by_channel(self, values: tuple[float, ...]) -> Tensor:
        return torch.tensor(values, dtype=self._work).view(-1, *[1] * (len(self._steps.stored_shape) - 1))


def input_names(steps: Preprocessing) -> dict[str, str | None]:
    """Each of an export's inputs, and the categorical column that it is."""
    names: dict[str, str | None] = {"input": None} if all(steps.raw_shape) else {}
    for column in steps.categories:
        name = column
        while name in (*names, "input", "output"):
            name += "_"
        names[name] = column
    return names


@dataclass(frozen=True)
class CheckRows:
    stored: Values
    """As the app reads them."""
    steps: Preprocessing
    real: bool

    def numbered(self, rows: int | None = None) -> list[Values]:
        """As `StandaloneModel` takes them."""
        stored, steps = self.stored[:rows], self.steps
        if steps.task == "language":
            return [stored.astype(np.int64)]
        if not steps.categories:
            return [stored.astype(np.float32).reshape(-1, *steps.raw_shape)]
        ends = np.cumsum([steps.raw_shape[0], *map(len, steps.categories.values())])
        numbers, *one_hot = np.split(stored, ends[:-1], axis=1)
        codes = [np.where(own.any(axis=1), own.argmax(axis=1), -1) for own in one_hot]
        return [*([numbers.astype(np.float32)] if numbers.size else []), *codes]


def check_rows(run: Run) -> CheckRows:
    """The data's first rows or, if it is not at hand, made-up ones within its range. There are at least two."""
    steps, settings = run.header.data.preprocessing, run.header.recipe.data
    try:
        if settings.path is None:
            raise InputError("The data was given in code.")
        if steps.task == "language":
            text = read_tokens(settings, ignore_progress)
            stored = (
                np.resize(text.tokens["train"][: _ROWS * settings.window], (_ROWS, settings.window)) % steps.outputs
            )
        else:
            stack, _ = new_rows(settings.path, steps, settings.model_copy(update={"inputs": steps.inputs}))
            [stored] = stack.read_inputs(stack.chunks(_ROWS, _ROWS)[:1])
    except InputError:
        return CheckRows(_made_up(steps), steps, real=False)
    return CheckRows(np.concatenate([stored, stored]) if len(stored) == 1 else stored, steps, real=True)


def _made_up(steps: Preprocessing) -> Values:
    random, scaling = seeded(0, "trial"), steps.input_scaling
    if steps.takes_integers:
        return random.randint(0, 2, (_ROWS, *steps.stored_shape))
    values = np.moveaxis(random.uniform(0, 1, (_ROWS, *steps.input_shape)), 1, -1) * scaling.scale + scaling.offset
    stored: Values = np.moveaxis(values, -1, 1).transpose(0, *(np.argsort(steps.transpose) + 1))
    if not steps.categories:
        return stored
    one_hot = [np.eye(len(known))[random.randint(0, len(known), _ROWS)] for known in steps.categories.values()]
    return np.hstack([stored[:, : steps.raw_shape[0]], *one_hot])
