"""One run's analyses behind one object, whether the run is training on this thread or is only stored."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from trainreel.engine.analysis.baselines import baselines
from trainreel.engine.analysis.examining import (
    Which,
    chosen_weights,
    examined,
    examined_recipe,
    examined_with,
    stored_weights,
)
from trainreel.engine.analysis.layers import Reading, layer_history, read_layers
from trainreel.engine.analysis.named_rows import row_named
from trainreel.engine.analysis.named_samples import NamedSample, samples_by_id
from trainreel.engine.analysis.out_of_fold import pooled_results
from trainreel.engine.analysis.rates import RangeTest, range_test
from trainreel.engine.analysis.results import Results, results, samples_of
from trainreel.engine.analysis.samples import Sample
from trainreel.engine.analysis.spikes import Explanation, explain_step
from trainreel.engine.analysis.watched_layers import watched_layers
from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.prepare.fixing import Fixer
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.experiment.calibration import stored_calibration
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.baselines import BaselineScores
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.building import Builder, BuiltRun
from trainreel.engine.runs.live import LiveRun
from trainreel.engine.runs.replay import nearest_snapshot
from trainreel.engine.settings.fixes import Fixes
from trainreel.engine.settings.recipe import Recipe


@dataclass(frozen=True)
class RunInspector:
    """Works out what the views show of one run. A run in progress is read in place, and a stored one is rebuilt."""

    builder: Builder
    reel: Reel
    number: int
    live: LiveRun | None = None
    """This run, if it is training on this thread. Use the inspector between its blocks only."""

    def results(self, split: SplitName, which: Which) -> Results:
        """Return each row's answer and loss. A run in progress answers with its present weights."""
        with self.with_weights(which) as (built, step):
            found = results(built, split, step, self.builder.on_progress)
        if not self._in_progress():
            is_best = step == self.reel.run(self.number).outcome.best_step
            found = replace(found, are_weights_chosen=is_best and (which == "best" or found.are_weights_chosen))
        return found.with_calibration(stored_calibration(self.reel, self.number))

    @contextmanager
    def with_weights(self, which: Which | None) -> Iterator[tuple[BuiltRun, int]]:
        """Yield the run with these weights in its model, and their step. A run in progress has its present ones."""
        if built := self._in_progress():
            with built.trainer.updater.averaged():
                yield built, built.trainer.step
            return
        run = self._saved()
        stored = stored_weights(self.reel, run, which)
        with examined_with(self.builder, run, stored) as built:
            yield built, stored.step

    def pooled_results(self, folds: Iterable[int], which: Which | None = None) -> Results:
        """Return the out-of-fold results of these runs, which `folds_of` gives for this one."""
        run = self._saved()
        return pooled_results(self.builder, self.reel, run, self.reel.runs(folds), chosen_weights(run, which)[1])

    def samples(self, found: Results, rows: Values) -> tuple[Sample, ...]:
        """Return these rows of some results, as a person can judge them."""
        return samples_of(self._data(), found, rows)

    def row_named(self, found: Results, name: str) -> int:
        """Return the row of some results whose sample has this id."""
        return row_named(self._data(), found, name)

    def samples_by_id(self, ids: Sequence[str]) -> tuple[NamedSample, ...]:
        """Return these samples with their splits and the data's own labels, also if they are excluded."""
        return samples_by_id(self._data(), ids)

    def baselines_to_fit(self, fixes: Fixes | None = None) -> Callable[[ProgressCallback], BaselineScores]:
        """Return the function that fits the run's baselines, to the rows that `fixes` leave, or else its latest.

        It takes seconds, and any thread may call it.
        """
        data = self._data() if fixes is None else Fixer(self._data()).fixed(fixes)
        return partial(baselines, data, self.reel.run(self.number).header)

    def layers(self, *, with_history: bool) -> list[Reading]:
        """Return a reading of the layers at the run's last step or, with history, at steps all over the run."""
        if self.live is None and (run := self._saved()).why_not("run_model"):
            run.require("read_layers")
            return watched_layers(self.reel, run.id, self.builder.on_progress, with_history=with_history)
        if not with_history:
            with self._at_last_step() as built:
                return [read_layers(built)]
        run = self._saved()
        with examined(self.builder, run) as built:
            return layer_history(built, self.reel, run, self.builder.on_progress)

    def explain_step(self, step: int) -> Explanation:
        return explain_step(self.builder, self.reel, self._saved(), step)

    def range_test(self) -> RangeTest:
        with self._at_last_step() as built:
            return range_test(built, self.builder.on_progress)

    def _in_progress(self) -> BuiltRun | None:
        """Return the live trainer, unless it waits for its disk: it may then be closing, without its last weights."""
        return self.live.built if self.live and not self.live.is_stalled else None

    def _saved(self) -> Run:
        """Return the run's record, once its present state is in the file."""
        if self.live:
            self.live.save()
        return self.reel.run(self.number)

    def _data(self) -> PreparedData:
        built = self._in_progress()
        return built.data if built else self.builder.stored_data(self._saved())

    @contextmanager
    def _at_last_step(self) -> Iterator[BuiltRun]:
        if built := self._in_progress():
            yield built
            return
        run = self._saved()
        with examined(self.builder, run) as built:
            built.trainer.load_state_dict(nearest_snapshot(self.reel, run, run.outcome.saved_step)[0], run.edits)
            built.trainer.apply_edits()
            yield built


def range_test_of_recipe(builder: Builder, recipe: Recipe) -> RangeTest:
    """Run the range test from a recipe's first weights."""
    with examined_recipe(builder, recipe) as built:
        return range_test(built, builder.on_progress)
