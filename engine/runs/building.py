"""Building a new run or a stored one: its code, its data and its trainer."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import torch

from trainreel.engine.data.prepare.opening import OpenedData, open_data
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.errors import Cancelled, DataChanged, DataMoved, InputError
from trainreel.engine.experiment.events import Activity, EventListener
from trainreel.engine.experiment.records import Code, Header, Note, Run
from trainreel.engine.models import trust
from trainreel.engine.models.backbones import check_download
from trainreel.engine.models.code import gather_code, running_code
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.assembly import Assembler
from trainreel.engine.runs.planning import first_device
from trainreel.engine.runs.user_objects import UserObjects
from trainreel.engine.settings.catalog import PATH_KEYS, find_setting
from trainreel.engine.settings.plan import Plan
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.recipe_files import anchored, data_paths
from trainreel.engine.training.commands import CommandQueue
from trainreel.engine.training.torch_state import torch_run_context
from trainreel.engine.training.trainer import Trainer
from trainreel.engine.training.updaters.process_group import ProcessGroup, RankCommand


@dataclass(frozen=True)
class BuiltRun:
    """A trainer, with the record and the data that it was built from."""

    trainer: Trainer
    header: Header
    data: PreparedData
    plan: Plan
    """The plan as it holds on this machine."""
    _: KW_ONLY
    notes: list[str]
    until: int | None = None
    """A step that the run is taken to, whatever its limits say."""


@dataclass(frozen=True)
class Builder:
    """Builds trainers on this thread. Each holds the thread's torch state until its `cleanup` closes."""

    commands: CommandQueue
    listener: EventListener
    _: KW_ONLY
    user: UserObjects = field(default_factory=UserObjects)
    trust_code: bool = False
    can_ask: bool = False
    """Whether the user can be asked before a download. A program cannot stop for that, so it is only told."""
    prepare: Callable[[OpenedData, ProgressCallback], PreparedData] = OpenedData.prepare
    process_group: ProcessGroup | None = None

    def build_new(self, recipe: Recipe, cleanup: ExitStack, group: str | None = None) -> BuiltRun:
        choice = first_device(recipe, has_ranks=self.process_group is not None)
        if self.user.model is None:
            self._check_download(recipe)
        code = gather_code(str(recipe.model.source)) if recipe.model.is_code else None
        user = self._enter(recipe, choice.device, code, recipe.model.source, cleanup)
        data = self._data(recipe, user)
        recipe = recipe.completed(data.description.preprocessing.task)
        recipe.check()
        assembler = self._assembler(recipe, data, user, cleanup)
        assembler.notes.extend(choice.passed_over)
        trainer, plan, model = assembler.assemble(choice.device, None)
        header = Header(
            recipe=recipe.model_copy(update={"plan": None}),
            data=data.description,
            model=model,
            code=code,
            plans=(plan.model_copy(update={"code": code and code.sha256}),),
            given=self.user.given,
            extensions=self.user.extension_names,
            started=now(),
            group=group,
        )
        self._build_on_other_ranks(header, plan)
        return BuiltRun(trainer, header, data, plan, notes=assembler.notes)

    def build_stored(self, run: Run, plan: Plan, cleanup: ExitStack) -> BuiltRun:
        """Build a stored run by a plan that this machine can follow. Its trainer has still to load a snapshot."""
        self.user.check_same_as(run)
        recipe = run.header.recipe.model_copy(update={"edits": run.edits, "plan": plan})
        recipe.check()
        device = torch.device(plan.device)
        user = self._enter(recipe, device, run.header.code, None, cleanup)
        data = self._same_data(user, run)
        assembler = self._assembler(recipe, data, user, cleanup)
        trainer, plan, _ = assembler.assemble(device, plan)
        self._build_on_other_ranks(run.header, plan)
        return BuiltRun(trainer, run.header, data, plan, notes=assembler.notes)

    def stored_data(self, run: Run) -> PreparedData:
        """Return a stored run's data, running its code only if the data may come from there."""
        recipe, code = run.header.recipe, run.header.code
        if recipe.data.path is not None and code is None:
            return self._same_data(self.user, run)
        self.user.check_same_as(run)
        with ExitStack() as cleanup:
            return self._same_data(self._enter(recipe, torch.device("cpu"), code, None, cleanup), run)

    def on_progress(self, job: str, share: float) -> None:
        if self.commands.stops:
            raise Cancelled
        self.listener(Activity(job, share))

    def _check_download(self, recipe: Recipe) -> None:
        try:
            check_download(recipe.model, agreed=self.trust_code)
        except trust.UntrustedDownload as refusal:
            if self.can_ask:
                raise
            text = f"The recipe names {recipe.model.source}, whose weights are now downloaded from {refusal.origin}."
            self.listener(Note(step=0, text=text, is_warning=True))

    def _assembler(self, recipe: Recipe, data: PreparedData, user: UserObjects, cleanup: ExitStack) -> Assembler:
        ranks = self.process_group
        return Assembler(recipe, data, user, cleanup, ranks, listener=self.listener, on_progress=self.on_progress)

    def _build_on_other_ranks(self, header: Header, plan: Plan) -> None:
        """On rank 0, have every other rank build the same run. `run_worker_rank` is their side of this."""
        ranks = self.process_group
        if ranks is None or ranks.rank != 0:
            return
        ranks.command(RankCommand.BUILD)
        ranks.all_gather(header.model_copy(update={"plans": (plan,)}).model_dump_json().encode())
        if reason := ranks.use(torch.device(plan.device)):
            raise InputError(
                f"The run cannot be shared among ranks on {plan.device.upper()}, since {reason}. "
                "Start fewer ranks, or a run whose training.device is cpu."
            )
        for rank, problem in enumerate(ranks.all_gather(b"")):
            if problem:
                raise InputError(f"On rank {rank}: {problem.decode()}")

    def _data(self, recipe: Recipe, user: UserObjects) -> PreparedData:
        # A user's module must work on the user's tensors afterwards, so they are not scaled unasked.
        has_user_module = user.model is not None or user.module is not None
        as_given = has_user_module and user.data is not None and recipe.data.scale in ("auto", "none")
        data = self.prepare(open_data(recipe, user.data, verbatim=as_given), self.on_progress)
        self.on_progress("Building the model", 0)
        return data

    def _same_data(self, user: UserObjects, run: Run) -> PreparedData:
        """Return the data as the stored run read it, or refuse it if it has moved or changed."""
        for key, location in data_paths(run.header.recipe).items():
            if not Path(location).exists():
                raise DataMoved(key, location)
        stored = run.header.data
        as_found: dict[str, Any] = {"data.companions": stored.companions}
        if stored.preprocessing.is_table:  # its guess may rest on a file that has since come or gone
            as_found["data.target"] = stored.preprocessing.target
        if run.header.recipe.model.is_pretrained and (image := stored.preprocessing.image):  # timm's word may change
            as_found["data.image_size"] = (image.height, image.width)
        data = self._data(run.header.planned_recipe.changed(as_found), user)
        if (data.description.fingerprint, data.description.rows) != (stored.fingerprint, stored.rows):
            raise DataChanged(run.id)
        splits = {name: replace(split, preprocessing=stored.preprocessing) for name, split in data.splits.items()}
        return replace(data, description=stored, splits=splits)

    def _enter(
        self, recipe: Recipe, device: torch.device, code: Code | None, source: str | None, cleanup: ExitStack
    ) -> UserObjects:
        """Set this thread up for the run, and run its code. `source` is where that was just read from, if it was."""
        # The presets need no switch on a CPU, and throwing it takes seconds of imports.
        is_plain = device.type == "cpu" and recipe.model.source is None and self.user.model is None
        deterministic = recipe.training.deterministic and not is_plain
        cleanup.enter_context(torch_run_context(device, recipe.training.seed, deterministic=deterministic))
        if code is None:
            return self.user
        trust.require(code, source, agreed=self.trust_code)
        module = cleanup.enter_context(running_code(code, str(recipe.model.source)))
        return self.user.with_code(module, needs_data=recipe.data.path is None)


def relocated(run: Run, changes: Mapping[str, Any]) -> tuple[Run, dict[str, Any]]:
    """Return the run with its data where `changes` say that it has moved to, and the other changes."""
    places = {key: value for key, value in changes.items() if key != "schedules" and find_setting(key).key in PATH_KEYS}
    header = run.header.model_copy(update={"recipe": anchored(run.header.recipe.changed(places), Path.cwd())})
    return replace(run, metadata=header), {key: value for key, value in changes.items() if key not in places}


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
