"""Jobs that write a file about one run. Each imports what it needs only then, since most of that loads torch."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from trainreel.gui.worker.job import JobContext

if TYPE_CHECKING:
    from trainreel.engine.export.exporting import Exported


def write_model(out: Path, which: Literal["best", "last"], context: JobContext) -> "Exported":
    from trainreel.engine.export.exporting import export_weights

    return export_weights(context.saved_reel(), context.job.run, out, which)


def write_predictions(
    data: Path, reading: dict[str, Any], out: Path, context: JobContext, *, keep_columns: bool
) -> str:
    from trainreel.engine.export.predict import predict

    written = predict(
        context.saved_reel(),
        context.job.run,
        str(data),
        out,
        which=None,
        changes=reading,
        on_progress=context.on_progress,
        trust_code=False,
        keep_columns=keep_columns,
    )
    return written.verdict(out)


def write_report(out: Path, context: JobContext) -> str:
    builder = context.builder()
    from trainreel.engine.export.report import export_report

    return export_report(builder, context.saved_reel(), context.job.run, out, None).verdict


def write_recipe(out: Path, context: JobContext) -> str:
    from trainreel.engine.export.recipe import export_recipe

    return export_recipe(context.saved_reel().run(context.job.run), out).verdict


def write_tensorboard_events(folder: Path, context: JobContext) -> str:
    from trainreel.engine.export.tensorboard import export_events

    return export_events(context.saved_reel(), context.job.run, folder).verdict
