"""A model with its run's preprocessing before it and the reading of its output after it, as a file holds it."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from trainreel.engine.arrays import Values
from trainreel.engine.data.times.steps import step_in_words
from trainreel.engine.experiment.calibration import Calibration
from trainreel.engine.export.answering import changes_for, predict_rows, prepared
from trainreel.engine.export.calibrated import calibrated_outputs, further_difference, output_comments
from trainreel.engine.export.exportable import (
    BATCH,
    Case,
    Exportable,
    Port,
    as_arrays,
    as_returned,
    float_type,
    free_name,
    largest_difference,
    named_outputs,
)
from trainreel.engine.export.noise import repeatably
from trainreel.engine.export.precision import NumberTypes, errors_by_row, types_to_try, working_type
from trainreel.engine.models.code import user_errors
from trainreel.engine.tasks.base import Task
from trainreel.engine.tasks.mean_changes import mean_changes


class Handling(NamedTuple):
    """What a run does before and after its model, besides its task's preprocessing."""

    missing_codes: Sequence[Sequence[float]]
    """See `codes_by_column`."""
    calibration: Calibration


class StandaloneModel(nn.Module):
    """Maps raw values to answers. It takes `input`, unless all columns are categories, and each category's number."""

    def __init__(self, model: nn.Module, task: Task, types: NumberTypes, handling: Handling) -> None:
        super().__init__()
        self.model = model
        self._task = task
        self._handling = handling
        self._input_type = types.input
        self._model_type = float_type(model)
        is_wide = working_type(task.preprocessing) == "float64" or self._model_type == torch.float64
        self._dtype = torch.float64 if is_wide else torch.float32
        self._output_type = torch.float64 if types.output == "float64" else torch.float32

    def forward(self, *given: Tensor) -> Any:
        inputs = given[0].long() if self._task.preprocessing.takes_integers else self._scaled(given)
        return as_returned(_outputs(self.model, self._task, inputs, self._output_type, self._handling.calibration))

    def inputs_for(self, stored: Values) -> tuple[Tensor, ...]:
        """Return the inputs of `forward` for rows as the app reads them, which have their categories one-hot."""
        preprocessing = self._task.preprocessing
        if not preprocessing.categories:
            return (torch.from_numpy(stored.astype(self._input_type).reshape(-1, *self._task.raw_input[0])),)
        ends = np.cumsum([preprocessing.raw_shape[-1], *map(len, preprocessing.categories.values())])
        numbers, *one_hot = np.split(stored, ends[:-1], axis=-1)
        codes = [np.where(column.any(axis=-1), column.argmax(axis=-1), -1) for column in one_hot]
        return tuple(map(torch.from_numpy, [numbers.astype(self._input_type), *codes] if numbers.size else codes))

    def _scaled(self, given: Sequence[Tensor]) -> Tensor:
        preprocessing = self._task.preprocessing
        sizes = [len(known) for known in preprocessing.categories.values()]
        numeric = len(given) - len(sizes)
        one_hot = [codes[..., None] == torch.arange(size) for codes, size in zip(given[numeric:], sizes, strict=True)]
        parts = [part.to(self._dtype) for part in (*map(self._without_codes, given[:numeric]), *one_hot)]
        values = torch.cat(parts, dim=-1) if sizes else parts[0]
        axes = [axis + 1 for axis in preprocessing.transpose]
        values = values.reshape(-1, *preprocessing.stored_shape).permute(0, *axes)
        if preprocessing.windows is not None:
            values = filled_tensor(values)
        scaling = preprocessing.input_scaling
        if scaling.fill is not None:
            values = torch.where(values.isnan(), self._by_channel(scaling.fill), values)
        values = (values - self._by_channel(scaling.offset)) / self._by_channel(scaling.scale)
        return values.to(self._model_type).contiguous()

    def _without_codes(self, numbers: Tensor) -> Tensor:
        for codes in zip_longest(*self._handling.missing_codes, fillvalue=np.nan):
            numbers = torch.where(numbers == numbers.new_tensor(codes), torch.nan, numbers)
        return numbers

    def _by_channel(self, values: tuple[float, ...]) -> Tensor:
        return torch.tensor(values, dtype=self._dtype).view(-1, *[1] * (len(self._task.preprocessing.stored_shape) - 1))


def filled_tensor(windows: Tensor) -> Tensor:
    """Fill missing values as `windows.filled` does, by operations that ONNX has. Each pass reaches twice as far."""
    shifts = [1 << power for power in range((windows.shape[-1] - 1).bit_length())]
    for shift in shifts:
        earlier = torch.cat([windows[..., :shift], windows[..., :-shift]], -1)
        windows = torch.where(windows.isnan(), earlier, windows)
    for shift in shifts:
        later = torch.cat([windows[..., shift:], windows[..., -shift:]], -1)
        windows = torch.where(windows.isnan(), later, windows)
    return windows


def _shaped(task: Task, answers: Any) -> Any:
    """Return a batch's answers, as a tensor or an array, in the shape that a file gives them."""
    shape = None if task.output_kind == "raw" else task.exported_shape
    return answers if shape is None else answers.reshape(-1, *shape)


def _outputs(model: nn.Module, task: Task, inputs: Tensor, dtype: torch.dtype, calibration: Calibration) -> Any:
    changes = mean_changes(inputs, task.preprocessing) if calibration.floors else None
    answers = _shaped(task, task.predict(model, inputs, dtype))
    return calibrated_outputs(answers, calibration, changes) if calibration.changes_answers else answers


def standalone_ways(model: nn.Module, task: Task, rows: Values, handling: Handling) -> Iterator[Exportable]:
    """Yield the ways to export an examined model with its preprocessing, in the narrowest number types first."""
    is_wide, calibration = float_type(model) == torch.float64, handling.calibration
    with repeatably(), user_errors("The model failed"):
        outputs = list(
            named_outputs(_outputs(model, task, prepared(model, task, rows[:2]), torch.float64, calibration))
        )
    differences = [_comparison(model, task, some, calibration) for some in (rows, rows[:1])]
    for types in types_to_try(task, is_wide=is_wide):
        standalone = StandaloneModel(model, task, types, handling).eval()
        given = task.describe_input()
        is_raw = task.output_kind == "raw"
        gives = "what the model gives" if is_raw else f"{task.describe_output()}, as {types.output}"
        gives += ", calibrated" if calibration.request.probabilities else ""
        yield Exportable(
            module=standalone,
            example=standalone.inputs_for(rows[:2]),  # with one row, the batch size would be frozen
            inputs=_ports(task, types),
            outputs=outputs,
            cases=[*map(Case, map(standalone.inputs_for, (rows, rows[:1])), differences)],
            comments=[
                *([f"input: {given}"] if given else []),
                f"output: {gives}",
                *output_comments(calibration, task.labels),
            ],
            facts={"input_type": types.input, "output_type": types.output},
            metadata=_metadata(task),
            notes=[] if is_wide else [types.note()],
        )


def _comparison(model: nn.Module, task: Task, rows: Values, calibration: Calibration) -> partial[float]:
    """Return what measures a file's outputs for these rows against the model's."""
    inputs = prepared(model, task, rows)
    with repeatably(), user_errors("The model failed"):
        if task.output_kind == "raw":
            return partial(largest_difference, expected=as_arrays(task.own_output(model, inputs)))
        answers = _shaped(task, predict_rows(model, task, rows))
    with repeatably(), user_errors("The model failed"):
        readings = task.readings(model, inputs, answers)
    return partial(
        _difference, task, calibration, answers, readings, changes=changes_for(model, task, rows, calibration)
    )


def _difference(
    task: Task,
    calibration: Calibration,
    answers: Values,
    readings: Sequence[Values],
    got: Sequence[Values],
    *,
    changes: Values | None,
) -> float:
    """Compare a file's output with the app's answers, and with the nearest of the independent `readings`."""
    expected = [calibration.probabilities(each) for each in (answers, *readings)]
    from_app, *from_model = (float(errors_by_row(task, got[0], each).max()) for each in expected)
    further = further_difference(task, calibration, expected[0], changes, got[1:])
    return max(from_app, min(from_model, default=np.inf), further)


def _ports(task: Task, types: NumberTypes) -> list[Port]:
    has_numbers = all(task.preprocessing.raw_shape)
    ports = [Port("input", types.input, (1, *task.raw_input[0]), {0: BATCH})] if has_numbers else []
    for column, known in task.preprocessing.categories.items():
        name = free_name(column, ["input", "output", *(port.name for port in ports)])
        ports.append(
            Port(name, "int64", (1, *task.preprocessing.raw_shape[:-1]), {0: BATCH}, categories=known, column=column)
        )
    return ports


def _metadata(task: Task) -> dict[str, str]:
    preprocessing = task.preprocessing
    facts: dict[str, Any] = {
        "classes": task.labels,
        "targets": preprocessing.target if preprocessing.horizon else task.target_names,
        "columns": [name for name in preprocessing.inputs if name not in preprocessing.categories],
        "categories": {port.name: port.categories for port in _ports(task, NumberTypes("", "")) if port.categories},
    }
    if windows := preprocessing.windows:
        facts |= {"history": windows.history, "horizon": windows.horizon, "step": step_in_words(windows.timing)}
    if recording := preprocessing.recording:
        facts |= {"columns": recording.channels}
    metadata = {name: json.dumps(value, ensure_ascii=False) for name, value in facts.items() if value}
    metadata |= {"recordings": preprocessing.recording.in_words()} if preprocessing.recording else {}
    return metadata | ({"images": preprocessing.image.in_words()} if preprocessing.image else {})
