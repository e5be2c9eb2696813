"""Keeping a log as a run. Its rows and its bookmark are written in one transaction, so none is ever added twice.

That does not take the file's lock, so logs can be imported beside a run that is training.
"""

import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.experiment import store
from trainreel.engine.experiment.metrics import Artifact, MetricBlock, MetricHistory
from trainreel.engine.experiment.records import ExternalHeader, Label, Note, Outcome, Record, now
from trainreel.engine.experiment.reel import (
    Reel,
    add_run,
    put_artifact,
    read_blocks,
    read_outcome,
    rewrite,
    update_outcome,
)
from trainreel.engine.experiment.tables import Transaction
from trainreel.engine.logs.finding import CSV_NAME, Log
from trainreel.engine.logs.points import Bookmark, LogNews, LogTable, check_size
from trainreel.engine.monitoring.tags import DrawnLog, draw_log, role_of, rows_by_tag

_ARTIFACT = "log"
_EXACT_STEPS = 2**53


class LogLink(Record):
    """What ties a run to its log."""

    source: str
    root: str
    """The widest path that it was imported by: the log, or a folder above it."""
    bookmark: Bookmark
    tags: tuple[str, ...]
    problems: tuple[str, ...]


@dataclass(frozen=True)
class StoredLog:
    """A run that a log has been imported as."""

    run: int
    link: LogLink


def stored_logs(reel: Reel) -> dict[str, StoredLog]:
    """Return the newest run of each source."""
    with reel.reading() as transaction:
        return _stored_logs(transaction)


def _stored_logs(transaction: Transaction) -> dict[str, StoredLog]:
    found = {}
    for run in transaction.runs():
        if _ARTIFACT not in read_outcome(transaction, run).artifacts:
            continue
        link = LogLink.model_validate(Artifact.from_bytes(transaction.get_one("artifacts", run, _ARTIFACT)).values)
        found[link.source] = StoredLog(run, link)
    return found


def agree(stored: MetricBlock, table: LogTable) -> bool:
    """Say whether each tag has the same steps and values in both, as far as both go. A spreadsheet may round."""
    numbers = [number for number, name in enumerate(table.names) if name in stored.metrics]
    for number in numbers:
        series, chosen = stored.metrics[table.names[number]], table.tags == number
        old = np.column_stack([stored.metrics["step"].values, series.values])[series.weights > 0]
        new = np.column_stack([table.steps[table.rows[chosen]], table.values[chosen]])
        if not np.allclose(old[: len(new)], new[: len(old)], rtol=1e-7, atol=0, equal_nan=True):
            return False
    return bool(numbers)


@dataclass(frozen=True, kw_only=True)
class LogWrite:
    """What has been read of a log, on its way into the experiment."""

    log: Log
    root: Path
    news: LogNews
    found: StoredLog | None
    """What the file had of this log when the reading began."""
    run: int | None
    """The run that the news goes to, or None for a new one."""
    is_whole: bool
    """Whether the log was read from its start, so that it replaces the run's rows."""

    @property
    def changes_anything(self) -> bool:
        if self.found is None or self.is_whole:
            return True
        link = self.found.link
        return (link.bookmark, list(link.problems)) != (self.news.bookmark, self.news.problems)

    def commit(self, path: Path) -> int | None:
        """Store it and return the run, or return None if another process has changed that run meanwhile."""
        with store.transaction(path, write=True) as transaction:
            if _stored_logs(transaction).get(str(self.log.source)) != self.found:
                return None
            run = self.run or self._add_run(transaction)
            outcome = read_outcome(transaction, run)
            earlier = () if self.is_whole or self.found is None else self.found.link.tags
            tags = tuple(dict.fromkeys([*earlier, *self.news.table.names]))
            kept = 0 if self.is_whole else outcome.steps
            check_size(kept + len(self.news.table.steps), len(tags))
            if kept < outcome.steps:  # followers notice by `resumes` that rows were replaced
                transaction.drop("metrics", run)
                update_outcome(transaction, run, resumes=outcome.resumes + 1)
            began = self.news.bookmark.began
            for block in self.news.table.blocks(kept + 1, math.nan if began is None else began):
                transaction.put("metrics", run, block.last, block.to_bytes())
            update_outcome(transaction, run, steps=kept + len(self.news.table.steps))
            self._conclude(transaction, run, tags, self._update_header(transaction, run, kept))
        return run

    def _add_run(self, transaction: Transaction) -> int:
        outcome = Outcome(stop_reason="finished", artifacts=(_ARTIFACT,))
        run = add_run(transaction, self._free_name(transaction), outcome)
        started = now()
        with suppress(OverflowError, OSError, ValueError):
            began = self.news.bookmark.began or self.log.files[0].stat().st_mtime  # a CSV log has no times
            started = datetime.fromtimestamp(began, UTC).isoformat(timespec="seconds")
        header = ExternalHeader(kind="imported", source=_printable(self.log.source), started=started)
        rewrite(transaction, "headers", run, header)
        return run

    def _free_name(self, transaction: Transaction) -> str:
        """Return the log's name, with as many of the folders above it as tell it from the runs of other logs."""
        source, name = self.log.source, _printable(self.log.name)
        others = [other.run for other in _stored_logs(transaction).values() if other.link.source != str(source)]
        taken = {Label.model_validate_json(transaction.get_one("labels", run)).name for run in others}
        above = list((source.parent if source.name == CSV_NAME else source).parts[1 : -name.count("/") - 1])
        while name in taken and above:
            name = f"{_printable(above.pop())}/{name}"
        return name

    def _update_header(self, transaction: Transaction, run: int, kept: int) -> ExternalHeader:
        """Store the stretches that restarts have dropped, given the rows that the run has kept."""
        old = ExternalHeader.model_validate_json(transaction.get_one("headers", run))
        new = [(kept + start, kept + stop) for start, stop in self.news.table.abandoned]
        header = old.model_copy(update={"abandoned": (*(old.abandoned if kept else ()), *new)})
        if header != old:
            rewrite(transaction, "headers", run, header)
        return header

    def _conclude(self, transaction: Transaction, run: int, tags: tuple[str, ...], header: ExternalHeader) -> None:
        """Store the link, any new notes, and the outcome."""
        news = self.news
        link = LogLink(
            source=str(self.log.source),
            root=min([str(self.root), *([self.found.link.root] if self.found else [])], key=len),
            bookmark=news.bookmark,
            tags=tags,
            problems=tuple(news.problems),
        )
        put_artifact(transaction, run, _ARTIFACT, Artifact(link.model_dump()).to_bytes())
        drawn = _drawn(transaction, run, header)
        notes = [*news.notes]
        if np.abs(drawn.placing.steps).max(initial=0) >= _EXACT_STEPS:
            notes.append(f"Steps beyond {_EXACT_STEPS:,} are rounded.")
        known = {Note.model_validate_json(body).text for body in transaction.get("notes", run)}
        for text in notes:
            if text not in known:
                transaction.put("notes", run, 0, Note(step=0, text=text).model_dump_json().encode())
        epochs = drawn.steps.epoch[np.isfinite(drawn.steps.epoch)]
        update_outcome(
            transaction,
            run,
            epochs=float(epochs.max()) if len(epochs) else math.nan,
            message=drawn.text,
            scores={"validation": best.values} if (best := drawn.best) else {},
            verdict=_printable(" ".join(news.problems)),
            tally=transaction.tally(run),
        )


def _drawn(transaction: Transaction, run: int, header: ExternalHeader) -> DrawnLog:
    """Return a log as it is drawn, but only the tags that fit a role, so that a wide log takes little memory."""
    history = MetricHistory()
    parts: dict[str, list[Values]] = defaultdict(list)
    for block in read_blocks(transaction, run):
        wanted = {tag: series for tag, series in block.metrics.items() if tag == "step" or role_of(tag)}
        history.add(replace(block, metrics=wanted))
        for tag, rows in rows_by_tag(block).items():
            parts[tag].append(rows)
    return draw_log(history.steps, header, {tag: np.concatenate(rows) for tag, rows in parts.items()})


def _printable(name: object) -> str:
    """Return a file's name as text that JSON can hold, which one that is not valid UTF-8 is not."""
    return str(name).encode(errors="replace").decode()
