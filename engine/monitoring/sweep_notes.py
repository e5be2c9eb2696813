"""What a sweep's score is a score of, and how far it can be trusted, in sentences that go beside it.

Each is "" where there is nothing to say. The window, the terminal, notebooks and the report all use these.
"""

from trainreel.engine.errors import listing
from trainreel.engine.monitoring.earlier_search import USED_TEST_ROWS
from trainreel.engine.monitoring.sweeps import SweepReport
from trainreel.engine.settings.sweeps import SEED

_FEW_ROWS = 100
_MISSES_MANY = 0.8
"""The balanced accuracy below which a sweep on rare classes says how to raise it."""
_CHANGE_THE_ROWS = (
    *(f"data.{name}" for name in ("path", "validation_path", "target", "task", "split", "group", "split_seed")),
    *("data.validation_fraction", "data.repeats", "data.unseen_labels"),
    *("data.time", "data.horizon", "data.stride", "data.gaps"),
)


def targets_text(report: SweepReport) -> str:
    """Return a note that the scores are of several targets, with the error of each."""
    if not report.by_target:
        return ""
    each = listing((f"{errors.text('rmse')} for {name}" for name, errors in report.by_target.items()), most=4)
    return f"The scores are of the {len(report.by_target):,} targets together. The RMSE is {each}."


def spread_text(report: SweepReport) -> str:
    """Return what ± stands for, and how many rows any folds cover."""
    sweep, best = report.sweep, report.best
    if best is None or best.scores.count < 2:
        return ""
    if not sweep.folds:
        return "± is the standard deviation over the seeds."
    over = "the folds and seeds" if sweep.seeds > 1 else "the folds"
    rows = "windows" if report.has_windows else "rows"
    return f"The folds cover {sum(report.held_out_rows):,} {rows}, and ± is the standard deviation over {over}."


def caution_text(report: SweepReport) -> str:
    """Return all the reasons that the sweep's scores may mislead."""
    reasons = [_data_text(report), _own_choice_text(report), _earlier_choice_text(report), _test_rows_text(report)]
    return " ".join(filter(None, [*reasons, *report.caveats, _rare_text(report)]))


def few_rows_text(rows: int) -> str:
    """Return a warning if this many validation rows are too few to rank candidates by."""
    return f"With only {rows} validation rows, luck may decide the ranking. Use folds." if 0 < rows < _FEW_ROWS else ""


def folds_flattery_text(report: SweepReport) -> str:
    """Return why the score on one candidate's folds may be too good."""
    picked = "The best of a search is flattered, since these folds picked it."
    choice = picked if report.has_rivals else _earlier_choice_text(report)
    return f"{_data_text(report)} {choice}".strip()


def is_test_untouched(report: SweepReport) -> bool:
    """Say whether the test rows have had no part in choosing anything, as far as the file shows."""
    return not (report.earlier_search and report.earlier_search.used_test_rows)


def _rare_text(report: SweepReport) -> str:
    score = report.best.scores.mean.get("balanced_accuracy", 1) if report.best else 1
    if not report.has_rare_classes or score > _MISSES_MANY:
        return ""
    return (
        "These scores take the likeliest class as the answer, which is seldom a rare one. Balanced class weights would "
        "miss fewer, and so would a lower threshold for two classes."
    )


def _data_text(report: SweepReport) -> str:
    return " ".join(finding.account for finding in report.flattering)


def _own_choice_text(report: SweepReport) -> str:
    sweep = report.sweep
    if not sweep.vary:
        chose = "These validation rows chose each run's weights, so the score is a little flattered."
        return chose if not sweep.folds and report.best and report.best.scores.mean else ""
    rows = "cross-validated" if sweep.folds else "validation"
    honest = "Report the test score" if report.has_test else "For a score to report, set a test share aside first"
    text = f"The best of many {rows} scores is flattered, since luck helped to pick it. {honest}."
    if not sweep.folds and (few := few_rows_text(sum(report.held_out_rows) * sweep.seeds)):
        text += f" {few}"
    has_split_seed = sweep.recipe.changed(sweep.pinned).data.split_seed is not None
    if changing := [key for key in sweep.vary if key in _CHANGE_THE_ROWS or (key == SEED and not has_split_seed)]:
        labels = listing(sweep.recipe.settings[key].label.lower() for key in changing)
        text += f" The candidates are not scored on the same rows, since they differ in {labels}."
    elif report.has_unlike_fixes:
        text += " The candidates are not scored on the same rows, since their fixes differ."
    return text


def _earlier_choice_text(report: SweepReport) -> str:
    if report.earlier_search is None or report.sweep.vary or not report.sweep.folds:
        return ""
    advice = " Report the test score." if report.has_test and is_test_untouched(report) else ""
    if report.earlier_search.tried_the_settings:
        return f"A search on these rows chose the settings, so the folds' score is a little flattered.{advice}"
    return f"If the earlier search on these rows chose the settings, the folds' score is a little flattered.{advice}"


def _test_rows_text(report: SweepReport) -> str:
    return "" if is_test_untouched(report) else USED_TEST_ROWS
