"""The tasks for a user's own module on their own tensors, which the data's preparation leaves as they are."""

import torch
from torch import Tensor, nn

from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.tasks.classification import Classification
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.outputs import OutputKind, ends_in_binary_loss, kind_of_output, looking_at
from trainreel.engine.tasks.probabilities import as_probabilities
from trainreel.engine.tasks.regression import Regression
from trainreel.engine.tasks.step import StepContext


class UserTensorClassification(Classification):
    """Classification by the user's class numbers."""

    def takes_width(self, logits: int) -> bool:
        """Take more logits than classes, since the numbers in the data may stop short of the model's last output."""
        return logits >= self.preprocessing.outputs


class UserTensorRegression(Regression):
    """Regression on the user's tensors. It also reports accuracy where the model or the loss shows a yes or no."""

    _yes_kind: OutputKind | None = None
    """What the single output is, if it stands for a yes."""

    def examine(self, model: nn.Module, batch: Batch) -> None:
        super().examine(model, batch)
        if self.code_rules == 1 or len(self.target_names) > 1 or self.functions.training_step:
            return
        with looking_at(model):
            output, target = self.forward(model, batch.clone(), StepContext("validate"))
            if self.output_kind == "raw" or not (isinstance(output, Tensor) and self.fits(output, target)):
                return
            has_binary_loss = self.functions.loss is not None and ends_in_binary_loss(self.users_loss(output, target))
        is_binary = bool(((target == 0) | (target == 1)).all())
        kind = kind_of_output(output) if self._declared_kind == "auto" else self._declared_kind
        is_probability = kind == "probabilities" or type(self.functions.loss) is nn.BCELoss
        if is_probability and (has_binary_loss or is_binary):
            self._yes_kind = "probabilities"
        elif has_binary_loss:
            self._yes_kind = "logits"
        if self._yes_kind:
            self.notes.append("The target is read as a yes or no, so accuracy and RMSE are those of its probability.")

    def measure(self, output: Tensor, target: Tensor, metrics: Metrics, context: StepContext) -> None:
        if self._yes_kind is not None:
            output = as_probabilities(output, self._yes_kind, None)
            hits = torch.eq(output.reshape(-1) > 0.5, target.reshape(-1) > 0.5)
            metrics.record("accuracy", hits.sum(), len(target), summed=True)
        super().measure(output, target, metrics, context)
