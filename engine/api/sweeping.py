"""The public functions that train a sweep, and read its result."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from trainreel.engine.api import Location, Rows
from trainreel.engine.api.arguments import recipe_of
from trainreel.engine.errors import InputError
from trainreel.engine.summaries import SweepSummary

if TYPE_CHECKING:
    from torch import nn

    from trainreel.engine.tasks.user_functions import LossFunction, MetricsFunction, StepFunction
    from trainreel.engine.training.extension import Extension


def sweep(
    source: Location | Rows,
    out: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    vary: Mapping[str, Iterable[Any] | str | None] | None = None,
    trials: int | None = None,
    folds: int | None = None,
    seeds: int | None = None,
    jobs: int | None = None,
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
    trust_code: bool = False,
) -> SweepSummary:
    """Train a run for each set of values, fold and seed into the experiment file `out`, and return the result.

    `vary` maps dotted keys to a list of values, to a range such as `"0.001..0.1"`, or to None for the values on offer.
    Every combination of the lists is trained, unless `trials` asks for a search of that many. `folds` cross-validates,
    and then trains a final model on all rows. `seeds` repeats each run. `jobs` is the number of worker processes.

    The other arguments are those of `train`. Each run gets a copy of the objects, so yours are left as they are.

    To go on with a sweep that was cut short, make the same call again, or give its experiment as `source`.
    Bad input raises `InputError`. A run that fails does so alone. Ctrl+C is raised once the runs have been saved.
    Under torchrun, the ranks other than 0 get None.
    """
    arguments = dict(locals())
    from trainreel.engine.experiment.reel import Reel, is_experiment
    from trainreel.engine.export.notebook import sweep_summary_of
    from trainreel.engine.settings.sweeps import Sweep
    from trainreel.engine.sweeps.calling import (
        Launch,
        as_it_would_train,
        refuse_for_stored,
        sweep_to_end,
        trust_named_models,
    )

    location = str(source) if isinstance(source, str | PathLike) else None
    counts = {"trials": trials, "folds": folds, "seeds": seeds}
    launch: Launch
    if location is not None and is_experiment(location):
        refuse_for_stored(location, {"out": out, "vary": vary, **counts, "edits": list(edits) or None})
        path, launch = Path(location), lambda sweeper: sweeper.resume(None, settings or {})
    elif out is None:
        raise InputError('A new sweep needs an experiment to go into. Give out, such as "sweep.reel".')
    else:
        recipe = recipe_of(location, settings, edits)
        is_plain_search = trials is not None and model is None and configure_optimizers is None
        asked = Sweep.read(recipe, vary, **counts, shown=as_it_would_train(recipe) if is_plain_search else None)
        trust_named_models(asked)
        path, launch = Path(out), lambda sweeper: sweeper.start(asked)
    report = sweep_to_end(path, launch, arguments | {"data": source if location is None else None})
    return cast(SweepSummary, report and sweep_summary_of(report, Reel(path)))


def read_sweep(experiment: Location, *, run: int | None = None) -> SweepSummary:
    """Return what `sweep` does, for a stored sweep or one that is still training: the newest, or that of this `run`."""
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.export.notebook import sweep_summary_of
    from trainreel.engine.monitoring import sweeps
    from trainreel.engine.monitoring.default_run import sweep_of_run

    reel = Reel(Path(experiment))
    return sweep_summary_of(sweeps.read_sweep(reel, sweep_of_run(reel, run)), reel)
