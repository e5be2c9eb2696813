"""Building a new run or a stored one: its code, its data and its trainer."""

from collections.abc import Callable, Container, Mapping
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from trainreel.engine.data.datasets.arrays import as_source
from trainreel.engine.data.datasets.workers import Workers, reading_errors
from trainreel.engine.data.prepare.datasets import DatasetData
from trainreel.engine.data.prepare.fixing import Fixer
from trainreel.engine.data.prepare.opening import OpenedData
from trainreel.engine.data.prepare.prepared import PreparedData, RowsToScore
from trainreel.engine.data.seeding import python_and_numpy_kept, seed_python_and_numpy
from trainreel.engine.data.source import Source
from trainreel.engine.errors import Cancelled, DataChanged, DataMoved, InputError, Unfit
from trainreel.engine.experiment.events import Activity, EventListener
from trainreel.engine.experiment.records import Code, Header, Note, Run, now
from trainreel.engine.models import trust
from trainreel.engine.models.backbones import check_download
from trainreel.engine.models.code import gather_code, has_changed, running_code
from trainreel.engine.monitoring.fixes import fixes_at
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.assembly import Assembler
from trainreel.engine.runs.given_data import read_datasets, stays_in_datasets, with_loader_settings
from trainreel.engine.runs.lightning.binding import with_lightning_data
from trainreel.engine.runs.lightning.hooks import lightning_class_in, trains_itself
from trainreel.engine.runs.offer import backbone_offer, rough_score_note
from trainreel.engine.runs.planning import first_device
from trainreel.engine.runs.signatures import NEWER_NAMES
from trainreel.engine.runs.tuning import open_filled, shape_of
from trainreel.engine.runs.user_objects import UserObjects
from trainreel.engine.settings.catalog import PATH_KEYS, find_setting
from trainreel.engine.settings.plan import Plan
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.recipe_files import anchored, data_paths
from trainreel.engine.settings.tuned.filling import Filling, Own
from trainreel.engine.tasks.other_task import OtherTask
from trainreel.engine.training.commands import CommandQueue
from trainreel.engine.training.torch_state import torch_run_context
from trainreel.engine.training.trainer import Trainer
from trainreel.engine.training.updaters.process_group import ProcessGroup, RankCommand


@dataclass(frozen=True)
class BuiltRun:
    """A trainer, with the record that it was built from."""

    trainer: Trainer
    header: Header
    plan: Plan
    """The plan as it holds on this machine."""
    _: KW_ONLY
    notes: list[str]
    warnings: list[str] = field(default_factory=list)
    """Notes that a Python program is told of too."""
    until: int | None = None
    """A step that the run is taken to, whatever its limits say."""

    @property
    def data(self) -> PreparedData:
        """The data as the trainer has it now, which is with the fixes that are in force."""
        return self.trainer.updater.data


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
    workers: Workers = field(default_factory=Workers)
    new_rows: RowsToScore | None = None
    """New data that a stored run is built with in place of its own, which then need not be at hand."""

    def build_new(self, recipe: Recipe, cleanup: ExitStack, *, code: Code | None = None) -> BuiltRun:
        """Build a new run. If a model file has something under a known name that does not fit, it is ignored.

        `code` is the file's source as an earlier run had it, which is taken in place of what is on disk now.
        """
        if self.user.model is None:
            self._check_download(recipe)
        if code is not None and has_changed(code, str(recipe.model.source)):
            trust.require(code, None, agreed=self.trust_code)  # the trust in a path is not for stored source
        elif recipe.model.is_code:
            code = gather_code(str(recipe.model.source))
        unfit: list[Unfit] = []
        corrections: list[str] = []
        while True:
            wanted = set(NEWER_NAMES if recipe.code_rules > 1 else ()) - {each.name for each in unfit}
            try:
                with ExitStack() as attempt:
                    built = self._attempt(recipe, code, wanted, attempt)
                    cleanup.enter_context(attempt.pop_all())
                    warnings = [*(each.note for each in unfit), *built.warnings]
                    return replace(built, notes=[*built.notes, *corrections], warnings=warnings)
            except OtherTask as other:  # at most once, since the task is then no guess
                recipe, corrections = recipe.changed({"data.task": other.task}), [other.note]
            except Unfit as error:
                if code is None or error.name not in wanted or error.name in self.user.given:
                    raise
                unfit.append(error)
            except InputError:
                if unfit:  # the file is of no use without it, so it was meant
                    raise unfit[0] from None
                raise

    def build_stored(self, run: Run, plan: Plan, cleanup: ExitStack) -> BuiltRun:
        """Build a stored run by a plan that this machine can follow. Its trainer has still to load a snapshot."""
        self.user.check_same_as(run, needs_data=self.new_rows is None)
        recipe = run.header.recipe.model_copy(update={"edits": run.edits, "plan": plan})
        recipe.check()
        device = torch.device(plan.device)
        user = self._enter_stored(run, device, cleanup)
        data = self.new_rows or self._reread_data(user, run, cleanup)
        assembler = self._assembler(recipe, data, user, cleanup)
        trainer, plan, _ = assembler.assemble(device, plan)
        self._build_on_other_ranks(run.header, plan)
        return BuiltRun(trainer, run.header, plan, notes=assembler.notes)

    def stored_data(self, run: Run) -> PreparedData:
        """Return a stored run's data with its latest fixes. Its code is run only if the data may come from there."""
        return Fixer(self._data_as_given(run)).fixed(fixes_at(run))

    def _data_as_given(self, run: Run) -> PreparedData:
        if self.new_rows is not None:
            return self.new_rows
        with ExitStack() as cleanup:
            if run.header.recipe.data.path is not None and run.header.code is None:
                return self._reread_data(self.user, run, cleanup)
            self.user.check_same_as(run)
            return self.for_looking()._reread_data(self._enter_stored(run, torch.device("cpu"), cleanup), run, cleanup)

    def for_looking(self) -> "Builder":
        """Return a builder for views. It leaves the user's objects as they are, and starts no slow worker processes."""
        return replace(self, user=replace(self.user, are_left_alone=True), workers=Workers(are_allowed=False))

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

    def _attempt(self, recipe: Recipe, code: Code | None, wanted: Container[str], cleanup: ExitStack) -> BuiltRun:
        """Try once to build a new run, taking from a model file only the `wanted` of `NEWER_NAMES`."""
        choice, digests = first_device(recipe, has_ranks=self.process_group is not None), self.user.digests()
        if code is not None:
            trust.require(code, recipe.model.source, agreed=self.trust_code)
        user, warnings = self._enter(recipe, choice.device, code, wanted, cleanup)
        asked = recipe
        recipe, on_loader = with_loader_settings(recipe, user)
        data, filling = self._data(Filling(recipe, _own(user)), user, cleanup)
        shape = shape_of(data.description)
        filling = filling.after_scan(shape)
        if isinstance(data, DatasetData):
            warnings += data.description.warnings
        elif "collate_fn" in user.named and not isinstance(user.data, Mapping):
            raise Unfit("collate_fn", "the data is a file, whose batches need no collating", "Give a Dataset.")
        assembler = self._assembler(filling.recipe, data, user, cleanup)
        preset_notes = filling.note(shape), rough_score_note(data.description, recipe)
        assembler.notes.extend([*filter(None, preset_notes), *choice.passed_over])
        # Where the user can be asked, which is in the window, the offer has a button instead.
        if not (self.can_ask or filling.own.model) and (offer := backbone_offer(data.description, recipe)):
            assembler.notes.append(offer.in_terminal())
        if not self.can_ask:
            assembler.notes.extend(offer.in_terminal() for offer in data.description.offers)
        trainer, plan, model = assembler.assemble(choice.device, None)
        data = assembler.data
        has_users_parts = user.has_code or code or user.data
        left_to_code = _left_to_code(asked, assembler.recipe) if has_users_parts else ()
        header = Header(
            recipe=assembler.recipe.model_copy(update={"plan": None}),
            data=data.description,
            model=model,
            code=code,
            plans=(plan.model_copy(update={"code": code and code.sha256}),),
            given=self.user.given,
            extensions=self.user.extension_names,
            taken=user.taken,
            left_to_code=tuple(key for key in left_to_code if key not in filling.keys),
            set_by_user=asked.set_keys,
            set_by_preset=filling.keys,
            digests=digests,
            started=now(),
        )
        self._build_on_other_ranks(header, plan)
        warnings += [*on_loader, *assembler.warnings]
        return BuiltRun(trainer, header, plan, notes=assembler.notes, warnings=warnings)

    def _data(self, filling: Filling, user: UserObjects, cleanup: ExitStack) -> tuple[PreparedData, Filling]:
        """Return the data, and the recipe with what its preset chose for reading it."""
        data: PreparedData
        recipe = filling.recipe
        if stays_in_datasets(recipe, user):
            data = read_datasets(recipe, user, cleanup, self.on_progress, self.workers)
        else:
            # A user's module must work on the user's tensors afterwards, so they are not scaled unasked.
            as_given = user.has_own_model and user.data is not None and recipe.data.scale in ("auto", "none")
            opened, filling = open_filled(filling, _as_arrays(user), verbatim=as_given)
            data = self.prepare(opened, self.on_progress)
        self.on_progress("Building the model", 0)
        return data, filling

    def _reread_data(self, user: UserObjects, run: Run, cleanup: ExitStack) -> PreparedData:
        """Return the data as the stored run read it, or refuse it if it has moved or changed."""
        for key, location in data_paths(run.header.recipe).items():
            if not Path(location).exists():
                raise DataMoved(key, location)
        stored = run.header.data
        as_found: dict[str, Any] = {"data.companions": stored.companions, **stored.preprocessing.window_settings}
        if stored.preprocessing.is_table:  # its guess may rest on a file that has since come or gone
            as_found["data.target"] = stored.preprocessing.target
        if recording := stored.preprocessing.recording:  # a table that is put beside them would be read instead
            as_found |= {"data.format": "recordings", "data.time": recording.time or None}
            as_found |= {"data.inputs": recording.channels, "data.history": recording.length}
        if run.header.recipe.model.is_pretrained and (image := stored.preprocessing.image):  # timm's word may change
            as_found["data.image_size"] = (image.height, image.width)
        data, _ = self._data(Filling(run.header.planned_recipe.changed(as_found)), user, cleanup)
        if (data.description.fingerprint, data.description.rows) != (stored.fingerprint, stored.rows):
            raise DataChanged(run.id)
        splits = {name: replace(split, preprocessing=stored.preprocessing) for name, split in data.splits.items()}
        return replace(data, description=stored, splits=splits)

    def _enter_stored(self, run: Run, device: torch.device, cleanup: ExitStack) -> UserObjects:
        header = run.header
        if header.code is not None:
            trust.require(header.code, None, agreed=self.trust_code)
        return self._enter(header.planned_recipe, device, header.code, header.taken, cleanup)[0]

    def _enter(
        self, recipe: Recipe, device: torch.device, code: Code | None, wanted: Container[str], cleanup: ExitStack
    ) -> tuple[UserObjects, list[str]]:
        """Set this thread up for the run, and run its code, which must be trusted. See `UserObjects.with_code`."""
        user, notes = self.user, list[str]()
        if recipe.code_rules == 1:  # which read a Dataset before the run's seed was set
            user = replace(user, data=_as_arrays(user))
        elif user.has_code or code is not None or user.data is not None:
            cleanup.enter_context(python_and_numpy_kept())
            seed_python_and_numpy(recipe.training.seed, 0)
        # The built-in networks need no switch on a CPU, and throwing it takes seconds of imports.
        is_plain = device.type == "cpu" and recipe.model.source is None and user.model is None
        deterministic = recipe.training.deterministic and not is_plain
        cleanup.enter_context(torch_run_context(device, recipe.training.seed, deterministic=deterministic))
        module = None if code is None else cleanup.enter_context(running_code(code, str(recipe.model.source)))
        if recipe.code_rules > 1 and not user.functions.has_loss:
            kind = lightning_class_in(module, code.name) if module and code else type(user.model)
            user = replace(user, lightning_class=kind if trains_itself(kind) else None)
        if module is not None:
            needs_data = recipe.data.path is None and self.new_rows is None
            user, notes = user.with_code(module, wanted, needs_data=needs_data)
        return with_lightning_data(user, recipe), notes


def _own(user: UserObjects) -> Own:
    """Return which parts the user has brought, whose settings the preset must leave alone."""
    has_optimizer = user.configure_optimizers is not None or user.lightning_class is not None
    has_model = user.has_own_model or user.has_step or user.functions.has_loss
    has_loader = isinstance(user.data, Mapping) and isinstance(user.data["train"], torch.utils.data.DataLoader)
    return Own(model=has_model, optimizer=has_optimizer, loader=has_loader)


def _left_to_code(asked: Recipe, completed: Recipe) -> tuple[str, ...]:
    """Return the keys that the user left unset, and whose values may therefore have come from their code."""
    is_named = asked.optimizer.kind is not None and not asked.method.is_users  # whose numbers are its defaults
    keys = filter(asked.leaves_open, completed.settings)
    return tuple(key for key in keys if not (is_named and key.startswith("optimizer.")))


def _as_arrays(user: UserObjects) -> Source | None:
    if not isinstance(user.data, Mapping):
        return user.data
    with reading_errors():
        return as_source(user.data, user.collate_fn)


def relocated(run: Run, changes: Mapping[str, Any]) -> tuple[Run, dict[str, Any]]:
    """Return the run with its data where `changes` say that it has moved to, and the other changes."""
    places = {key: value for key, value in changes.items() if key != "schedules" and find_setting(key).key in PATH_KEYS}
    header = run.header.model_copy(update={"recipe": anchored(run.header.recipe.changed(places), Path.cwd())})
    return replace(run, metadata=header), {key: value for key, value in changes.items() if key not in places}
