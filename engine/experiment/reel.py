"""Reading an experiment's runs, and saving the experiment under another name."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from struct import error as StructError
from typing import get_args

from safetensors import SafetensorError

from trainreel.engine.errors import InputError, listing
from trainreel.engine.experiment import store
from trainreel.engine.experiment.lock import is_held
from trainreel.engine.experiment.metrics import MetricBlock, MetricHistory
from trainreel.engine.experiment.records import Header, Label, Measurement, Note, Outcome, Record, Run
from trainreel.engine.experiment.store import Damaged, Table, Transaction
from trainreel.engine.files import replacing
from trainreel.engine.settings.recipe import Edit, Recipe
from trainreel.engine.settings.recipe_files import anchored, file_paths, relative_paths, split_source


@dataclass(frozen=True)
class Reel:
    path: Path

    def run_ids(self) -> list[int]:
        with self.reading() as rows:
            return run_ids(rows)

    def run(self, number: int | None = None) -> Run:
        """The newest, unless one is named. Its data paths point to where the data is now, if it can be found."""
        held = is_held(self.path)
        with self.reading() as rows:
            numbers = run_ids(rows)
            if not numbers:
                raise InputError(f"{self.path.name} has no runs yet. Train one first.")
            if number is not None and number not in numbers:
                raise InputError(f"{self.path.name} has no run {number}. Choose {listing(numbers, 'or')}.")
            run = read_run(rows, number or numbers[-1])
        return run if held else _as_abandoned(run)

    def abandoned(self) -> int | None:
        """The run whose trainer died, if nothing has been trained in the file since."""
        return None if is_held(self.path) else self._open_run()

    def training(self) -> int | None:
        """The run that some process is training now."""
        return self._open_run() if is_held(self.path) else None

    def history(self, run: int) -> MetricHistory:
        with self.reading() as rows:
            blocks = [MetricBlock.from_bytes(body) for body in rows.get("metrics", run)]
            steps = read_outcome(rows, run).steps
        if [*(block.first for block in blocks), steps + 1] != [1, *(block.last + 1 for block in blocks)]:
            raise Damaged(self.path, f"run {run} has a gap in its steps")
        return MetricHistory(blocks)

    def snapshot_steps(self, run: int) -> list[int]:
        with self.reading() as rows:
            return [step for step in rows.sizes("snapshots", run) if isinstance(step, int)]

    def snapshot(self, run: int, step: int) -> bytes:
        with self.reading() as rows:
            return rows.one("snapshots", run, step)

    def relabel(self, run: int, label: Label) -> None:
        """It needs no lock, since no trainer writes a label after its first commit."""
        with store.transaction(self.path, write=True) as rows:
            if run in run_ids(rows):
                rewrite(rows, "labels", run, label)

    def relocate(self, setting: str, old: str, new: Path) -> None:
        """For the holder of the lock: every run that had its data at the old place gets the new."""
        headers = {number: self.run(number).header for number in self.run_ids()}
        with store.transaction(self.path, write=True) as rows:
            for number, header in headers.items():
                if header.recipe[setting] == old:
                    recipe = header.recipe.changed({setting: new.resolve()})
                    write_header(rows, number, header.model_copy(update={"recipe": recipe}), self.path)

    def delete(self, run: int) -> None:
        """For the holder of the lock. A branch has its own copy of all that it needs, so it only moves up the tree."""
        runs = {number: self.run(number) for number in self.run_ids()}
        above = self.run(run).header.origin
        with store.transaction(self.path, write=True) as rows:
            for table in get_args(Table):
                rows.drop(table, run)
            rows.execute("DELETE FROM runs WHERE id = ?", (run,))
            for other in runs.values():
                if (origin := other.header.origin) and origin.run == run:
                    moved = above and above.model_copy(update={"step": min(above.step, origin.step)})
                    write_header(rows, other.id, other.header.model_copy(update={"origin": moved}), self.path)

    def draft(self) -> Recipe | None:
        """The settings that were in the window when it last saved, if no run has started since."""
        with self.reading() as rows:
            row = rows.execute("SELECT recipe FROM drafts").fetchone()
            return anchored(Recipe.model_validate_json(row[0]), self.path.resolve().parent) if row else None

    def keep_draft(self, recipe: Recipe) -> None:
        with store.transaction(self.path, write=True) as rows:
            rows.execute("DELETE FROM drafts")
            portable = recipe.changed(relative_paths(recipe, self.path.parent))
            rows.execute("INSERT INTO drafts VALUES (?)", (portable.model_dump_json(),))

    def save_as(self, destination: Path) -> None:
        """Whatever was at the destination stays whole unless the copy succeeds."""
        headers = {number: self.run(number).header for number in self.run_ids()}
        with replacing(destination) as scratch:
            store.copy(self.path, scratch)
            with store.transaction(scratch, write=True) as rows:
                rows.execute("DELETE FROM drafts")
                for number, header in headers.items():
                    write_header(rows, number, header, destination)
            # A journal left by a killed writer of the old file would be rolled back into the new one.
            destination.with_name(f"{destination.name}-journal").unlink(missing_ok=True)

    def _open_run(self) -> int | None:
        with self.reading() as rows:
            return max((run for run in run_ids(rows) if read_outcome(rows, run).stop_reason is None), default=None)

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        try:
            with store.transaction(self.path) as rows:
                yield rows
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, SafetensorError, StructError) as error:
            raise Damaged(self.path, "a record in it cannot be understood") from error


def is_experiment(location: str | Path) -> bool:
    return Path(location).suffix.lower() == store.SUFFIX


def run_ids(rows: Transaction) -> list[int]:
    numbers = rows.execute("SELECT id FROM runs ORDER BY id").fetchall()
    if numbers != rows.execute("SELECT DISTINCT run FROM headers ORDER BY run").fetchall():
        raise Damaged(rows.path, "its list of runs does not match its records")
    return [number for (number,) in numbers]


def read_outcome(rows: Transaction, run: int) -> Outcome:
    return Outcome.model_validate_json(rows.one("outcomes", run))


def read_run(rows: Transaction, number: int) -> Run:
    header = Header.model_validate_json(rows.one("headers", number))
    outcome = read_outcome(rows, number)
    if outcome.tally != rows.tally(number):
        raise Damaged(rows.path, f"the edits, measurements or notes of run {number} are not those that were written")
    measurements = [Measurement.model_validate_json(body) for body in rows.get("measurements", number)]
    return Run(
        number,
        _located(header, rows.path),
        outcome,
        tuple(Edit.model_validate_json(body) for body in rows.get("edits", number)),
        (*measurements, *filter(None, [outcome.closing])),
        tuple(Note.model_validate_json(body) for body in rows.get("notes", number)),
        Label.model_validate_json(rows.one("labels", number)),
    )


def write_header(rows: Transaction, run: int, header: Header, home: Path) -> None:
    paths = relative_paths(header.recipe, home.parent)
    rewrite(rows, "headers", run, header.model_copy(update={"relative_paths": paths}))


def rewrite(rows: Transaction, table: Table, run: int, record: Record) -> None:
    """For the tables that hold one record for each run."""
    rows.drop(table, run)
    rows.put(table, run, 0, record.model_dump_json().encode())


def mark_abandoned(rows: Transaction) -> None:
    """For the holder of the lock: any run that has not ended has lost its trainer."""
    for number in run_ids(rows):
        if (outcome := read_outcome(rows, number)).stop_reason is None:
            rewrite(rows, "outcomes", number, _interrupted(outcome))


def _as_abandoned(run: Run) -> Run:
    return run if run.outcome.stop_reason else replace(run, outcome=_interrupted(run.outcome))


def _interrupted(outcome: Outcome) -> Outcome:
    message = f"The run was interrupted. It goes on from its snapshot at step {outcome.saved_step:,} when resumed."
    return outcome.model_copy(update={"stop_reason": "interrupted", "message": message, "paused": False})


def _located(header: Header, home: Path) -> Header:
    """Data that moved along with the file is preferred to data where it used to be."""
    nearby = file_paths(anchored(header.recipe.changed(header.relative_paths), home.resolve().parent))
    found = {key: path for key, path in nearby.items() if split_source(path)[0].exists()}
    return header.model_copy(update={"recipe": header.recipe.changed(found)})
