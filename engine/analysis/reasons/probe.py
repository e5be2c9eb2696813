"""A model that is asked about changed copies of its rows, in a way that leaves it as it was."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.data.prepare.input_form import input_form
from trainreel.engine.errors import Cancelled, InputError
from trainreel.engine.experiment.calibration import Calibration
from trainreel.engine.models.code import user_errors
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.building import BuiltRun
from trainreel.engine.tasks.answers import Answers
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.step import StepContext

_ROWS_AT_ONCE, _VALUES_AT_ONCE = 1024, 2**16


class Probe:
    """Reads rows, and gives the model's responses to them. All inputs here have the shape of its `form`.

    Get one from `probing`.
    """

    def __init__(self, built: BuiltRun, calibration: Calibration, on_progress: ProgressCallback) -> None:
        self.built = built
        self.calibration = calibration
        self._evaluator, self._task = built.trainer.evaluator, built.trainer.task
        self.preprocessing = self._task.preprocessing
        self.form = input_form(self.preprocessing)
        self._has_step = self._task.functions.step_for(is_training=False) is not None
        fitting = 0 if self._has_step else min(_VALUES_AT_ONCE // math.prod(self.form.shape), _ROWS_AT_ONCE)
        self.rows_at_once = max(self._evaluator.batch_size, fitting)
        self._on_progress = on_progress
        self.begin("", 1)

    def begin(self, job: str, rows: int) -> None:
        """Name the job that the next so many rows are answered for, so that its progress can be shown."""
        self._job, self._rows_done, self._rows_to_do = job, 0, rows

    def read(self, split: SplitName, *choices: Values) -> list[tuple[Tensor, Tensor]]:
        """Return the inputs and targets of each choice of a split's rows, all from one pass over it."""
        rows, kept, start = np.unique(np.concatenate(choices)), [], 0
        for batch in self._evaluator.loader.batches(split, self.rows_at_once):
            self._on_progress("Reading the rows", start / (rows[-1] + 1))
            inputs, target = self._pair(batch)
            first, last = np.searchsorted(rows, [start, start + len(inputs)])
            if last > first:
                chosen = torch.from_numpy(rows[first:last] - start).to(inputs.device)
                kept.append((inputs[chosen], target[chosen]))
            start += len(inputs)
            if start > rows[-1]:
                break
        else:
            raise InputError("The rows have changed since these results were worked out. Try again.")
        with user_errors("The samples cannot be set side by side"):
            inputs, target = (torch.cat(pieces) for pieces in zip(*kept, strict=True))
        places = [torch.from_numpy(np.searchsorted(rows, choice)).to(inputs.device) for choice in choices]
        return [(inputs[each], target[each]) for each in places]

    def responses(self, inputs: Tensor, target: Tensor) -> Values:
        """Return (rows, responses), following the calibration. Only a user's step looks at the target."""
        given = np.concatenate([predicted for predicted, _ in self._outputs(inputs, target)])
        return self.calibration.probabilities(given.reshape(len(inputs), -1))

    def answers(self, inputs: Tensor, target: Tensor) -> Answers:
        """Return these rows' uncalibrated answers, beside the actual ones."""
        columns = [self._task.answer_columns(*each) for each in self._outputs(inputs, target)]
        return self._task.answers(*map(np.concatenate, zip(*columns, strict=True)))

    def _outputs(self, inputs: Tensor, target: Tensor) -> Iterator[tuple[Values, Values]]:
        task, model, layout = self._task, self._evaluator.parts.model, self.form.layout
        as_read = inputs.permute(0, *(np.argsort(layout.transpose) + 1)).reshape(-1, *self.preprocessing.input_shape)
        pieces = math.ceil(len(inputs) / self.rows_at_once)
        for number, pair in enumerate(zip(as_read.tensor_split(pieces), target.tensor_split(pieces), strict=True)):
            self._on_progress(self._job, min(self._rows_done / self._rows_to_do, 1))
            # A model may change its input in place, or take a view of it.
            copies = tuple(each.clone(memory_format=torch.contiguous_format) for each in pair)
            batch, context = Batch(copies, torch.arange(len(copies[0]))), StepContext("score")
            self._evaluator.begin_batch(number)
            with user_errors("The model failed on changed rows"):
                if self._has_step:
                    _, output, actual, _ = task.step(model, batch, Metrics(), context)
                else:
                    output, actual = task.forward(model, batch, context)
            self._rows_done += batch.size
            by_row = output.cpu().reshape(batch.size, -1)  # a model that ends in squeeze() drops a lone row's axis
            yield task.read_output(by_row, torch.float64).numpy(), actual.cpu().double().numpy()

    def _pair(self, batch: Batch) -> tuple[Tensor, Tensor]:
        parts, layout = batch.tensors, self.form.layout
        is_pair = isinstance(parts, tuple | list) and len(parts) == 2 and all(isinstance(x, Tensor) for x in parts)
        if not is_pair or parts[0].shape[1:].numel() != math.prod(self.form.shape):
            raise InputError(
                "Reasons need batches of (inputs, target) whose samples all have one shape, and these are not. "
                "Export the model, and examine it with your own code."
            )
        arranged = parts[0].reshape(-1, *layout.stored_shape).permute(0, *(axis + 1 for axis in layout.transpose))
        return arranged, parts[1]


@contextmanager
def probing(built: BuiltRun, calibration: Calibration, on_progress: ProgressCallback) -> Iterator[Probe]:
    """Yield a probe of the weights that the model has now. It is in eval mode, so dropout and batch norm rest."""
    evaluator = built.trainer.evaluator
    with evaluator.in_eval_mode(), ExitStack() as hooks:
        hooks.enter_context(evaluator.around_split())
        try:
            yield Probe(built, calibration, on_progress)
        except Cancelled:
            hooks.close()  # or a user's module would keep these answers for its next validation
            raise
