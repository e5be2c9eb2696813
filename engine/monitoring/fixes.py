"""A run's fixes as its viewers need them: which are in force, what it can take, and what they did to held-out rows."""

from collections.abc import Iterable
from typing import Any

from trainreel.engine.data.description import SplitName
from trainreel.engine.errors import listing
from trainreel.engine.experiment.records import FixedRows, Header, Note, Run
from trainreel.engine.settings.fixes import EXCLUDE, FIX_KEYS, RELABEL, Fixes


def fixes_at(run: Run, step: int | None = None) -> Fixes:
    """Return the fixes in force once the edits up to `step` have applied. By default that is the run's last step."""
    if not isinstance(run.metadata, Header):
        return Fixes()
    last = run.outcome.steps if step is None else step
    values: dict[str, Any] = {key: run.header.recipe[key] for key in FIX_KEYS}
    values |= {edit.setting: edit.value for edit in run.edits if edit.setting in FIX_KEYS and edit.step <= last}
    return Fixes.of(values[EXCLUDE], values[RELABEL])


def why_not_excluded(run: Run) -> str:
    """Return the reason that the run's samples cannot be excluded, or "" if they can."""
    if isinstance(run.metadata, Header):
        return run.header.data.why_not_excluded
    return f"Run {run.id} was only {run.metadata.kind}, so Trainreel does not have its samples."


def why_not_relabelled(run: Run) -> str:
    """Return the reason that the run's samples cannot be relabelled, or "" if they can."""
    return why_not_excluded(run) or run.header.data.why_not_relabelled


def label_choices(run: Run) -> tuple[str, ...] | None:
    """Return the classes that a sample can be relabelled to, or None if a label is a number in the target's units."""
    return run.header.data.label_choices


def steps_that_changed(split: SplitName, notes: Iterable[Note]) -> list[int]:
    """Return the steps whose edits changed the validation or the test rows.

    Only the trainer knows a sample's split, so this goes by its notes: a run's, or those that arrive as events.
    """
    return sorted({note.step for note in notes if split in note.fixed})


def fixed_rows_text(split: SplitName, rows: FixedRows) -> str:
    """Return a phrase such as "3 test rows excluded and 1 relabelled"."""
    counts = [(count, action) for action, count in rows if count]
    if not counts:
        return f"the {split} rows as the data has them"
    (count, action), *others = counts
    first = f"{count:,} {'training' if split == 'train' else split} row{'' if count == 1 else 's'} {action}"
    return listing([first, *(f"{count:,} {action}" for count, action in others)])


def changed_test_text(*runs: Run) -> str:
    """Return what must be said beside the test score of a run, or of several together. It is "" for unchanged rows."""
    changed = [run.outcome.fixed["test"] for run in runs if "test" in run.outcome.fixed]
    if not changed:
        return ""
    combine = sum if all(run.header.recipe.data.folds != "off" for run in runs) else max  # folds share no rows
    excluded, relabelled = combine(rows.excluded for rows in changed), combine(rows.relabelled for rows in changed)
    return changed_rows_text("test", FixedRows(excluded=excluded, relabelled=relabelled))


def changed_rows_text(split: SplitName, rows: FixedRows) -> str:
    """Return the sentence that goes beside a score on held-out rows that were fixed."""
    return (
        f"The {split} score is with {fixed_rows_text(split, rows)}, "
        "so it cannot be compared with one on the data as given."
    )
