"""Reading an experiment's runs, and saving the experiment under another name."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from struct import error as StructError

from safetensors import SafetensorError

from trainreel.engine.errors import InputError, listing
from trainreel.engine.experiment import store
from trainreel.engine.experiment.lock import is_held
from trainreel.engine.experiment.records import Header, Measurement, Note, Outcome, Record, Run
from trainreel.engine.experiment.steps import History, Steps
from trainreel.engine.experiment.store import Damaged, Table, Transaction
from trainreel.engine.files import replacing
from trainreel.engine.settings.recipe import Edit, Recipe
from trainreel.engine.settings.recipe_files import anchored, file_paths, relative_paths, split_source


@dataclass(frozen=True)
class Reel:
    path: Path

    def run_ids(self) -> list[int]:
        with self._reading() as rows:
            return run_ids(rows)

    def run(self, number: int | None = None) -> Run:
        """The newest, unless one is named. Its data paths point to where the data is now, if it can be found."""
        held = is_held(self.path)
        with self._reading() as rows:
            numbers = run_ids(rows)
            if not numbers:
                raise InputError(f"{self.path.name} has no runs yet. Train one first.")
            if number is not None and number not in numbers:
                raise InputError(f"{self.path.name} has no run {number}. Choose {listing(numbers, 'or')}.")
            run = read_run(rows, number or numbers[-1])
        return run if held else _as_abandoned(run)

    def history(self, run: int) -> History:
        with self._reading() as rows:
            blocks = [Steps.from_bytes(body) for body in rows.get("metrics", run)]
        if [block.first for block in blocks] != [1, *(block.last + 1 for block in blocks)][:-1]:
            raise Damaged(self.path, f"run {run} has a gap in its steps")
        return History(blocks)

    def saved_steps(self, table: Table, run: int) -> list[int]:
        with self._reading() as rows:
            return list(rows.sizes(table, run))

    def saved(self, table: Table, run: int, step: int) -> bytes:
        with self._reading() as rows:
            return rows.one(table, run, step)

    def draft(self) -> Recipe | None:
        """The settings that were in the window when it last saved, if no run has started since."""
        with self._reading() as rows:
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

    @contextmanager
    def _reading(self) -> Iterator[Transaction]:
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
    return [number for (number,) in rows.execute("SELECT id FROM runs ORDER BY id").fetchall()]


def read_run(rows: Transaction, number: int) -> Run:
    header = Header.model_validate_json(rows.one("headers", number))
    outcome = Outcome.model_validate_json(rows.one("outcomes", number))
    measurements = [Measurement.model_validate_json(body) for body in rows.get("measurements", number)]
    return Run(
        number,
        _located(header, rows.path),
        outcome,
        tuple(Edit.model_validate_json(body) for body in rows.get("edits", number)),
        (*measurements, *filter(None, [outcome.closing])),
        tuple(Note.model_validate_json(body) for body in rows.get("notes", number)),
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
        outcome = Outcome.model_validate_json(rows.one("outcomes", number))
        if outcome.stop_reason is None:
            rewrite(rows, "outcomes", number, _interrupted(outcome))


def _as_abandoned(run: Run) -> Run:
    outcome = run.outcome if run.outcome.stop_reason else _interrupted(run.outcome)
    return Run(run.id, run.header, outcome, run.edits, run.measurements, run.notes)


def _interrupted(outcome: Outcome) -> Outcome:
    message = f"The run was interrupted. It goes on from its snapshot at step {outcome.saved_step:,} when resumed."
    return outcome.model_copy(update={"stop_reason": "interrupted", "message": message})


def _located(header: Header, home: Path) -> Header:
    """Data that moved along with the file is preferred to data where it used to be."""
    nearby = file_paths(anchored(header.recipe.changed(header.relative_paths), home.resolve().parent))
    found = {key: path for key, path in nearby.items() if split_source(path)[0].exists()}
    return header.model_copy(update={"recipe": header.recipe.changed(found)})
