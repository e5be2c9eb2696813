"""Work on one run, for the views and for files about it, on the engine thread.

A run in progress is read where it is, and a stored one is rebuilt.
"""

from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.errors import DataMoved
from trainreel.engine.experiment.events import Activity, EventListener
from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.training.commands import CommandQueue
from trainreel.gui.worker.thread import EngineThread

if TYPE_CHECKING:
    from trainreel.engine.analysis.baselines import Baseline
    from trainreel.engine.analysis.inspector import RunInspector
    from trainreel.engine.analysis.layers import Reading
    from trainreel.engine.analysis.rates import RangeTest
    from trainreel.engine.analysis.results import Results
    from trainreel.engine.analysis.samples import Sample
    from trainreel.engine.analysis.spikes import Explanation
    from trainreel.engine.export.destination import Written
    from trainreel.engine.runs.building import Builder


@dataclass(frozen=True)
class JobContext:
    """What one piece of work has at hand. Stopping `controls` cancels it."""

    engine: EngineThread
    path: Path | None
    controls: CommandQueue
    report: EventListener
    trust_code: bool

    @property
    def builder(self) -> "Builder":
        self.report(Activity("Loading PyTorch"))
        from trainreel.engine.runs.building import Builder

        return Builder(self.controls, self.report, trust_code=self.trust_code, prepare=self.engine.prepare)

    def inspector(self, run: int) -> "RunInspector":
        builder = self.builder
        from trainreel.engine.analysis.inspector import RunInspector

        assert self.path is not None, "a run has a file"
        live = self.engine.live_in(self.path)
        return RunInspector(builder, Reel(self.path), run, live if live and live.number == run else None)

    def stored(self, run: int) -> tuple[Reel, Run]:
        """With its present state, if it is training."""
        assert self.path is not None, "a run has a file"
        reel = self.engine.saved(self.path, run)
        return reel, reel.run(run)


def results(run: int, split: SplitName, which: Literal["best", "last"], context: JobContext) -> "Results":
    return context.inspector(run).results(split, which)


def samples(run: int, found: "Results", rows: Values, context: JobContext) -> tuple["Sample", ...]:
    return context.inspector(run).samples(found, rows)


def baselines(run: Run, context: JobContext) -> tuple["Baseline", ...]:
    return context.inspector(run.id).baselines()


def layers(run: int, with_history: bool, context: JobContext) -> list["Reading"]:
    return context.inspector(run).layers(with_history=with_history)


def spike(run: int, step: int, context: JobContext) -> "Explanation":
    return context.inspector(run).explain_step(step)


def rates(start: int | Recipe, context: JobContext) -> "RangeTest":
    """From a run's present state, or from a recipe's first weights."""
    if isinstance(start, int):
        return context.inspector(start).range_test()
    builder = context.builder
    from trainreel.engine.analysis.inspector import range_test_of_recipe

    return range_test_of_recipe(builder, start)


def report(run: int, out: Path, context: JobContext) -> "Written":
    builder = context.builder
    from trainreel.engine.export.report import export_report

    return export_report(builder, context.stored(run)[0], run, out, None)


def recipe(run: int, out: Path, context: JobContext) -> "Written":
    from trainreel.engine.export.recipe import export_recipe

    return export_recipe(context.stored(run)[1], out)


def events(run: int, folder: Path, context: JobContext) -> "Written":
    from trainreel.engine.export.tensorboard import export_events

    return export_events(context.stored(run)[0], run, folder)


def relocate(run: int, moved: DataMoved, place: Path, context: JobContext) -> list[Run]:
    """Returns all the runs, as they then are."""
    builder, (reel, found) = context.builder, context.stored(run)
    from trainreel.engine.runs.building import relocated

    with suppress(DataMoved):  # another of its files has moved too, and will be asked for next
        builder.stored_data(relocated(found, {moved.setting: str(place)})[0])
    with nullcontext() if context.engine.live_in(reel.path) else holding(reel.path):
        reel.relocate(moved.setting, moved.location, place)
    return [reel.run(number) for number in reel.run_ids()]
