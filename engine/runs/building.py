"""A rig for a new run or for a stored one: its code, its data and its plan."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import torch

from trainreel.engine.data.prepare.opening import OpenedData, open_data
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.errors import Cancelled, DataChanged, DataMoved, InputError, listing
from trainreel.engine.experiment.events import Activity, EventListener
from trainreel.engine.experiment.records import Code, Header, Note, Run
from trainreel.engine.models import trust
from trainreel.engine.models.code import gather, running
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.assembly import Assembly, assemble
from trainreel.engine.runs.planning import first_device
from trainreel.engine.runs.rig import Rig
from trainreel.engine.runs.user_objects import UserObjects
from trainreel.engine.settings.catalog import PATH_KEYS, find_setting
from trainreel.engine.settings.plan import Plan
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.recipe_files import anchored, data_paths
from trainreel.engine.training.commands import CommandQueue
from trainreel.engine.training.devices import torch_run_context
from trainreel.engine.training.updaters.process_group import ProcessGroup, RankCommand


@dataclass(frozen=True)
class Builder:
    """A rig holds this thread's torch state until its `cleanup` closes."""

    commands: CommandQueue
    report: EventListener
    own: UserObjects = field(default_factory=UserObjects)
    trust_code: bool = False
    prepare: Callable[[OpenedData, ProgressCallback], PreparedData] = OpenedData.prepare
    process_group: ProcessGroup | None = None

    def new_rig(self, recipe: Recipe, repeat: str | None, cleanup: ExitStack) -> Rig:
        device = first_device(recipe)
        code = gather(str(recipe.model.source)) if recipe.model.is_code else None
        own = self._enter(recipe, device, code, recipe.model.source, cleanup)
        data = self._data(recipe, own)
        recipe = recipe.completed(data.description.preprocessing.task)
        recipe.check()
        parts = assemble(recipe, data, own, device, None, self.process_group, self.on_progress, self._announce, cleanup)
        header = Header(
            recipe=recipe.model_copy(update={"plan": None}),
            data=data.description,
            model=parts.model,
            code=code,
            plans=(parts.plan.model_copy(update={"code": code and code.sha256}),),
            given=tuple(name for name in self.own.names() if " " not in name),
            extensions=tuple(type(extension).__name__ for extension in self.own.extensions),
            started=now(),
            group=repeat,
        )
        return self._rig(parts, header, cleanup)

    def stored_rig(self, run: Run, plan: Plan, cleanup: ExitStack) -> Rig:
        """Still to be restored from a snapshot. `plan` is one that can be had here."""
        self._check_objects(run)
        recipe, device = run.header.recipe.model_copy(update={"edits": run.edits}), torch.device(plan.device)
        recipe.check()
        own = self._enter(recipe, device, run.header.code, None, cleanup)
        parts = assemble(
            recipe,
            self._same_data(recipe, own, run),
            own,
            device,
            plan,
            self.process_group,
            self.on_progress,
            self._announce,
            cleanup,
        )
        return self._rig(parts, run.header, cleanup)

    def stored_data(self, run: Run) -> PreparedData:
        if run.header.recipe.data.path is not None and run.header.code is None:
            return self._same_data(run.header.recipe, self.own, run)
        with ExitStack() as cleanup:
            self._check_objects(run)
            own = self._enter(run.header.recipe, torch.device("cpu"), run.header.code, None, cleanup)
            return self._same_data(run.header.recipe, own, run)

    def on_progress(self, job: str, share: float) -> None:
        if self.commands.stops:
            raise Cancelled
        self.report(Activity(job, share))

    def _rig(self, parts: Assembly, header: Header, cleanup: ExitStack) -> Rig:
        rig = Rig(parts, header, self.own.extensions, self.commands)
        cleanup.callback(rig.release)
        if self.process_group is not None and self.process_group.rank == 0:
            self._brief_others(self.process_group, header.model_copy(update={"plans": (parts.plan,)}))
        return rig

    def _brief_others(self, process_group: ProcessGroup, header: Header) -> None:
        process_group.order(RankCommand.BUILD)
        process_group.exchange(header.model_dump_json().encode())
        process_group.use(torch.device(header.plans[-1].device))
        for rank, problem in enumerate(process_group.exchange(b"")):
            if problem:
                raise InputError(f"On rank {rank}: {problem.decode()}")

    def _check_objects(self, run: Run) -> None:
        stored = (*run.header.given, *(f"the extension {name}" for name in run.header.extensions))
        if self.own.names() != stored:
            needed, got = (listing(names) or "none" for names in (stored, self.own.names()))
            raise InputError(
                f"Run {run.id} needs the objects that it was trained with ({needed}), and got {got}. "
                "Use trainreel.engine from Python, with the same objects."
            )

    def _announce(self, text: str) -> None:
        self.report(Note(step=0, text=text))

    def _data(self, recipe: Recipe, own: UserObjects) -> PreparedData:
        # A user's module must work on the user's tensors afterwards, so they are not scaled unasked.
        verbatim = (
            (own.model is not None or own.module is not None)
            and own.data is not None
            and recipe.data.scale in ("auto", "none")
        )
        data = self.prepare(open_data(recipe, own.data, verbatim=verbatim), self.on_progress)
        self.on_progress("Building the model", 0)
        return data

    def _same_data(self, recipe: Recipe, own: UserObjects, run: Run) -> PreparedData:
        for key, location in data_paths(recipe).items():
            if not Path(location).exists():
                raise DataMoved(key, location)
        stored = run.header.data
        data = self._data(recipe.changed({"data.companions": stored.companions}), own)
        if (data.description.fingerprint, data.description.rows) != (stored.fingerprint, stored.rows):
            raise DataChanged(run.id)
        if not data.splits:
            return data
        return PreparedData(
            stored, {name: replace(split, preprocessing=stored.preprocessing) for name, split in data.splits.items()}
        )

    def _enter(
        self, recipe: Recipe, device: torch.device, code: Code | None, source: str | None, cleanup: ExitStack
    ) -> UserObjects:
        """Sets this thread up for the run, and runs its code. `source` is where that was just read, if it was."""
        # The presets need no switch on a CPU, and throwing it takes seconds of imports.
        is_plain = device.type == "cpu" and recipe.model.source is None and self.own.model is None
        deterministic = recipe.training.deterministic and not is_plain
        cleanup.enter_context(torch_run_context(device, recipe.training.seed, deterministic=deterministic))
        if code is None:
            return self.own
        trust.require(code, source, agreed=self.trust_code)
        module = cleanup.enter_context(running(code, str(recipe.model.source)))
        return self.own.with_code(module, needs_data=recipe.data.path is None)


def relocated(run: Run, changes: Mapping[str, Any]) -> tuple[Run, dict[str, Any]]:
    """The run with its data where `changes` say that it has moved to, and the other changes."""
    places = {key: value for key, value in changes.items() if key != "schedules" and find_setting(key).key in PATH_KEYS}
    header = run.header.model_copy(update={"recipe": anchored(run.header.recipe.changed(places), Path.cwd())})
    return replace(run, metadata=header), {key: value for key, value in changes.items() if key not in places}


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
