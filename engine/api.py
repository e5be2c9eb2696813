"""The functions of the public API. They load torch when called, so that importing the engine is quick."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from torch import nn

    from trainreel.engine.arrays import Values
    from trainreel.engine.tasks.base import LossFunction, MetricsFunction
    from trainreel.engine.training.extension import Extension

Location = str | PathLike[str]
Rows = Any
"""`(inputs, target)` as tensors or arrays with the rows on axis 0, or a torch Dataset of such pairs."""
Callback = Callable[[dict[str, Any]], object]


def train(
    source: Location | Rows,
    out: Location,
    settings: Mapping[str, Any] | None = None,
    *,
    edits: Iterable[tuple[int, str, Any]] = (),
    validation: Rows | None = None,
    test: Rows | None = None,
    model: nn.Module | None = None,
    loss: LossFunction | None = None,
    metrics: MetricsFunction | None = None,
    test_metrics: MetricsFunction | None = None,
    extensions: Sequence[Extension] = (),
    post_batch: Callback | None = None,
    post_epoch: Callback | None = None,
    post_best: Callback | None = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Trains a new run into the experiment `out`, and returns its summary.

    `source` is a recipe, a data file or folder, `"example:NAME"`, or `(inputs, target)`. `settings` maps
    dotted keys to values, and `edits` holds `(step, key, value)`. A `model` is trained in place, and is
    left with the scored weights. docs/python.md describes the rest.
    """
    from trainreel.engine.models import trust
    from trainreel.engine.runs.calling import call_with
    from trainreel.engine.settings.recipe import Edit
    from trainreel.engine.settings.recipe_files import names_code, recipe_for

    is_location = isinstance(source, str | PathLike)
    recipe = recipe_for(str(source) if is_location else None, settings or {})
    recipe = recipe.scripted(Edit.read(*edit) for edit in edits)
    if names_code(str(source) if is_location else "", settings or {}):
        trust.choose(recipe)
    data = None if is_location else source
    call = call_with(
        trust_code,
        data,
        validation,
        test,
        model,
        loss,
        metrics,
        test_metrics,
        extensions,
        post_batch,
        post_epoch,
        post_best,
    )
    return call.finish(call.launcher.start(recipe, Path(out)))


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
    extensions: Sequence[Extension] = (),
    post_batch: Callback | None = None,
    post_epoch: Callback | None = None,
    post_best: Callback | None = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Goes on with a run, the newest by default, and returns its summary.

    `settings` takes live settings only. Objects that `train` was given must be given again; the model
    may be newly built, since its weights come from the file.
    """
    from trainreel.engine.runs.calling import call_with

    call = call_with(
        trust_code,
        data,
        validation,
        test,
        model,
        loss,
        metrics,
        test_metrics,
        extensions,
        post_batch,
        post_epoch,
        post_best,
    )
    return call.finish(call.launcher.resume(Path(experiment), run, settings or {}))


def branch(
    experiment: Location,
    step: int,
    settings: Mapping[str, Any] | None = None,
    *,
    keep_edits: bool = False,
    run: int | None = None,
    trust_code: bool = False,
    **objects: Any,
) -> dict[str, Any]:
    """Trains a new run from the state after `step` steps, and returns its summary.

    `settings` takes live settings, `optimizer.kind` and `training.batch_size`. `objects` are those of `resume`.
    """
    from trainreel.engine.runs.branch_request import BranchRequest
    from trainreel.engine.runs.calling import call_with

    call = call_with(trust_code, **objects)
    return call.finish(call.launcher.branch(Path(experiment), run, BranchRequest(step, settings or {}, keep_edits)))


def verify(experiment: Location, *, run: int | None = None, trust_code: bool = False, **objects: Any) -> dict[str, Any]:
    """Replays a run from step 0. Returns what `trainreel verify --json` prints. `objects` are those of `resume`."""
    from trainreel.engine.runs import verifying
    from trainreel.engine.runs.calling import call_with

    return asdict(verifying.verify(call_with(trust_code, **objects).launcher.builder, Path(experiment), run, {}))


def read_summary(experiment: Location, *, run: int | None = None) -> dict[str, Any]:
    """What `trainreel show --json` prints."""
    from trainreel.engine.experiment.reel import Reel

    return Reel(Path(experiment)).run(run).as_json()


def read_metrics(experiment: Location, *, run: int | None = None) -> dict[str, Values]:
    """The columns of `trainreel show --metrics`, as arrays with NaN for empty cells."""
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.monitoring.columns import columns

    reel = Reel(Path(experiment))
    found = reel.run(run)
    return {name: series.values for name, series in columns(reel.history(found.id).steps, found.measurements).items()}


def export_weights(
    experiment: Location,
    out: Location,
    *,
    weights: Literal["best", "last"] | None = None,
    run: int | None = None,
    model: nn.Module | None = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Writes weights in the format that `out`'s suffix names. Returns what `trainreel export --json` prints."""
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.export import exporting

    return exporting.export_weights(
        Reel(Path(experiment)), run, Path(out), weights, trust_code=trust_code, model=model
    ).as_json()
