"""What an experiment records about a sweep, apart from its runs. It is the definition of the runs' group."""

from collections.abc import Iterable, Mapping
from typing import Self

from pydantic import Field, ValidationError

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.records import Group, Record, Run
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.recipe_files import file_paths
from trainreel.engine.settings.sweeps import MAX_RUNS, Place, Sweep, Values


def defines_sweep(group: Group) -> bool:
    """Say whether a group holds a `SweepRecord`. A repeat over seeds from format 1 has none."""
    return "sweep" in group.definition


class EarlierSearch(Record):
    """What was known, when a sweep began, of the searches of its data that the file had by then."""

    tried_the_settings: bool
    """Whether one of their candidates had the sweep's values."""
    used_test_rows: bool
    """Whether one of them lacked the sweep's test share, and so trained or chose by rows of that."""


class SweepRecord(Record):
    """A sweep, and what has been decided in it that its runs do not show."""

    sweep: Sweep
    earlier_search: EarlierSearch | None = None
    drawn: tuple[Values, ...] = ()
    """The candidates that a search has drawn, in order."""
    pruned: tuple[int, ...] = ()
    """The candidates that a search has given up on."""
    refusals: dict[int, str] = Field(default_factory=dict)
    """Why a run could not be built, by its candidate."""
    final_refusal: str = ""
    is_finished: bool = False

    @classmethod
    def of(cls, group: Group | None, runs: Mapping[Place, Run]) -> Self:
        """Return a group's record. Format 1 had only repeats over seeds, and stored nothing but their runs."""
        if group is None or not defines_sweep(group):
            if not runs:
                raise InputError("There is no such sweep. Its runs may have been deleted.")
            first = min(runs.values(), key=lambda run: run.id).header.recipe
            seeds = 1 + max((place.seed - first.training.seed) % 2**32 for place in runs)
            return cls(sweep=Sweep(recipe=first, seeds=min(seeds, 1000)), is_finished=True)
        try:
            record = cls.model_validate(group.definition)
        except ValidationError as error:
            raise InputError("The record of a sweep cannot be understood. Open another copy of the file.") from error
        if record.sweep.run_count > MAX_RUNS:
            raise InputError(f"A sweep in this file has more than {MAX_RUNS:,} runs. Open another copy of the file.")
        return record

    def as_group(self) -> Group:
        return Group(kind=self.sweep.kind, definition=self.model_dump(mode="json"))

    def recipe_beside(self, runs: Iterable[Run]) -> Recipe:
        """Return the sweep's recipe with its files where its newest run finds them, since they may have moved."""
        sweep, newest = self.sweep, max(runs, key=lambda run: run.id, default=None)
        found = file_paths(newest.header.recipe) if newest else {}
        keys = (file_paths(sweep.recipe).keys() & found.keys()) - sweep.vary.keys()
        return sweep.recipe.changed({key: found[key] for key in keys})

    def candidates(self) -> list[Values]:
        """Return each candidate's values, as far as they are known. The first is candidate 1."""
        return list(self.drawn) if self.sweep.is_search else self.sweep.grid()
