"""A run's fixes as its viewers need them: which are in force, what it can take, and what they did to held-out rows."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from trainreel.engine.data.description import SplitName
from trainreel.engine.experiment.records import FixedRows, Header, Note, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.settings.fixes import EXCLUDE, FIX_KEYS, RELABEL, Fixes
from trainreel.engine.settings.sweeps import Place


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
    A change that was undone at its own step is left out, and so is one before the first step.
    """
    digests = {note.step: note.fixed[split].digest for note in notes if split in note.fixed}
    steps = sorted(digests)
    before = ["", *(digests[step] for step in steps)]
    return [step for step, earlier in zip(steps, before, strict=False) if step and digests[step] != earlier]


def changed_test_text(runs: Iterable[Run]) -> str:
    """Return what must be said beside the test score of some runs together, or "" if fixes left their rows alone.

    They are a cross-validation's folds, or the seeds of one recipe. For one run, see `Outcome.test_caveat`.
    """
    by_fold: dict[int, list[FixedRows]] = defaultdict(list)
    for run in runs:
        if run.outcome.test_caveat:
            data = run.header.recipe.data
            by_fold[0 if data.folds == "off" else data.fold].append(run.outcome.fixed["test"])
    # Folds share no rows, whereas the seeds of one fold may have the same ones.
    excluded = sum(max(rows.excluded for rows in fold) for fold in by_fold.values())
    relabelled = sum(max(rows.relabelled for rows in fold) for fold in by_fold.values())
    rows = FixedRows(excluded=excluded, relabelled=relabelled)
    return rows.caveat("test" if 0 in by_fold else "out-of-fold") if by_fold else ""


def have_other_held_out_rows(placed: Mapping[Place, Run], split: SplitName) -> bool:
    """Say whether two candidates of a sweep were scored, with the same seed and fold, on rows fixed differently."""
    scored = {place: run.outcome for place, run in placed.items() if run.outcome.scores and not place.final}
    fixes = {(at.seed, at.fold, outcome.fixed.get(split, FixedRows()).digest) for at, outcome in scored.items()}
    return len(fixes) > len({(at.seed, at.fold) for at in scored})


def warning_on_changed_data(header: Header, reel: Reel) -> str:
    """Return a warning if a new run takes over numbered ids that the experiment has so far used only on other data."""
    numbered = {id_ for id_ in header.recipe.fixes.ids if id_.rpartition(":")[2].isdigit()}
    earlier = [run for run in (reel.runs() if numbered else ()) if not numbered.isdisjoint(fixes_at(run).ids)]
    if not earlier or any(run.header.data.fingerprint == header.data.fingerprint for run in earlier):
        return ""
    return (
        f"Run {earlier[-1].id} had some of these fixes, on data that was not the same. If rows have been added, "
        "removed or moved since, their ids now name other samples. Check them."
    )
