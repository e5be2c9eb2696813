"""A model with its preprocessing built in, from raw values to answers, and rows to try it on."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.prepare.new_data import first_rows
from trainreel.engine.data.seeding import seeded
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.records import Run
from trainreel.engine.tasks.base import Task, make_task

_ROWS = 32


class StandaloneModel(nn.Module):
    """Maps raw values to answers. It takes `input`, unless all columns are categories, and each category's number."""

    def __init__(self, model: nn.Module, task: Task) -> None:
        super().__init__()
        self.model = model
        self._task = task
        is_wide = np.result_type(task.preprocessing.stored_type, np.float32) == np.float64
        self._work = torch.float64 if is_wide else torch.float32

    def forward(self, *given: Tensor) -> Tensor:
        preprocessing = self._task.preprocessing
        if preprocessing.takes_integers:
            return self._task.predict(self.model, given[0].long(), torch.float32)
        numbers, codes = (
            given[: len(given) - len(preprocessing.categories)],
            given[len(given) - len(preprocessing.categories) :],
        )
        one_hot = [
            column[:, None] == torch.arange(len(known))
            for column, known in zip(codes, preprocessing.categories.values(), strict=True)
        ]
        values = torch.cat([part.to(self._work) for part in (*numbers, *one_hot)], dim=1)
        values = values.reshape(-1, *preprocessing.stored_shape).permute(
            0, *(axis + 1 for axis in preprocessing.transpose)
        )
        scaling = preprocessing.input_scaling
        if scaling.fill is not None:
            values = torch.where(values.isnan(), self._by_channel(scaling.fill), values)
        values = (values - self._by_channel(scaling.offset)) / self._by_channel(scaling.scale)
        return self._task.predict(self.model, values.float().contiguous(), torch.float32)

    def _by_channel(self, values: tuple[float, ...]) -> Tensor:
        return torch.tensor(values, dtype=self._work).view(-1, *[1] * (len(self._task.preprocessing.stored_shape) - 1))


def input_names(preprocessing: Preprocessing) -> dict[str, str | None]:
    """Return the name of each of an export's inputs, with the categorical column that it is, if it is one."""
    names: dict[str, str | None] = {"input": None} if all(preprocessing.raw_shape) else {}
    for column in preprocessing.categories:
        name = column
        while name in (*names, "input", "output"):
            name += "_"
        names[name] = column
    return names


@dataclass(frozen=True)
class CheckRows:
    """Rows that an export is tried on, as the app reads them. They are made up unless `real`."""

    stored: Values
    task: Task
    real: bool

    def numbered(self, rows: int | None = None) -> list[Values]:
        """Return the first rows, or all, as `StandaloneModel` takes them."""
        stored, preprocessing = self.stored[:rows], self.task.preprocessing
        if not preprocessing.categories:
            shape, dtype = self.task.raw_input
            return [stored.astype(dtype).reshape(-1, *shape)]
        ends = np.cumsum([preprocessing.raw_shape[0], *map(len, preprocessing.categories.values())])
        numbers, *one_hot = np.split(stored, ends[:-1], axis=1)
        codes = [np.where(column.any(axis=1), column.argmax(axis=1), -1) for column in one_hot]
        return [*([numbers.astype(np.float32)] if numbers.size else []), *codes]


def check_rows(run: Run) -> CheckRows:
    """Return the data's first rows or, if it is not at hand, made-up ones within its range. There are at least two."""
    task = make_task(run.header.data, run.header.recipe)
    try:
        stored = first_rows(task.preprocessing, run.header.recipe.data, _ROWS)
    except InputError:
        return CheckRows(_made_up(task.preprocessing), task, real=False)
    return CheckRows(np.concatenate([stored, stored]) if len(stored) == 1 else stored, task, real=True)


def _made_up(preprocessing: Preprocessing) -> Values:
    random, scaling = seeded(0, "trial"), preprocessing.input_scaling
    if preprocessing.takes_integers:
        return random.randint(0, 2, (_ROWS, *preprocessing.stored_shape))
    values = (
        np.moveaxis(random.uniform(0, 1, (_ROWS, *preprocessing.input_shape)), 1, -1) * scaling.scale + scaling.offset
    )
    stored: Values = np.moveaxis(values, -1, 1).transpose(0, *(np.argsort(preprocessing.transpose) + 1))
    if not preprocessing.categories:
        return stored
    one_hot = [np.eye(len(known))[random.randint(0, len(known), _ROWS)] for known in preprocessing.categories.values()]
    return np.hstack([stored[:, : preprocessing.raw_shape[0]], *one_hot])
