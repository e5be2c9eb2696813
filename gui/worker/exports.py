"""Jobs that write a file about one run. Each imports what it needs only then, since most of that loads torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.records import Measurement
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.metrics_csv import save_metrics
from trainreel.engine.settings.fixes import Fixes
from trainreel.engine.settings.recipe import Recipe
from trainreel.gui.worker.job import JobContext

if TYPE_CHECKING:
    from trainreel.engine.export.exporting import Exported


def check_destination(out: Path, draft: Recipe | None, context: JobContext) -> None:
    """Refuse a path that the experiment's runs, or the settings in its form, read from."""
    from trainreel.engine.export.destination import refuse_replacing_inputs

    path = context.job.file.path
    refuse_replacing_inputs(out, Reel(path) if path else None, draft=draft)


def write_metrics(steps: MetricBlock, measurements: Sequence[Measurement], out: Path, context: JobContext) -> str:
    check_destination(out, None, context)
    save_metrics(steps, measurements, out)
    return f"Saved {out}."


def write_model(out: Path, which: Literal["best", "last"], context: JobContext) -> "Exported":
    from trainreel.engine.export.exporting import export_weights

    reel, number, handed = context.saved_reel(), context.job.run, context.job.file.handed
    if handed is None or reel.run(number).why_not("run_model"):
        return export_weights(reel, number, out, which)
    with handed.as_handed():  # the export copies the model, which a run may be training
        return export_weights(reel, number, out, which, model=handed.for_stored(reel.run(number).header).model)


def write_report(title: str, out: Path, context: JobContext) -> str:
    builder = context.builder()
    from trainreel.engine.export.report import export_report

    return export_report(builder, context.saved_reel(), context.job.run, out, None, title=title).verdict


def write_recipe(out: Path, context: JobContext) -> str:
    from trainreel.engine.export.recipe import export_recipe

    return export_recipe(context.saved_reel(), context.job.run, out).verdict


def write_tensorboard_events(folder: Path, context: JobContext) -> str:
    from trainreel.engine.export.tensorboard import export_events

    return export_events(context.saved_reel(), context.job.run, folder).verdict


def write_fixes(fixes: Fixes, out: Path, context: JobContext) -> str:
    builder = context.builder()
    from trainreel.engine.export.fixes import export_fixes

    return export_fixes(builder, context.saved_reel(), context.job.run, out, fixes).verdict
