"""Trainreel trains PyTorch models while you watch and steer. This is its public Python API.

    import trainreel

    summary = trainreel.train("example:digits", "digits.reel", {"stop.max_epochs": 5})

Importing it loads neither torch nor Qt. `trainreel.lightning` and `trainreel.huggingface` each have a `WatchCallback`
for that library's Trainer. Every module but these three and `trainreel.engine` is internal, and may change.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from trainreel.engine import (
    Extension,
    InputError,
    branch,
    calibrate,
    evaluate,
    export_fixes,
    export_weights,
    import_logs,
    predict,
    read_fixes,
    read_metrics,
    read_runs,
    read_summary,
    read_sweep,
    resume,
    sweep,
    train,
    verify,
)

if TYPE_CHECKING:
    from torch import nn
    from torch.optim import Optimizer

    from trainreel.engine.api import Location, Rows
    from trainreel.engine.tasks.user_functions import LossFunction, MetricsFunction, StepFunction
    from trainreel.engine.watched.run import WatchedRun

__all__ = [
    "Extension",
    "InputError",
    "branch",
    "calibrate",
    "evaluate",
    "export_fixes",
    "export_weights",
    "import_logs",
    "predict",
    "read_fixes",
    "read_metrics",
    "read_runs",
    "read_summary",
    "read_sweep",
    "resume",
    "show",
    "sweep",
    "train",
    "verify",
    "watch",
]


def watch(
    path: Location,
    model: nn.Module | Sequence[nn.Module] | Mapping[str, nn.Module] | None = None,
    optimizer: Optimizer | Sequence[Optimizer] | Mapping[str, Optimizer] | None = None,
    *,
    knobs: Mapping[str, float] | None = None,
    settings: Mapping[str, Any] | None = None,
    name: str = "",
    window: bool = False,
) -> WatchedRun:
    """Add your own training loop to the experiment `path` as a run, which the window can follow and steer.

        with trainreel.watch("run.reel", model, optimizer) as run:
            for batch in loader:
                ...
                optimizer.step()
                run.step(loss=loss)

    The result also has `validation`, `measure`, `knobs`, `stopping` and `close`. `knobs` declares live settings.
    `settings` maps dotted keys to values, as in `{"stop.monitor": "accuracy"}`. `window` opens the app on the file.

    A wrong argument raises `InputError`. A file that cannot be written gives one warning, and your training goes on.
    """
    from trainreel.engine.watched.starting import WatchOptions, start_watching

    options = WatchOptions(path=path, knobs=knobs, settings=settings, name=name, window=window)
    return start_watching(options, model, optimizer)


def show(
    path: Location,
    *,
    data: Rows | None = None,
    validation: Rows | None = None,
    test: Rows | None = None,
    model: nn.Module | None = None,
    loss: LossFunction | None = None,
    metrics: MetricsFunction | None = None,
    test_metrics: MetricsFunction | None = None,
    split_metrics: MetricsFunction | None = None,
    training_step: StepFunction | None = None,
    validation_step: StepFunction | None = None,
    configure_optimizers: Callable[[Any], Any] | None = None,
    collate_fn: Callable[[list[Any]], Any] | None = None,
    knobs: Mapping[str, float] | None = None,
    extensions: Sequence[Extension] = (),
    trust_code: bool = False,
) -> None:
    """Open the window on an experiment, and return when it closes. Call it on the main thread.

    Give again the objects that `train` got, as for `resume`. Each run takes those that it was trained with, and a new
    run starts from the model's present weights. The model, the loss and any optimizer are left as they were.

    Bad input raises `InputError`. Ctrl+C closes the window, and is raised once any run has been saved.
    """
    arguments = dict(locals())
    from trainreel.gui.app import show_experiment

    show_experiment(arguments)
