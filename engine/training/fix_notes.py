"""What fixes mean for a run's held-out scores, and the notes that say so in its log."""

from trainreel.engine.data.description import SPLITS, SplitName
from trainreel.engine.data.fixes import SplitFixes
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.experiment.records import FixedRows, Note
from trainreel.engine.settings.recipe import Recipe

_HELD_OUT: tuple[SplitName, ...] = ("validation", "test")
_RESTART = "the choice of the best weights starts again, and so does any patience"

Yardstick = tuple[str, tuple[int, ...]]


def yardstick(data: PreparedData, recipe: Recipe) -> Yardstick:
    """Return the run's yardstick: what its monitored metric depends on. Validations compare only if it is equal.

    That is the validation rows and, for a loss with balanced class weights, the training rows of each class.
    """
    is_weighted = recipe.training.class_weights == "balanced" and recipe.stop.monitor == "loss"
    has_weights = is_weighted and data.description.rows["validation"]
    return data.fixes_of("validation").digest, data.description.row_counts("train") if has_weights else ()


def fixed_rows(data: PreparedData) -> dict[SplitName, FixedRows]:
    """Return what the fixes do to each split that they change."""
    return {split: count_fixes(data.fixes[split]) for split in SPLITS if split in data.fixes}


def count_fixes(fixes: SplitFixes) -> FixedRows:
    return FixedRows(excluded=len(fixes.excluded), relabelled=len(fixes.relabelled), digest=fixes.digest)


def opening_note(data: PreparedData) -> Note | None:
    """Return the note that says how a new run's fixes fall among its splits, if it has any."""
    if not (fixed := fixed_rows(data)):
        return None
    text = f"The run starts with {_in_words(fixed)}."
    return Note(step=0, text=text, fixed={split: rows for split, rows in fixed.items() if split in _HELD_OUT})


def note_on_edit(
    step: int, before: PreparedData, after: PreparedData, recipe: Recipe, best_chosen_by: Yardstick
) -> Note | None:
    """Return the note on an edit that took the data from `before` to `after`, if it bears on the held-out scores."""
    changed = [split for split in _HELD_OUT if after.fixes_of(split).digest != before.fixes_of(split).digest]
    fixed = {split: count_fixes(after.fixes_of(split)) for split in changed}
    sentences = [f"From step {step:,} on, the run has {_in_words(fixed)}."] if fixed else []
    if (now := yardstick(after, recipe)) != yardstick(before, recipe):
        cause = "Earlier validations were on other rows" if "validation" in fixed else "The class weights have changed"
        is_undone = now == best_chosen_by
        sentences.append("The best weights so far still count." if is_undone else f"{cause}, so {_RESTART}.")
    return Note(step=step, text=" ".join(sentences), fixed=fixed) if sentences else None


def warning_on_early_best(best_step: int, then: PreparedData, now: PreparedData) -> str:
    """Return a warning if the best weights were trained on other rows, those of `then`, than the run now has."""
    if then.fixes_of("train").digest == now.fixes_of("train").digest:
        return ""
    return (
        f"The best weights are from step {best_step:,}, before the last fixes to the training rows, so the scores "
        "do not show those. If the validation rows have the same faults, fix them too. Otherwise train on, or "
        "start a new run with the fixes."
    )


def _in_words(fixed: dict[SplitName, FixedRows]) -> str:
    return "; ".join(rows.text(split) for split, rows in fixed.items())
