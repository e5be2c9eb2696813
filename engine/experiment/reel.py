"""Reading an experiment's runs, and every change to it other than recording a run."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from struct import error as StructError

from safetensors import SafetensorError

from trainreel.engine.errors import InputError, listing
from trainreel.engine.experiment import store
from trainreel.engine.experiment.anchor import Anchor
from trainreel.engine.experiment.locating import lacks_files, located
from trainreel.engine.experiment.lock import holding, is_held
from trainreel.engine.experiment.metrics import Artifact, MetricBlock, MetricHistory
from trainreel.engine.experiment.records import (
    AnyHeader,
    BaseHeader,
    Group,
    Header,
    Label,
    Measurement,
    Note,
    Outcome,
    Record,
    Run,
    parse_header,
)
from trainreel.engine.experiment.tables import Body, Damaged, Key, Table, Transaction
from trainreel.engine.settings.recipe import Edit, Recipe
from trainreel.engine.settings.recipe_files import anchored, relative_paths

_SNAPSHOTS_LISTED = 12
_RUNS_AT_ONCE = 100  # a reader holds up the next commit


@dataclass(frozen=True)
class Reel:
    """An experiment file. It keeps nothing open: each method is a transaction of its own."""

    path: Path

    def run_ids(self) -> list[int]:
        with self.reading() as transaction:
            return _run_ids(transaction)

    def run(self, number: int | None = None) -> Run:
        """Return a run, the newest by default. Its data paths point to where the data is now, if it can be found."""
        with self.reading() as transaction:
            return read_run(transaction, number)

    def runs(self, numbers: Iterable[int] | None = None) -> list[Run]:
        """Return these runs, by default all. Any that the file does not have, or no longer has, is left out."""
        wanted = self.run_ids() if numbers is None else list(numbers)
        found: list[Run] = []
        for start in range(0, len(wanted), _RUNS_AT_ONCE):
            with self.reading() as transaction:
                batch = wanted[start : start + _RUNS_AT_ONCE]
                found += [read_run(transaction, number) for number in batch if _has_run(transaction, number)]
        return found

    def runs_of(self, group: str) -> list[Run]:
        return self.runs(number for number, header in self.base_headers().items() if header.group == group)

    def base_headers(self) -> dict[int, BaseHeader]:
        """Return each run's origin, group and place, which is far quicker than reading the runs."""
        with self.reading() as transaction:
            bodies = {run: transaction.get_one("headers", run) for run in _run_ids(transaction)}
            return {run: BaseHeader.model_validate_json(body) for run, body in bodies.items()}

    def abandoned(self) -> int | None:
        """Return the run whose writer died, if nothing has been trained in the file since."""
        with self.reading() as transaction:
            return None if is_held(self.path) else max(transaction.unfinished(), default=None)

    def live_runs(self) -> list[int]:
        with self.reading() as transaction:
            return [run for run in transaction.unfinished() if transaction.has_writer(run)]

    def training(self) -> int | None:
        """Return the newest run that some process is training now."""
        return max(self.live_runs(), default=None)

    def history(self, run: int) -> MetricHistory:
        with self.reading() as transaction:
            return MetricHistory(read_blocks(transaction, run))

    def snapshot_steps(self, run: int) -> list[int]:
        with self.reading() as transaction:
            return [step for step in transaction.sizes("snapshots", run) if isinstance(step, int)]

    def check_snapshot(self, run: int, step: int) -> None:
        """Raise an `InputError` that lists the nearest snapshots, unless the run has one at this step."""
        steps = self.snapshot_steps(run)
        if not steps:
            raise InputError(f"Run {run} has no snapshot yet. Wait for its first.")
        if step not in steps:
            nearest = sorted(sorted(steps, key=lambda kept: abs(kept - step))[:_SNAPSHOTS_LISTED])
            others = f", which are the nearest of its {len(steps):,}" if len(nearest) < len(steps) else ""
            raise InputError(f"Run {run} has no snapshot at step {step}. Choose {listing(nearest, 'or')}{others}.")

    def snapshot(self, run: int, step: int) -> bytes:
        with self.reading() as transaction:
            return transaction.get_one("snapshots", run, step)

    def artifact(self, run: int, name: str) -> Artifact | None:
        with self.reading() as transaction:
            is_stored = name in read_outcome(transaction, run).artifacts
            return Artifact.from_bytes(transaction.get_one("artifacts", run, name)) if is_stored else None

    def keep_artifact(self, run: int, name: str, artifact: Artifact) -> None:
        """Store an artifact with a run, live or not, in place of any other of that name."""
        with store.transaction(self.path, write=True) as transaction:
            read_run(transaction, run)  # which refuses a run that is not there
            put_artifact(transaction, run, name, artifact.to_bytes())

    def groups(self) -> dict[str, Group]:
        with self.reading() as transaction:
            names = transaction.sizes("groups", 0)
            return {name: Group.model_validate_json(transaction.get_one("groups", 0, name)) for name in names}

    def keep_group(self, name: str, group: Group) -> None:
        with store.transaction(self.path, write=True) as transaction:
            rewrite(transaction, "groups", 0, group, name)

    def relabel(self, run: int, label: Label) -> None:
        """Replace a run's label. This needs no lock, since no recorder writes a label after its first commit."""
        with store.transaction(self.path, write=True) as transaction:
            if _has_run(transaction, run):
                rewrite(transaction, "labels", run, label)

    def relocate(self, setting: str, old: str, new: Path) -> None:
        """Give the new place to every run that had its data at the old one. The caller holds the file's lock."""
        headers = {run.id: run.metadata for run in self.runs()}
        with store.transaction(self.path, write=True) as transaction:
            for number, header in headers.items():
                if isinstance(header, Header) and header.recipe[setting] == old:
                    recipe = header.recipe.changed({setting: new.resolve()})
                    write_header(transaction, number, header.model_copy(update={"recipe": recipe}), self.path)

    def delete(self, run: int) -> None:
        """Delete a run that is not live, and move its branches up the tree. The caller holds the file's lock."""
        deleted = self.run(run).metadata
        headers = self.base_headers()
        branches = self.runs(number for number, header in headers.items() if header.origin and header.origin.run == run)
        with holding(self.path, run), store.transaction(self.path, write=True) as transaction:
            transaction.drop_run(run)
            if deleted.group and [header.group for header in headers.values()].count(deleted.group) == 1:
                transaction.drop("groups", 0, deleted.group)
            for branch in branches:
                header, above = branch.metadata, deleted.origin
                assert header.origin is not None
                moved = above and above.model_copy(update={"step": min(above.step, header.origin.step)})
                write_header(transaction, branch.id, header.model_copy(update={"origin": moved}), self.path)

    def draft(self) -> Recipe | None:
        """Return the settings that were in the window when it last saved, if no run has started since."""
        with self.reading() as transaction:
            row = transaction.execute("SELECT recipe FROM drafts").fetchone()
            return anchored(Recipe.model_validate_json(row[0]), self.path.resolve().parent) if row else None

    def keep_draft(self, recipe: Recipe) -> None:
        """Store the window's settings. Unchanged ones are not written, so merely viewing a file never changes it."""
        stored = self.draft()
        if stored is None or recipe != stored or not (stored.is_written_in_full or recipe.set_keys == stored.set_keys):
            portable = recipe.changed(relative_paths(recipe, self.path.parent))
            with store.transaction(self.path, write=True) as transaction:
                transaction.execute("DELETE FROM drafts")
                # Only what is set, so that a preset can still fill in the rest.
                transaction.execute("INSERT INTO drafts VALUES (?)", (portable.model_dump_json(exclude_unset=True),))

    def save_as(self, destination: Path, lost: Anchor | None = None) -> None:
        """Copy the experiment. Whatever was at the destination stays whole unless the copy succeeds.

        If the file is no longer at its path, `lost` is what still holds it open.
        """
        with store.replacing(destination) as scratch:
            if lost is None:
                store.copy(self.path, scratch)
            else:
                lost.copy(scratch)
            with self._parsing(), store.transaction(scratch, write=True) as transaction:
                transaction.path = self.path  # which the data's paths are still relative to
                transaction.execute("DELETE FROM drafts")
                for number in _run_ids(transaction):
                    header = read_run(transaction, number).metadata
                    if isinstance(header, Header) and lacks_files(header):  # they may have moved with the folder
                        header = located(header, destination)
                    write_header(transaction, number, header, destination)

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        """Open a transaction in which a record that cannot be parsed counts as damage."""
        with self._parsing(), store.transaction(self.path) as transaction:
            yield transaction

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, SafetensorError, StructError) as error:
            raise Damaged(self.path, "a record in it cannot be understood") from error


def is_experiment(location: str | Path) -> bool:
    return Path(location).suffix.lower() == store.SUFFIX


def check_experiment_name(path: Path) -> None:
    if not is_experiment(path):
        raise InputError(f"An experiment's name ends in {store.SUFFIX}, which {path.name} does not. Change it.")


def read_outcome(transaction: Transaction, run: int) -> Outcome:
    return Outcome.model_validate_json(transaction.get_one("outcomes", run))


def read_blocks(transaction: Transaction, run: int, after: int = 0) -> Iterator[MetricBlock]:
    """Yield the blocks of metrics from the one after this step to the run's last. Only one is in memory at a time."""
    gap = f"run {run} has a gap in its steps"
    query = "SELECT DISTINCT step FROM metrics WHERE run = ? AND step > ? ORDER BY step"
    reached = after
    for (key,) in transaction.execute(query, (run, after)).fetchall():
        for block in map(MetricBlock.from_bytes, transaction.get("metrics", run, key, key)):
            if block.first != reached + 1:
                raise Damaged(transaction.path, gap)
            reached = block.last
            yield block
    if reached != read_outcome(transaction, run).steps:
        raise Damaged(transaction.path, gap)


def read_run(transaction: Transaction, number: int | None) -> Run:
    """Return a run, by default the newest. One whose writer has died is given as interrupted."""
    path = transaction.path
    number = _chosen_run(transaction, number)
    header = parse_header(transaction.get_one("headers", number))
    outcome = read_outcome(transaction, number)
    if outcome.tally != transaction.tally(number):
        raise Damaged(path, f"the edits, measurements or notes of run {number} are not those that were written")
    # A writer cannot commit its end while this transaction is open, so one that is gone now has died.
    if outcome.stop_reason == "interrupted" or not (outcome.stop_reason or transaction.has_writer(number)):
        message = "The run was interrupted."
        if isinstance(header, Header):
            message += f" It goes on from its snapshot at step {outcome.saved_step:,} when resumed."
        outcome = outcome.model_copy(update={"stop_reason": "interrupted", "message": message, "paused": False})
    if isinstance(header, Header):
        header = located(header, path)
    edits = tuple(map(Edit.model_validate_json, transaction.get("edits", number)))
    measurements = tuple(map(Measurement.model_validate_json, transaction.get("measurements", number)))
    if outcome.closing:
        measurements += (outcome.closing,)
    notes = tuple(map(Note.model_validate_json, transaction.get("notes", number)))
    notes += tuple(Note(step=outcome.steps, text=text) for text in (outcome.test_caveat, outcome.verdict) if text)
    label = Label.model_validate_json(transaction.get_one("labels", number))
    return Run(number, header, outcome, edits=edits, measurements=measurements, notes=notes, label=label)


def add_run(transaction: Transaction, name: str, outcome: Outcome) -> int:
    """Add a run with its label and its outcome, and return its number. The caller writes its header."""
    run = transaction.execute("INSERT INTO runs DEFAULT VALUES").lastrowid or 0
    rewrite(transaction, "labels", run, Label(name=name))
    rewrite(transaction, "outcomes", run, outcome)
    return run


def put_artifact(transaction: Transaction, run: int, name: str, body: Body) -> None:
    names = {*read_outcome(transaction, run).artifacts, name}
    transaction.drop("artifacts", run, name)
    transaction.put("artifacts", run, name, body)
    update_outcome(transaction, run, artifacts=tuple(sorted(names)))


def write_header(transaction: Transaction, run: int, header: AnyHeader, home: Path) -> None:
    """Store a header, with its data paths relative to the file at `home`."""
    if isinstance(header, Header):
        header = header.model_copy(update={"relative_paths": relative_paths(header.recipe, home.parent)})
    rewrite(transaction, "headers", run, header)


def update_outcome(transaction: Transaction, run: int, **changes: object) -> None:
    """Change fields of a run's stored outcome, and keep the list of unfinished runs in step with it."""
    outcome = read_outcome(transaction, run).model_copy(update=changes)
    rewrite(transaction, "outcomes", run, outcome)
    transaction.mark_unfinished(run, outcome.stop_reason is None)


def rewrite(transaction: Transaction, table: Table, run: int, record: Record, key: Key = 0) -> None:
    """Store a record in place of any other with the same run and key."""
    transaction.drop(table, run, key)
    transaction.put(table, run, key, record.model_dump_json().encode())


def _run_ids(transaction: Transaction) -> list[int]:
    numbers = transaction.runs()
    if numbers != [run for (run,) in transaction.execute("SELECT DISTINCT run FROM headers ORDER BY run").fetchall()]:
        raise Damaged(transaction.path, "its list of runs does not match its records")
    return numbers


def _has_run(transaction: Transaction, number: int) -> bool:
    query = "SELECT 1 FROM runs WHERE id = ?"
    return isinstance(number, int) and 0 < number < 2**63 and bool(transaction.execute(query, (number,)).fetchall())


def _chosen_run(transaction: Transaction, number: int | None) -> int:
    """Return this run's number, or the newest's. All runs are listed only if that one is missing or in doubt."""
    [(newest,)] = transaction.execute("SELECT max(run) FROM headers").fetchall()
    is_in_step = transaction.execute("SELECT max(id) FROM runs").fetchall() == [(newest,)]
    if is_in_step and _has_run(transaction, chosen := newest if number is None else number):
        return chosen
    name, numbers = transaction.path.name, _run_ids(transaction)
    if not numbers:
        raise InputError(f"{name} has no runs yet. Train one first.")
    if number is not None and number not in numbers:
        raise InputError(f"{name} has no run {number}. Choose {listing(numbers, 'or')}.")
    return number or numbers[-1]
