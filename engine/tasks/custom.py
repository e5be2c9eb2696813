"""A problem that only the user's own step understands."""

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from trainreel.engine.arrays import Values
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.records import ModelCall
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.tasks.answers import Answers
from trainreel.engine.tasks.base import Task
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.step import StepContext


class Custom(Task):
    """Leaves the loss and the metrics to the user's code, and passes the model's outputs on as they are."""

    def look_at_output(self, output: Any) -> None:
        self.output_kind = "raw"

    def leaves_inputs_to_step(self, recipe: Recipe, calls: Sequence[ModelCall]) -> bool:
        """Say so only if the run has neither a file nor a known target. Those reach the model as in any other task."""
        return recipe.data.path is None and (bool(calls) or not self.preprocessing.target)

    def fits(self, output: Tensor, target: Tensor) -> bool:
        return False

    def loss(self, output: Tensor, target: Tensor, *, each: bool = False) -> NoReturn:
        raise InputError("A custom task has no built-in loss. Give a training_step or a loss.")

    def measure(self, output: Tensor, target: Tensor, metrics: Metrics, context: StepContext) -> None:
        """Record nothing, since no output `fits`."""

    def read_output(self, output: Tensor, dtype: torch.dtype) -> Tensor:
        return output

    def answer_columns(self, predicted: Values, target: Values) -> tuple[Values, ...]:
        return ()

    def answers(self, *columns: Values) -> Answers:
        return Answers()

    def prediction_table(self, predicted: Values) -> NoReturn:
        raise InputError("Only your own code knows what this model's outputs mean. Export the model, and run it.")

    def describe_output(self) -> str:
        return "what the model gives"
