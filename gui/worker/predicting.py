"""Jobs that predict with one run. Each imports what it needs only then, since that loads torch."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainreel.engine.arrays import Values
from trainreel.engine.experiment.reel import Reel
from trainreel.gui.worker.job import JobContext

if TYPE_CHECKING:
    from trainreel.engine.export.predict import Predictor
    from trainreel.engine.export.sheets import Sheet


def write_predictions(
    data: Path, reading: Mapping[str, Any], out: Path, context: JobContext, *, keep_columns: bool
) -> str:
    with _predictor(context) as predictor:
        from trainreel.engine.export.predict import predict

        return predict(predictor, str(data), out, split=None, changes=reading, keep_columns=keep_columns).verdict(out)


def new_data_sheet(location: str, reading: Mapping[str, Any], context: JobContext) -> "Sheet":
    with _predictor(context) as predictor:
        from trainreel.engine.export.sheets import sheet_of_new_data

        return sheet_of_new_data(predictor, location, reading)


def own_data_sheet(context: JobContext) -> "Sheet":
    with _predictor(context) as predictor:
        from trainreel.engine.export.sheets import sheet_of_own_data

        return sheet_of_own_data(predictor)


def split_sheet(split: str | None, context: JobContext) -> "Sheet":
    """With no split, it is of the rows of all folds."""
    with _predictor(context) as predictor:
        from trainreel.engine.analysis.evaluating import OUT_OF_FOLD
        from trainreel.engine.export.sheets import sheet_of_split

        return sheet_of_split(predictor, split or OUT_OF_FOLD)


def case_sheet(texts: Mapping[str, str], context: JobContext) -> "Sheet":
    with _predictor(context) as predictor:
        from trainreel.engine.export.sheets import sheet_of_case

        return sheet_of_case(predictor, texts)


def save_sheet(sheet: "Sheet", order: Values, out: Path, context: JobContext) -> str:
    sheet.save(order, out, Reel(context.path), context.on_progress)
    return f"Wrote predictions to {out}, {len(order):,} in all."


@contextmanager
def _predictor(context: JobContext) -> Iterator["Predictor"]:
    """Yield what predicts with the job's run, as it is saved now. It has a model of its own, even for a live run."""
    builder = context.builder()
    from trainreel.engine.export.predict import Predictor

    reel, number, handed = context.saved_reel(), context.job.run, context.job.file.handed
    with handed.as_handed() if handed else nullcontext():  # the model is copied, and a run may be training it
        model = handed.for_stored(reel.run(number).header).model if handed else None
        yield Predictor(builder, reel, number, model=model)
