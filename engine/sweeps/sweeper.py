"""Starting and resuming a sweep. This process writes the file, and loads no torch unless torchrun has started it."""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from trainreel.engine.errors import Cancelled, DataMoved, InputError, first_line
from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel, check_experiment_name
from trainreel.engine.experiment.sweep_record import SweepRecord, defines_sweep
from trainreel.engine.monitoring.earlier_search import earlier_search
from trainreel.engine.monitoring.sweeps import SweepReport
from trainreel.engine.settings.catalog import PATH_KEYS
from trainreel.engine.settings.recipe_files import anchored, data_paths
from trainreel.engine.settings.sweeps import Sweep, read_jobs
from trainreel.engine.settings.variations import varied_key
from trainreel.engine.sweeps.agenda import Agenda
from trainreel.engine.sweeps.crew import Connect, Crew, Stops
from trainreel.engine.sweeps.events import Notice, SweepListener
from trainreel.engine.sweeps.links import Link, ProcessLink
from trainreel.engine.sweeps.messages import Setup
from trainreel.engine.sweeps.refusals import SweepChanged
from trainreel.engine.sweeps.sweep_file import SweepFile

if TYPE_CHECKING:
    from trainreel.engine.runs.user_objects import UserObjects


class Sweeper:
    """Trains a sweep's runs into one experiment file. Its listener is called on the thread that starts it.

    `jobs` is the number of workers, by default as many as the machine has room for. Under torchrun each rank has one,
    and on all but rank 0 `start` and `resume` return None. `objects` are sent to each worker, and each run gets a copy.
    """

    def __init__(
        self,
        path: Path,
        listener: SweepListener,
        *,
        jobs: Any = None,
        trust_code: bool = False,
        can_ask: bool = False,
        objects: "UserObjects | None" = None,
    ) -> None:
        self._path = path.absolute()
        self._listener = listener
        self._jobs = None if jobs is None else read_jobs(jobs)
        self._setup = Setup(trust_code=trust_code, can_ask=can_ask, slot=0)
        self._objects = b""
        if objects is not None and (objects.given or objects.extensions):
            self._objects = _packed(objects)
            self._setup = self._setup.model_copy(update={"search_path": [str(folder) for folder in sys.path]})
        self._stops = Stops()
        self._agenda: Agenda | None = None

    @property
    def stops(self) -> int:
        return self._stops.count

    def stop(self) -> None:
        """Have each run save and end, from any thread or a signal handler. A second call ends the workers at once."""
        self._stops.count += 1

    def report(self) -> SweepReport | None:
        """Return where the sweep stands, once that is known. Any thread may call it."""
        return self._agenda.report() if self._agenda else None

    def start(self, sweep: Sweep) -> SweepReport | None:
        """Train a new sweep, or go on with the same one if the file has it unfinished."""
        return self._lead(partial(self._start, sweep))

    def resume(self, name: str | None = None, places: Mapping[str, Any] | None = None) -> SweepReport | None:
        """Go on with a sweep, by default the newest that is unfinished. Runs that failed get another try.

        `places` are settings such as `data.path`, which say where data has moved to.
        """
        return self._lead(partial(self._resume, name, places or {}))

    def _start(self, sweep: Sweep, ranks: int) -> SweepReport:
        stored = _stored_sweeps(Reel(self._path)) if self._path.exists() else {}
        for name, record in reversed(stored.items()):
            if not record.is_finished and record.sweep.model_dump(mode="json") == sweep.model_dump(mode="json"):
                self._listener(Notice("The file has this sweep unfinished, so it goes on from there."))
                agenda = Agenda(name, record, Reel(self._path).runs_of(name))
                before = agenda.report().runs_ended
                try:
                    return self._train(agenda, ranks)
                except SweepChanged as change:
                    if agenda.report().runs_ended != before or self.stops:
                        raise
                    self._listener(Notice(f"{change.what} has changed since then, so a new sweep begins."))
                    break
        new = SweepRecord(sweep=sweep, earlier_search=earlier_search(sweep, stored.values()))
        return self._train(Agenda(uuid4().hex, new, []), ranks)

    def _resume(self, name: str | None, places: Mapping[str, Any], ranks: int) -> SweepReport:
        stored = _stored_sweeps(Reel(self._path))
        unfinished = [each for each, record in stored.items() if not record.is_finished]
        name = name or next(reversed(unfinished or stored), None)
        if name is None or name not in stored:
            raise InputError(f"{self._path.name} has no sweep to go on with. Start one from a recipe or from data.")
        runs = _with_data_at(places, stored[name].sweep, Reel(self._path).runs_of(name))
        if runs and not stored[name].is_finished:  # or else each new run would be refused, and the sweep would end
            for key, location in data_paths(runs[-1].header.recipe).items():
                if not Path(location).exists():
                    raise DataMoved(key, location)
        return self._train(Agenda(name, stored[name], runs), ranks)

    def _lead(self, train: Callable[[int], SweepReport]) -> SweepReport | None:
        """Call `train` with the number of ranks, or on another rank than 0 work for the one that does."""
        with ExitStack() as cleanup:
            size = 1
            if is_under_torchrun():
                from trainreel.engine.sweeps import ranks
                from trainreel.engine.training.updaters.process_group import joined_process_group

                group = cleanup.enter_context(joined_process_group())
                assert group is not None
                if group.rank:
                    ranks.lend_worker(self._connect)
                    return None
                size = group.size
                cleanup.callback(ranks.dismiss, size)
                if self._jobs is not None and self._jobs != size:
                    self._listener(Notice("Under torchrun each rank has one worker, whatever the number of jobs."))
            check_experiment_name(self._path)
            cleanup.enter_context(holding(self._path))
            return train(size)

    def _train(self, agenda: Agenda, ranks: int) -> SweepReport:
        self._agenda = agenda
        workers: list[Connect] = [partial(self._connect, slot) for slot in range(1 if ranks > 1 else self._jobs or 1)]
        if ranks > 1:
            from trainreel.engine.sweeps.ranks import RankLink

            workers += [partial(RankLink, rank) for rank in range(1, ranks)]
        with closing(SweepFile(self._path)) as file:
            may_add = ranks == 1 and self._jobs is None
            Crew(agenda, file, self._listener, self._stops).work(workers, self._connect if may_add else None)
            if not agenda.has_runs:
                raise Cancelled
            if not self.stops:
                agenda.finish()
            Reel(file.ready()).keep_group(agenda.name, agenda.record.as_group())
        return agenda.report()

    def _connect(self, slot: int) -> Link:
        return ProcessLink(self._setup.model_copy(update={"slot": slot}), self._objects, shares_cores=self._jobs != 1)


def is_under_torchrun() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ


def _stored_sweeps(reel: Reel) -> dict[str, SweepRecord]:
    """Return the records of a file's sweeps by their names, in the order in which they began."""
    groups = {name: group for name, group in reel.groups().items() if defines_sweep(group)}
    names = dict.fromkeys(header.group for header in reel.base_headers().values()) if groups else {}
    return {name: SweepRecord.of(groups[name], {}) for name in names if name in groups}


def _with_data_at(places: Mapping[str, Any], sweep: Sweep, runs: list[Run]) -> list[Run]:
    """Return a sweep's runs with their data where `places` say that it has moved to."""
    for key in map(varied_key, places):
        if key not in PATH_KEYS or key in sweep.vary or sweep.recipe[key] is None:
            raise InputError(
                f"{key} cannot change within a sweep, whose runs could then not be compared. "
                "Leave it out, or start a new sweep."
            )
    recipes = [anchored(run.header.recipe.changed(places), Path.cwd()) for run in runs]
    headers = [run.header.model_copy(update={"recipe": recipe}) for run, recipe in zip(runs, recipes, strict=True)]
    return [replace(run, metadata=header) for run, header in zip(runs, headers, strict=True)]


def _packed(objects: "UserObjects") -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(replace(objects, callbacks={})))
    except Exception as error:  # whatever the user's objects raise
        raise InputError(
            f"The objects that were handed over cannot be sent to a worker process: {first_line(error)}. "
            "Put the model and the data into a model file, or open files only when they are first read."
        ) from error
