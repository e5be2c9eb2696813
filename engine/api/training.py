"""The public functions that train one run, or replay it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from trainreel.engine.api import Location, Rows
from trainreel.engine.api.arguments import recipe_of, run_meant
from trainreel.engine.summaries import RunSummary, VerifySummary

if TYPE_CHECKING:
    from torch import nn

    from trainreel.engine.experiment.records import Run
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.tasks.user_functions import LossFunction, MetricsFunction, StepFunction
    from trainreel.engine.training.extension import Extension

Callback = Callable[[dict[str, Any]], object]


def train(
    source: Location | Rows,
    out: Location,
    settings: Mapping[str, Any] | None = None,
    *,
    name: str = "",
    edits: Iterable[tuple[int, str, Any]] = (),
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
    post_batch: Callback | None = None,
    post_epoch: Callback | None = None,
    post_best: Callback | None = None,
    trust_code: bool = False,
) -> RunSummary:
    """Train a new run, add it to the experiment file `out` under any `name`, and return its summary.

    `source` is a recipe, a data file or folder, `"example:NAME"`, or tensors, a Dataset or a DataLoader.
    `validation` and `test` go with the last three. `settings` maps dotted keys to values, as in
    `{"stop.max_epochs": 5}`, and each of `edits` is `(step, key, value)`, applied once that many steps are done.

    A `model` is trained in place, and is left with the scored weights. `loss`, `metrics` and `test_metrics` are called
    with `(output, target)`: the first gives the mean loss, and the others a dict of names and means. `post_batch`,
    `post_epoch` and `post_best` each get a dict. `trust_code` agrees to run the Python code that a recipe names.

    `training_step(model, batch)` and `validation_step` take over from the loss, and get the batch as the data gave it.
    `configure_optimizers(model)` gives a `torch.optim` optimizer, or that and a scheduler. `collate_fn` is as in a
    DataLoader, `split_metrics(outputs, targets)` gets a whole split, and `knobs` declares live settings of your own.

    Bad input raises `InputError`. An error in your code, or Ctrl+C, is raised once the run has been saved.
    A stop from the window or from `trainreel steer` is no error: the summary's `stop_reason` is then `stopped`.
    """
    from trainreel.engine.runs.calling import launcher_for, train_to_end

    location = str(source) if isinstance(source, str | PathLike) else None
    launcher = launcher_for(locals() | {"data": source if location is None else None})
    recipe = recipe_of(location, settings, edits)
    return _summary(*train_to_end(launcher, lambda launcher: launcher.start(recipe, Path(out), name=name)))


def resume(
    experiment: Location,
    settings: Mapping[str, Any] | None = None,
    *,
    run: int | None = None,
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
    post_batch: Callback | None = None,
    post_epoch: Callback | None = None,
    post_best: Callback | None = None,
    trust_code: bool = False,
) -> RunSummary:
    """Go on with a stored run, the newest by default, and return its summary.

    `settings` takes live settings, such as a higher `stop.max_epochs`. The file holds no Python objects, so give
    again those that `train` got, with its `(inputs, target)` as `data`. The model may be newly built, since its
    weights come from the file.
    """
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.monitoring.default_run import run_to_resume
    from trainreel.engine.monitoring.notebook import warn
    from trainreel.engine.runs.calling import launcher_for, train_to_end

    launcher = launcher_for(locals())
    run = run_to_resume(Reel(Path(experiment)), run, warn)
    return _summary(*train_to_end(launcher, lambda launcher: launcher.resume(Path(experiment), run, settings or {})))


def branch(
    experiment: Location,
    step: int,
    settings: Mapping[str, Any] | None = None,
    *,
    keep_edits: bool = False,
    name: str = "",
    run: int | None = None,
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
    post_batch: Callback | None = None,
    post_epoch: Callback | None = None,
    post_best: Callback | None = None,
    trust_code: bool = False,
) -> RunSummary:
    """Train a new run from a stored run's state after `step` steps, and return its summary.

    `settings` takes live settings, `optimizer.kind` and `training.batch_size`. With `keep_edits`, the parent's later
    edits apply too. `name` is the new run's. Give again the Python objects that the parent was trained with.
    """
    from trainreel.engine.runs.branch_request import BranchRequest
    from trainreel.engine.runs.calling import launcher_for, train_to_end

    launcher = launcher_for(locals())
    run = run_meant(experiment, run)
    request = BranchRequest(step, settings or {}, keep_edits, name=name)
    return _summary(*train_to_end(launcher, lambda launcher: launcher.branch(Path(experiment), run, request)))


def verify(
    experiment: Location,
    *,
    run: int | None = None,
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
    post_batch: Callback | None = None,
    post_epoch: Callback | None = None,
    post_best: Callback | None = None,
    trust_code: bool = False,
) -> VerifySummary:
    """Replay a stored run from step 0, and say under the key `verified` whether that gives its stored weights.

    Give again the Python objects that it was trained with. The callbacks are not called, and nothing is written.
    """
    from trainreel.engine.runs import verifying
    from trainreel.engine.runs.calling import launcher_for

    launcher = launcher_for(locals())
    run = run_meant(experiment, run)
    return cast(VerifySummary, asdict(verifying.verify(launcher.builder, Path(experiment), run, {})))


def _summary(run: Run, reel: Reel) -> RunSummary:
    from trainreel.engine.export.notebook import summary_of

    return summary_of(run, reel)
