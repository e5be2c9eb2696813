"""The base of every task. A task is the only place that knows what kind of problem a run solves."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor, nn

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import DataDescription, SplitName
from trainreel.engine.data.loaders.base import Batch, BatchLoader
from trainreel.engine.data.prepare.prepared import PreparedData, Split
from trainreel.engine.errors import InputError, shape_text
from trainreel.engine.experiment.records import ModelCall
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.tasks.agreement import in_units, probability_readings, shaped_like
from trainreel.engine.tasks.answers import Answers
from trainreel.engine.tasks.boosting import OnRound
from trainreel.engine.tasks.input_words import input_in_words
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.outputs import (
    OutputFinder,
    OutputKind,
    is_bounded,
    looking_at,
)
from trainreel.engine.tasks.probabilities import is_torchs_binary_loss
from trainreel.engine.tasks.step import Model, StepContext, StepResult
from trainreel.engine.tasks.tally import Tally, Totals
from trainreel.engine.tasks.user_functions import UserFunctions, record_user_metrics, user_sample_losses
from trainreel.engine.tasks.user_steps import UserSteps
from trainreel.engine.tasks.usual_baselines import BaselineModel, usual_baselines

_CPU = torch.device("cpu")


class Task(ABC):
    """One kind of problem: its step, its loss, its metrics, and how the model's outputs become answers.

    To add one, subclass this or a task that is like it, and list it in `settings/tasks.py`.
    """

    sample_axes = 1
    """The leading axes of a layer's output that count samples."""
    is_least_squares = False
    """Whether the loss is the mean square of `residuals`."""
    gives_probabilities = False
    """Whether the answers are probabilities, so that it matters if the model has applied a sigmoid or softmax."""

    def __init__(self, data: DataDescription, recipe: Recipe, functions: UserFunctions, device: torch.device) -> None:
        self.data = data
        self.preprocessing = data.preprocessing
        self.traits = data.preprocessing.traits
        self.labels = self.preprocessing.classes or self.preprocessing.vocabulary or ()
        """The names of the classes or tokens, if the model chooses among any."""
        self.target_names = self.preprocessing.target_columns
        """The names of the target's columns."""
        self.functions = functions
        self.device = device
        self._is_bfloat16 = recipe.training.precision == "bfloat16"
        self._user_metrics: set[str] = set()
        self._steps = UserSteps(functions, self._user_metrics)
        self.code_rules = recipe.code_rules
        self._declared_kind = recipe.model.output
        self.output_kind: OutputKind = "logits"
        """What the model gives in eval mode, once it has been examined. It is raw if the task cannot read that."""
        self._training_kind: OutputKind = "logits"
        self._is_scoring_training = False
        self._finder = OutputFinder(self._declared_kind, wants_probabilities=self.gives_probabilities)
        self._has_members = recipe.model.kind == "ensemble"
        self.notes: list[str] = []
        """What a new run's log should say about how the model is read."""
        if recipe.training.class_weights == "balanced" and (self.traits.target != "classes" or functions.has_loss):
            raise InputError("training.class_weights is for classification with the built-in loss. Set it to none.")
        if recipe.training.label_smoothing and self.traits.target != "classes":
            raise InputError("training.label_smoothing is for classification. Set it to 0.")
        if recipe.training.label_smoothing and functions.has_loss:
            self.notes.append("The labels are not smoothed, since your own loss takes them as they are.")

    def follow(self, data: DataDescription) -> None:
        """Take a new description of the data, after fixes have changed its counts of rows and classes."""
        self.data = data

    # What the model gives.

    def examine(self, model: nn.Module, batch: Batch) -> None:
        """Look at a model before its first step, changing nothing. This may raise `InputError`, or add to `notes`."""
        if not self.gives_probabilities:
            self.output_kind = "raw" if self._declared_kind == "raw" else "logits"
            return
        with looking_at(model):
            self.look_at_output(self._finder.try_model(model, lambda: self._output_in_step(model, batch.clone())))
        self._training_kind = self.output_kind
        if self.output_kind in ("logits", "raw"):
            return
        if self._declared_kind == "auto":
            self.notes.append(
                f"The model gives {self.output_kind.replace('_', '-')}, so no sigmoid or softmax is added to it. "
                "If that is wrong, set model.output."
            )
        if not self.functions.training_step:
            with looking_at(model, training=True):
                output = self.forward(model, batch.clone(), StepContext())[0]
            self._training_kind = self._finder.kind_in_training(output, self.output_kind)

    def examine_stored(self, model: nn.Module, inputs: Tensor) -> None:
        """Find `output_kind` from prepared inputs alone, for a stored run's model. Call it before `predict`."""
        with looking_at(model):
            output = self._finder.try_model(model, lambda: self.own_output(model, inputs.clone()))
            self.look_at_output(output)
        if not self._can_read(output, len(inputs)):
            self.output_kind = "raw"

    def recall_metrics(self, recorded: Collection[str]) -> None:  # noqa: B027 - most tasks need nothing of it
        """Note which metrics a stored run recorded, which shows how its output was read. Call it before examining."""

    def look_at_output(self, output: Any) -> None:
        """Set `output_kind` from an output in eval mode, which still has its autograd graph."""
        self.output_kind = self._finder.kind_in_eval(output)

    @property
    def scored_kind(self) -> OutputKind:
        """The kind of output that `loss` and `measure` are given. Under code rules 1 it is always logits."""
        if self.code_rules == 1:
            return "logits"
        return self._training_kind if self._is_scoring_training else self.output_kind

    def _output_in_step(self, model: nn.Module, batch: Batch) -> Any:
        if users_step := self.functions.training_step:  # a validation_step may switch autograd off
            return self._steps.take(users_step, model, batch, Metrics(), "validate")[1]
        return self.forward(model, batch, StepContext("validate"))[0]

    def _can_read(self, output: Any, rows: int) -> bool:
        if not isinstance(output, Tensor) or output.numel() % rows:
            return False
        try:
            self.read_output(_by_sample(output.detach(), rows), torch.float64)
        except InputError:
            return False
        return True

    # The step.

    def training_step(self, model: Model, batch: Batch, metrics: Metrics, context: StepContext) -> StepResult:
        """Take `step` in the run's precision. Only this is ever in bfloat16: scores are in float32, as exports are."""
        if not self._is_bfloat16:
            return self.step(model, batch, metrics, context)
        with torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False):
            return self.step(model, batch, metrics, context)

    def step(self, model: Model, batch: Batch, metrics: Metrics, context: StepContext) -> StepResult:
        """Run the model on a batch, and record its loss and metrics."""
        if users_step := self.functions.step_for(is_training=context.purpose == "train"):
            return StepResult(*self._steps.take(users_step, model, batch, metrics, context.purpose))
        if self._has_members and context.purpose == "train":
            return self._step_of_members(model, batch, metrics, context)
        output, target = self.forward(model, batch, context)
        return StepResult(self.score(output, target, metrics, context), output, target)

    def _step_of_members(self, model: Model, batch: Batch, metrics: Metrics, context: StepContext) -> StepResult:
        """Record the scores of an ensemble's answer, and return the mean of its members' own losses to be minimised.

        Under the loss of their joint answer, the members would become one wide network, and overfit together.
        """
        answer, members = model(batch.tensors[0], True)
        output, target = self.forward(lambda _: answer, batch, context)
        self.score(output, target, metrics, context)
        outputs, targets = members.flatten(0, 1), target.expand(len(members), *target.shape).flatten(0, 1)
        if self.functions.loss:
            return StepResult(self.users_loss(outputs, targets), output, target)
        return StepResult(self.regularised(self.loss(outputs, targets), outputs, targets), output, target)

    def forward(self, model: Model, batch: Batch, context: StepContext) -> tuple[Any, Tensor]:
        """Return the model's output and the target. Nothing else in a step looks into the batch."""
        inputs, target = batch.tensors
        return model(inputs), target

    def score(self, output: Any, target: Tensor, metrics: Metrics, context: StepContext) -> Tensor:
        """Return the loss, and record it with the task's metrics and the user's."""
        count, functions = len(target), self.functions
        self._is_scoring_training = context.purpose == "train"
        fits = isinstance(output, Tensor) and self.fits(output, target)
        if not fits and functions.loss is None:
            got = (
                f"the shape {shape_text(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
            )
            raise InputError(
                f"For {count} rows the model gives {got}, but this {self.preprocessing.task} needs "
                f"{count}×{self.preprocessing.outputs}. Change its last layer, or give your own loss."
            )
        loss = self.users_loss(output, target) if functions.loss else self.loss(output, target)
        metrics.record("loss", loss, count)
        with torch.no_grad():
            if fits and not (functions.loss and self.output_kind == "raw"):
                self.measure(output, target, metrics, context)
            self.measure_loss(loss, count, metrics)
            for function in (functions.metrics, None if context.purpose == "train" else functions.test_metrics):
                if function is not None:
                    record_user_metrics(function, output, target, metrics, self._user_metrics)
        return self.regularised(loss, output, target) if self._is_scoring_training and not functions.loss else loss

    def regularised(self, loss: Tensor, output: Tensor, target: Tensor) -> Tensor:
        """Return what a training step minimises, given the built-in loss, which is what is recorded."""
        return loss

    def users_loss(self, output: Any, target: Tensor) -> Tensor:
        """Call the user's loss. One of torch's binary losses gets its target in the type and shape that it needs."""
        loss = self.functions.loss
        assert loss is not None
        if is_torchs_binary_loss(loss) and isinstance(output, Tensor) and output.numel() == target.numel():
            target = target.reshape(output.shape).to(torch.promote_types(output.dtype, torch.float32))
        return loss(output, target)

    @abstractmethod
    def fits(self, output: Tensor, target: Tensor) -> bool:
        """Say whether the task's loss and metrics apply to this output. Broadcasting must never decide that."""

    @abstractmethod
    def loss(self, output: Tensor, target: Tensor, *, each: bool = False) -> Tensor:
        """Return the batch's mean loss or, with `each`, every sample's."""

    @abstractmethod
    def measure(self, output: Tensor, target: Tensor, metrics: Metrics, context: StepContext) -> None:
        """Record the task's metrics. Leave them as tensors, or the step cannot be compiled."""

    def measure_loss(self, loss: Tensor, count: int, metrics: Metrics) -> None:  # noqa: B027 - most tasks have none
        """Record the metrics that follow from the loss alone."""

    def sample_losses(self, result: StepResult) -> tuple[Tensor, Tensor]:
        """Return each sample's loss, and its weight in the mean."""
        _, output, target, each_loss = result
        if each_loss is not None:
            losses = each_loss()
        elif self.functions.loss:
            losses = user_sample_losses(self.users_loss, output, target)
        else:
            losses = self.loss(output, target, each=True)
        return losses, torch.ones(len(losses))

    def residuals(self, output: Tensor, target: Tensor) -> Tensor:
        """Return the errors as a vector, if the task `is_least_squares`."""
        raise NotImplementedError

    # What `training.batch_size` means.

    @property
    def largest_batch_size(self) -> int:
        return self.data.rows["train"]

    def batch_shape(self, batch_size: int) -> tuple[int, int]:
        """Return how many of the loader's rows make a batch of this size, and how many samples each row holds."""
        return batch_size, 1

    # From outputs to answers, for the views, predictions and exports.

    def own_output(self, model: Model, inputs: Tensor) -> Any:
        """Return what the model itself gives for prepared inputs that have no target, with the samples first."""
        return model(inputs)

    def predict(self, model: Model, inputs: Tensor, dtype: torch.dtype) -> Any:
        """Return the answers for prepared inputs or, if `output_kind` is raw, the model's output.

        Exports trace this.
        """
        output = self.own_output(model, inputs)
        return output if self.output_kind == "raw" else self.read_output(_by_sample(output, inputs.shape[0]), dtype)

    @abstractmethod
    def read_output(self, output: Tensor, dtype: torch.dtype) -> Tensor:
        """Return the model's output as each sample's answers, such as probabilities, or raise `InputError`."""

    @torch.no_grad()
    def readings(self, model: nn.Module, inputs: Tensor, answers: Values) -> list[Values]:
        """Return each way to read the model's own output, in the shape of `answers`, without using `read_output`.

        An export has to agree with one of them. Override this if the answers are neither probabilities nor numbers.
        """
        own = self.own_output(model, inputs.clone())
        own = (own if own.shape[:1] == inputs.shape[:1] else own.reshape(len(inputs), -1)).numpy()
        if self.gives_probabilities:
            bounded = is_bounded(model, lambda: self.own_output(model, inputs[:8].clone()))
            found = [*probability_readings(own, is_bounded=bounded, may_be_logits=self._declared_kind == "logits")]
        else:
            found = [in_units(own, self.preprocessing.target_scaling)]
        return [shaped for reading in found if (shaped := shaped_like(reading, answers)) is not None]

    @abstractmethod
    def answer_columns(self, predicted: Values, target: Values) -> tuple[Values, ...]:
        """Reduce a batch's `read_output` and its target to the arrays that `answers` takes, one row for each sample."""

    @abstractmethod
    def answers(self, *columns: Values) -> Answers:
        """Return what the views show, from the `answer_columns` of a whole split."""

    @abstractmethod
    def prediction_table(self, predicted: Values) -> list[tuple[str, Values]]:
        """Return the heading and the numbers or texts of each column of a predictions file, from `read_output`."""

    def doubts(self, predicted: Values) -> Values | None:
        """Return how unsure each row of `read_output` is, from 0 for certain, or None if it does not say."""
        return None

    def leaves_inputs_to_step(self, recipe: Recipe, calls: Sequence[ModelCall]) -> bool:
        """Say whether only the user's step knows the model's inputs, so that an export must copy its recorded calls."""
        return len({tuple(each.shape[1:] for each in call.tensors) for call in calls}) > 1

    @property
    def guessed_target(self) -> str:
        """The part of the last batch that a user's metrics were given as its target, if that was a guess."""
        return self._steps.target_name

    @property
    def raw_input(self) -> tuple[tuple[int, ...], str]:
        """The shape of one sample that an export takes, and its usual type.

        An export widens that if it loses digits.
        """
        return self.preprocessing.raw_shape, "float32"

    def describe_input(self) -> str:
        """Say what an export's numeric input holds, for a comment in the Python that uses the file."""
        return input_in_words(self.preprocessing)

    @property
    def exported_shape(self) -> tuple[int, ...] | None:
        """The shape in which an export gives one sample's answers, if it is not that of `read_output`."""
        return None

    @abstractmethod
    def describe_output(self) -> str:
        """Say what an export's output holds. Show names by `repr`, since this goes into a Python comment."""

    def error_scale(self, expected: Values) -> Values | float:
        """Return what an export's difference from these answers is divided by."""
        return 1.0

    # What the model has to beat.

    def baselines(self, train: Split, on_progress: ProgressCallback) -> dict[str, BaselineModel]:
        """Return simple models that are fitted to the training rows, by name, the simplest first.

        Any thread may call this. A name's details, such as how many rows were used, follow a comma.
        """
        return usual_baselines(self, train, self.data.rows["train"], on_progress)

    def tally(
        self, data: PreparedData, split: SplitName, on_progress: ProgressCallback, *, keeps_answers: bool
    ) -> Tally | None:
        """Return a tally, if the task's baselines are quick enough to be scored in the same pass as the model.

        It then takes the place of `unbeaten_baseline` and, if it `keeps_answers`, of `answer_columns`.
        """
        return None

    def constant_baseline(self, mean_target: Values) -> tuple[str, Values] | None:
        """Return the name and the output of the best model that ignores its inputs."""
        return None

    def target_totals(self, result: StepResult) -> Sequence[Tensor]:
        """Return the sums over a batch that `unbeaten_baseline` needs, each as one row."""
        return ()

    def unbeaten_baseline(self, split: SplitName, scores: Mapping[str, Any], totals: Totals) -> str:
        """Return a clause that compares a split's scores with the constant baseline's, or "" if they beat it."""
        return ""

    def advice(self) -> str:
        """Return a sentence on what would help a disappointing run most, if the task knows of anything."""
        return ""

    def linear_baseline(self, inputs: Values, target: Values) -> BaselineModel | None:
        """Fit a linear model to flattened training rows, if one can be."""
        return None

    def boosting_baseline(self, inputs: Values, target: Values, on_round: OnRound) -> BaselineModel | None:
        """Fit gradient boosting to a table's training rows, if it can be."""
        return None

    def generate(self, model: nn.Module, loader: BatchLoader, seed: int) -> str:
        """Return text that the model writes, if the task `generates_text`."""
        return ""

    def sample_texts(self, result: StepResult) -> list[str] | None:
        """Return a batch's samples as text, if they are not rows that can be looked up in the data."""
        return None

    def _refuse_raw_output(self, read_as: str) -> None:
        """Refuse to read an output as "classes" or "labels" if only the user's own loss knows what it means."""
        if self.output_kind == "raw" and self.functions.has_loss:
            raise InputError(
                f"The model's output is raw, so it is not read as {read_as}. If that is wrong, set model.output."
            )

    def _one_row_each(self, output: Tensor, fits: Callable[[int], bool]) -> Tensor:
        """Return the output as (samples, values), or refuse it unless its width `fits`."""
        output = output.reshape(output.shape[0], -1)
        if not fits(output.shape[1]):
            raise InputError(
                f"The model gives {shape_text(output.shape[1:])} values for a row, which cannot be read as "
                f"{self.preprocessing.outputs:,} answers. Export its weights as .safetensors instead."
            )
        return output


def _by_sample(output: Tensor, rows: int) -> Tensor:
    """Return the output with a first axis of samples, which a model that ends in squeeze() drops for a lone one."""
    if output.ndim and output.shape[0] == rows:
        return output.reshape(rows, *output.shape[1:])  # traced on two rows, this restores that axis for one
    return output[None] if rows == 1 else output.reshape(rows, -1)


def make_task(
    data: DataDescription, recipe: Recipe, functions: UserFunctions | None = None, device: torch.device = _CPU
) -> Task:
    """Return the task that `settings/tasks.py` lists for this data."""
    traits = data.preprocessing.traits
    name = (traits.for_user_tensors if data.preprocessing.verbatim else None) or traits.implementation
    task: Task = resolve_name(name)(data, recipe, functions or UserFunctions(), device)
    return task
