"""The public functions that save a run's excluded and relabelled samples, and read them back as settings."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainreel.engine.api import Location, Rows
from trainreel.engine.api.arguments import run_meant
from trainreel.engine.summaries import FixesSummary
from trainreel.engine.training.extension import Extension

if TYPE_CHECKING:
    from torch import nn

    from trainreel.engine.tasks.user_functions import LossFunction, MetricsFunction, StepFunction


def read_fixes(source: Location, *, run: int | None = None) -> dict[str, Any]:
    """Return `samples.exclude` and `samples.relabel` by key, for another run to take over as settings.

    `source` is an experiment, whose run gives its latest fixes, or a table that `export_fixes` wrote.
    """
    from trainreel.engine.monitoring import fixes_table

    return fixes_table.read_fixes(Path(source), run)


def export_fixes(
    experiment: Location,
    out: Location,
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
    trust_code: bool = False,
) -> FixesSummary:
    """Write a run's latest fixes to the CSV file `out`: id, split, action, old_label, new_label and step.

    Give again the objects that `train` got. Without its data, the splits and the old labels stay empty.
    """
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.export import fixes
    from trainreel.engine.runs.calling import builder_for

    builder = builder_for(locals())
    written = fixes.export_fixes(builder, Reel(Path(experiment)), run_meant(experiment, run), Path(out))
    return {"run": written.run, "files": [str(written.path)], "warnings": list(written.warnings)}
