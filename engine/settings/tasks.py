"""The kinds of problem that `data.task` can name, and what each can do. To add one, give it a line in `TASKS`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, StrictStr, WithJsonSchema


@dataclass(frozen=True, kw_only=True)
class TaskTraits:
    """What is known of a task without loading torch. The window, the form and the exports ask this."""

    implementation: str
    """Its subclass of `Task`, as `module:Class`. The module is imported when a run needs it."""
    target: Literal["classes", "numbers", "labels", "class maps", "tokens", "as stored"]
    """How the data's preparation encodes the target. Only numbers are scaled.

    Labels are floats, 0 or 1. A class map has a class number for each position of a sample, as int64.
    """
    for_user_tensors: str | None = None
    """The subclass for a user's own module and tensors, if those need another."""
    metrics: tuple[str, ...] = ()
    """What a training step records besides the loss."""
    held_out_metrics: tuple[str, ...] = ()
    """What a validation records besides those, and a baseline is scored by too."""
    judges_rows: bool = True
    """Whether each row has a loss of its own, so that there are results."""
    answers_rows: bool = True
    """Whether each row gets an answer that the task can read, so that there are baselines and predictions."""
    needs_windows: bool = False
    """Whether its samples can only be windows of a series."""
    generates_text: bool = False
    carries_state: bool = False
    """Whether a batch goes on where the last one ended. Batches then keep their order and their size."""
    speed_unit: str = "samples"
    default_optimizer: str = "adadelta"
    only_network: str | None = None
    """The one network that fits, if the task takes no other."""
    default_network: str | None = None
    """What `model.kind = auto` means, if not the usual network for a sample's shape."""


TASKS = {
    "classification": TaskTraits(
        implementation="trainreel.engine.tasks.classification:Classification",
        for_user_tensors="trainreel.engine.tasks.user_tensors:UserTensorClassification",
        target="classes",
        metrics=("accuracy",),
    ),
    "regression": TaskTraits(
        implementation="trainreel.engine.tasks.regression:Regression",
        for_user_tensors="trainreel.engine.tasks.user_tensors:UserTensorRegression",
        target="numbers",
        metrics=("rmse",),
    ),
    "multilabel": TaskTraits(
        implementation="trainreel.engine.tasks.multilabel:Multilabel",
        target="labels",
        metrics=("accuracy",),
        held_out_metrics=("micro_f1",),
    ),
    "segmentation": TaskTraits(
        implementation="trainreel.engine.tasks.segmentation:Segmentation", target="class maps", metrics=("accuracy",)
    ),
    "language": TaskTraits(
        implementation="trainreel.engine.tasks.language:Language",
        target="tokens",
        metrics=("accuracy", "perplexity"),
        judges_rows=False,
        answers_rows=False,
        generates_text=True,
        carries_state=True,
        speed_unit="tokens",
        default_optimizer="adam",
        only_network="lstm",
    ),
    "forecast": TaskTraits(
        implementation="trainreel.engine.tasks.forecast:Forecast",
        target="numbers",
        metrics=("rmse",),
        needs_windows=True,
        default_optimizer="adam",
        default_network="forecaster",
    ),
    "custom": TaskTraits(implementation="trainreel.engine.tasks.custom:Custom", target="as stored", answers_rows=False),
}


def _known_or_auto(name: str) -> str:
    if name != "auto" and name not in TASKS:
        raise ValueError  # the setting's own message lists the choices
    return name


TaskChoice = Annotated[StrictStr, AfterValidator(_known_or_auto), WithJsonSchema({"enum": ["auto", *TASKS]})]
