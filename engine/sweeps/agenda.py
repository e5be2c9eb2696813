"""Which of a sweep's runs is trained next. It keeps the sweep's record, and touches neither the file nor a worker."""

import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from trainreel.engine.errors import CheckFailed, InputError
from trainreel.engine.experiment.records import Code, Header, Measurement, Run
from trainreel.engine.experiment.sweep_record import SweepRecord
from trainreel.engine.monitoring.sweeps import (
    SweepReport,
    candidate_of,
    placed_runs,
    ranking_metric,
    report_of,
    run_state,
)
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.sweeps import Place
from trainreel.engine.sweeps.final_model import final_recipe
from trainreel.engine.sweeps.sameness import Sameness

if TYPE_CHECKING:
    from trainreel.engine.sweeps.search import Search

_STAGES = 10
"""A candidate with a single run is compared with the others after each tenth of its length."""
_REFUSALS_IN_A_ROW = 10
"""If the sweep's first candidates are all refused for one reason, after this many the others are not tried."""


@dataclass(frozen=True, kw_only=True)
class Turn:
    """One run that is to be trained, or gone on with if it is `stored`."""

    place: Place
    recipe: Recipe
    title: str
    stored: Run | None
    code: Code | None
    keeps_results: bool
    """Whether its worker then works out its baselines, and any answers on its fold."""
    artifacts: tuple[str, ...]
    """The names of the artifacts that the sweep's runs have already, so that baselines are not fitted again."""
    note: str


class Agenda:
    """Hands out a sweep's runs, and takes what became of them. Any thread may call it."""

    def __init__(self, name: str, record: SweepRecord, runs: Iterable[Run]) -> None:
        self.name = name
        self._lock = threading.RLock()
        self._candidates = record.candidates()
        placed = placed_runs(name, runs)
        self._runs = {place: run for place, run in placed.items() if 0 < place.candidate <= len(self._candidates)}
        self.sweep = record.sweep
        self._recipe = record.recipe_beside(self._runs.values())
        self.record = record.model_copy(update={"refusals": {}, "final_refusal": "", "is_finished": False})
        self._sameness = Sameness()
        self._waiting: deque[Place] = deque()
        self._assigned: set[Place] = set()
        """The runs that workers are training now."""
        self._artifacts = {name for run in self._runs.values() for name in run.outcome.artifacts}
        self._search: Search | None = None
        self._may_draw = self.sweep.is_search
        self._has_asked_for_final = False
        if self.sweep.is_search:
            from trainreel.engine.sweeps import search  # Optuna takes a while to import

            self._search = search.Search(self.sweep, self._candidates)
        for place, run in self._runs.items():
            self._sameness.remember(self._candidates[place.candidate - 1], run.header)
        for number in range(1, len(self._candidates) + 1):
            self._recall(number)

    @property
    def has_runs(self) -> bool:
        return bool(self._runs)

    @property
    def left(self) -> int:
        """The number of runs that have still to be handed out, but for any final model."""
        with self._lock:
            undrawn = (self.sweep.trials or 0) - len(self._candidates) if self._may_draw else 0
            return len(self._waiting) + undrawn * self.sweep.seeds * (self.sweep.folds or 1)

    def report(self) -> SweepReport:
        with self._lock:
            record, runs = self.record, list(self._runs.values())
        return report_of(self.name, record, runs)

    def take(self) -> Turn | None:
        """Return the next run, or None if there is none for this worker. The last to finish gets any final run."""
        with self._lock:
            if not self._waiting:
                self._draw()
            if self._waiting:
                place = self._waiting.popleft()
                values = self._candidates[place.candidate - 1]
                sweep = self.sweep.model_copy(update={"recipe": self._recipe})
                return self._turn(place, sweep.recipe_at(place, values))
            return None if self._assigned else self._final_turn()

    def admit(self, place: Place, header: Header) -> None:
        """Raise `InputError` unless a run that has just been built can be compared with the others."""
        sweep = self.sweep
        if sweep.vary and not sweep.folds and not header.data.rows["validation"]:
            raise InputError(
                "There are no validation rows to compare the candidates on. "
                "Set data.validation_fraction above 0, or give a number of folds."
            )
        with self._lock:
            self._sameness.check(self._candidates[place.candidate - 1], header)

    def began(self, place: Place, run: Run) -> None:
        with self._lock:
            self._runs[place] = run

    def is_hopeless(self, place: Place, recipe: Recipe, measurement: Measurement) -> bool:
        """Take a validation of a live run, and say whether the search gives up on it."""
        if self._search is None or self.sweep.folds or self.sweep.seeds > 1:
            return False
        with self._lock:
            runs = list(self._runs.values())
        # A run that is ranked by a balanced accuracy that it measures only at its end is not given up before.
        metric, sign = ranking_metric(self.sweep, [*measurement.values, "balanced_accuracy"], runs)
        if measurement.source != "validation" or metric not in measurement.values:
            return False
        share = _share_done(recipe, measurement)
        stage = int(measurement.epoch if share is None else _STAGES * share)
        with self._lock:
            trails = self._search.is_hopeless(place.candidate, stage, sign * measurement.values[metric])
        return trails and (share is None or stage < _STAGES - 1)  # so near its end, it may as well finish

    def ended(self, place: Place, run: Run) -> None:
        with self._lock:
            self._runs[place] = run
            self._assigned.discard(place)
            self._artifacts.update(run.outcome.artifacts)
            if not place.final:
                self._judge(place.candidate, may_prune=True)

    def refused(self, place: Place, reason: str, *, is_bad_input: bool) -> None:
        """Take the reason that a run could not be built. If no run is likely to be, raise it."""
        with self._lock:
            self._assigned.discard(place)
            if place.final:
                self._amend_record(final_refusal=reason)
                return
            self._amend_record(refusals=self.record.refusals | {place.candidate: reason})
            if is_bad_input:  # which the candidate's other runs would be too
                self._give_up(place.candidate)
            reasons = list(self.record.refusals.values())
            is_hopeless = reasons.count(reason) >= _REFUSALS_IN_A_ROW or not (self.left or self._assigned)
            if is_hopeless and not self._runs:
                raise (InputError if is_bad_input else CheckFailed)(reasons[0])

    def finish(self) -> None:
        with self._lock:
            self._amend_record(is_finished=True)

    def _turn(self, place: Place, recipe: Recipe, note: str = "") -> Turn:
        self._assigned.add(place)
        code = self._sameness.code_for(self._candidates[place.candidate - 1])
        return Turn(
            place=place,
            recipe=recipe,
            title=self.sweep.title_at(place),
            stored=self._runs.get(place),
            code=code,
            # Without folds, a fit for each seed would take longer than many a repeat's runs.
            keeps_results=bool(self.sweep.folds) or self.sweep.seeds == 1,
            artifacts=tuple(self._artifacts),
            note=note,
        )

    def _final_turn(self) -> Turn | None:
        if not self.sweep.folds or self._has_asked_for_final or (best := self.report().best) is None:
            return None
        self._has_asked_for_final = True
        places = self.sweep.places(best.number, best.settings)
        place = Place(best.number, places[0].seed, final=True)
        folds = [self._runs[fold] for fold in places]
        return self._turn(place, *final_recipe(folds)) if self._is_open(place) else None

    def _draw(self) -> None:
        if self._search is None or not self._may_draw:
            return
        values = self._search.draw() if len(self._candidates) < (self.sweep.trials or 0) else None
        if values is None:
            self._may_draw = False
            return
        self._candidates.append(values)
        self._amend_record(drawn=tuple(self._candidates))
        self._waiting += self._places(len(self._candidates))

    def _recall(self, candidate: int) -> None:
        """Queue what a candidate still needs, and tell the search what it had been told of it."""
        places = self._places(candidate)
        if self._search is not None and (run := self._runs.get(places[0])):
            for measurement in run.measurements:
                self.is_hopeless(places[0], run.header.recipe, measurement)
        still_open = [] if candidate in self.record.pruned else list(filter(self._is_open, places))
        self._waiting += still_open
        if not still_open:
            self._judge(candidate, may_prune=False)

    def _judge(self, number: int, *, may_prune: bool) -> None:
        """Tell the search how a candidate has done. One with several runs is judged by its first ones' mean."""
        if self._search is None:
            return
        values, places = self._candidates[number - 1], self._places(number)
        score = None
        for count, place in enumerate(places, 1):
            run = self._runs.get(place)
            if run is None or run_state(run) != "done":
                score = None
                break
            mean = candidate_of(self.record, number, values, {at: self._runs[at] for at in places[:count]}).scores.mean
            metric, sign = ranking_metric(self.sweep, mean, self._runs.values())
            score = sign * mean[metric] if metric in mean else None
            # One fold says little, so a candidate gets at least two.
            trails = score is not None and count > 1 and self._search.is_hopeless(number, count, score)
            if trails and may_prune and any(each.candidate == number for each in self._waiting):
                self._amend_record(pruned=(*self.record.pruned, number))
                self._give_up(number)
                return
        if score is not None or not any(each.candidate == number for each in [*self._waiting, *self._assigned]):
            self._search.tell(number, score)

    def _give_up(self, candidate: int) -> None:
        self._waiting = deque(place for place in self._waiting if place.candidate != candidate)
        if self._search is not None:
            self._search.tell(candidate, None)

    def _is_open(self, place: Place) -> bool:
        """Say whether a run has still to be trained. One that failed gets another try, unless it diverged."""
        run = self._runs.get(place)
        return run is None or run_state(run) == "stopped" or run.outcome.stop_reason == "failed"

    def _places(self, candidate: int) -> list[Place]:
        return self.sweep.places(candidate, self._candidates[candidate - 1])

    def _amend_record(self, **changes: object) -> None:
        self.record = self.record.model_copy(update=changes)


def _share_done(recipe: Recipe, measurement: Measurement) -> float | None:
    """Return how much of its length a run has done, or None if that is not counted in steps or epochs."""
    limits = ((measurement.step, recipe.stop.max_steps), (measurement.epoch, recipe.stop.max_epochs))
    return max((done / limit for done, limit in limits if isinstance(limit, int | float)), default=None)
