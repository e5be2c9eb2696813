"""Work on one run, for the views and for files about it, on the engine thread.

A run in progress is read where it is, and a stored one is rebuilt.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.prepare.prepared import ArrayData, PreparedData
from trainreel.engine.errors import DataMoved
from trainreel.engine.experiment.events import Activity, EventListener
from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.training.commands import CommandQueue
from trainreel.gui.worker import EngineThread

if TYPE_CHECKING:
    from trainreel.engine.analysis.baselines import Baseline
    from trainreel.engine.analysis.layers import Reading
    from trainreel.engine.analysis.rates import RangeTest
    from trainreel.engine.analysis.results import Results
    from trainreel.engine.analysis.samples import Sample
    from trainreel.engine.analysis.spikes import Explanation
    from trainreel.engine.export.destination import Written
    from trainreel.engine.runs.building import Builder
    from trainreel.engine.runs.rig import Rig


@dataclass(frozen=True)
class Bench:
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

    def live(self, run: int) -> "Rig | None":
        live = self.path and self.engine.live_in(self.path)
        return live.rig if live and live.recorder.run == run and not live.stalled else None

    def stored(self, run: int) -> tuple[Reel, Run]:
        """With its present state, if it is training."""
        assert self.path is not None, "a run has a file"
        reel = self.engine.saved(self.path, run)
        return reel, reel.run(run)

    def data(self, run: int) -> PreparedData:
        return rig.parts.data if (rig := self.live(run)) else self.builder.stored_data(self.stored(run)[1])

    @contextmanager
    def at_its_end(self, run: int) -> Iterator["Rig"]:
        from trainreel.engine.analysis.examining import examined
        from trainreel.engine.runs.replay import nearest_state

        if rig := self.live(run):
            yield rig
            return
        reel, found = self.stored(run)
        with examined(self.builder, found) as rig:
            rig.restore(nearest_state(reel, found, found.outcome.saved_step)[0], found.edits)
            rig.trainer.apply_edits()
            yield rig


def results(run: int, split: SplitName, which: Literal["best", "last"], bench: Bench) -> "Results":
    builder = bench.builder
    from trainreel.engine.analysis.examining import examined
    from trainreel.engine.analysis.results import results
    from trainreel.engine.analysis.trained import stored_weights

    if rig := bench.live(run):
        return results(rig, split, rig.trainer.updater.step, builder.on_progress)
    reel, found = bench.stored(run)
    stored = stored_weights(reel, found, which)
    with examined(builder, found) as rig:
        rig.trainer.updater.model.load_state_dict(stored.weights)
        return results(rig, split, stored.step, builder.on_progress)


def samples(run: int, found: "Results", rows: Values, bench: Bench) -> tuple["Sample", ...]:
    from trainreel.engine.analysis.samples import answered_samples

    data = bench.data(run)
    assert isinstance(data, ArrayData), "there are results only for rows"
    return answered_samples(data.splits[found.split], rows, found.losses, found.answers)


def baselines(run: Run, bench: Bench) -> tuple["Baseline", ...]:
    from trainreel.engine.analysis.baselines import baselines

    return baselines(bench.data(run.id), run.header, bench.builder.on_progress)


def layers(run: int, with_history: bool, bench: Bench) -> list["Reading"]:
    builder = bench.builder
    from trainreel.engine.analysis.examining import examined
    from trainreel.engine.analysis.layers import layer_history, read_layers

    if not with_history:
        with bench.at_its_end(run) as rig:
            return [read_layers(rig)]
    reel, found = bench.stored(run)
    with examined(builder, found) as rig:
        return layer_history(rig, reel, found, builder.on_progress)


def spike(run: int, step: int, bench: Bench) -> "Explanation":
    builder = bench.builder
    from trainreel.engine.analysis.spikes import explain_step

    return explain_step(builder, *bench.stored(run), step)


def rates(start: int | Recipe, bench: Bench) -> "RangeTest":
    """From a run's present state, or from a recipe's first weights."""
    builder = bench.builder
    from trainreel.engine.analysis.rates import range_test

    with ExitStack() as cleanup:
        if isinstance(start, Recipe):
            return range_test(
                builder.new_rig(start.changed({"training.compile": False}), None, cleanup), builder.on_progress
            )
        return range_test(cleanup.enter_context(bench.at_its_end(start)), builder.on_progress)


def report(run: int, out: Path, bench: Bench) -> "Written":
    builder = bench.builder
    from trainreel.engine.export.report import export_report

    return export_report(builder, bench.stored(run)[0], run, out, None)


def recipe(run: int, out: Path, bench: Bench) -> "Written":
    from trainreel.engine.export.recipe import export_recipe

    return export_recipe(bench.stored(run)[1], out)


def events(run: int, folder: Path, bench: Bench) -> "Written":
    from trainreel.engine.export.tensorboard import export_events

    return export_events(bench.stored(run)[0], run, folder)


def relocate(run: int, moved: DataMoved, place: Path, bench: Bench) -> list[Run]:
    """Returns all the runs, as they then are."""
    builder, (reel, found) = bench.builder, bench.stored(run)
    from trainreel.engine.runs.building import relocated

    with suppress(DataMoved):  # another of its files has moved too, and will be asked for next
        builder.stored_data(relocated(found, {moved.setting: str(place)})[0])
    with nullcontext() if bench.engine.live_in(reel.path) else holding(reel.path):
        reel.relocate(moved.setting, moved.location, place)
    return [reel.run(number) for number in reel.run_ids()]
