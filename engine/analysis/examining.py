"""A stored run rebuilt to be looked at, and what the views of a run share."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from trainreel.engine.data.loaders.memory import Batch
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.experiment.records import Run
from trainreel.engine.runs.building import Builder
from trainreel.engine.runs.planning import plan_here
from trainreel.engine.runs.rig import Rig
from trainreel.engine.training.updaters.eager import Updater


@contextmanager
def examined(builder: Builder, run: Run, replay_to: int | None = None) -> Iterator[Rig]:
    """With no weights yet. It is compiled only if it has to replay exactly."""
    plan = plan_here(run.header.plans[-1] if replay_to is None else run.header.plan_at(replay_to))
    with ExitStack() as cleanup:
        yield builder.stored_rig(
            run, plan.model_copy(update={"compiled": False}) if replay_to is None else plan, cleanup
        )


def some_rows(updater: Updater, rows: int, at_once: int) -> Iterator[Batch]:
    """Training rows from all over or, if they are streamed, those that are at hand. For text, one window."""
    stages, position, order = updater.stages, updater.position, updater.order
    if stages.data.task == "language":
        yield stages.loader.take(Span(0, False, 0, order.batch_size))
        return
    first = Span(0, True, 0, min(rows, order.rows))
    if stages.plan.window_rows is not None:
        start = max(min(position.row, order.rows - rows), 0)
        first = Span(position.epoch, position.shuffled or not position.row, start, min(start + rows, order.rows))
    for start in range(first.start, first.stop, at_once):
        yield stages.loader.take(first._replace(start=start, stop=min(start + at_once, first.stop)))
