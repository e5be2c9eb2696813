"""A stored run rebuilt to be looked at, and what the views of a run share."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.experiment.records import Run
from trainreel.engine.runs.building import Builder, BuiltRun
from trainreel.engine.runs.planning import plan_here


@contextmanager
def examined(builder: Builder, run: Run, replay_to: int | None = None) -> Iterator[BuiltRun]:
    """Build a stored run, with no weights loaded yet. It is compiled only if it has to replay exactly."""
    if replay_to is None:
        plan = plan_here(run.header.plans[-1]).model_copy(update={"compiled": False})
    else:
        plan = plan_here(run.header.plan_at(replay_to))
    with ExitStack() as cleanup:
        yield builder.build_stored(run, plan, cleanup)


def some_batches(built: BuiltRun, rows: int, at_once: int) -> Iterator[Batch]:
    """Yield training rows from all over or, if they are streamed, those that are at hand."""
    trainer = built.trainer
    position, sampler = trainer.updater.position, trainer.updater.sampler
    if trainer.task.traits.carries_state:  # only the first batch needs no state from before it
        yield trainer.loader.get_batch(Span(0, False, 0, sampler.batch_size))
        return
    span = Span(0, True, 0, min(rows, sampler.rows))
    if built.plan.window_rows is not None:
        start = max(min(position.row, sampler.rows - rows), 0)
        span = Span(position.epoch, position.shuffled or not position.row, start, min(start + rows, sampler.rows))
    for start in range(span.start, span.stop, at_once):
        yield trainer.loader.get_batch(span._replace(start=start, stop=min(start + at_once, span.stop)))
