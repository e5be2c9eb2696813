"""What a sweep's score is a score of, in sentences that go beside it."""

from trainreel.engine.monitoring.sweeps import SweepReport
from trainreel.engine.settings.values import spell
from trainreel.gui.state.experiment import Experiment


def targets_text(experiment: Experiment, report: SweepReport) -> str:
    """Return that the scores are of several targets, or "" if there is only one."""
    if report.best is None or (run := experiment.runs.get(report.best.runs[0])) is None:
        return ""
    each = next(iter(run.record.outcome.scores.values()), {}).get("rmse_by_target")
    return f"The scores are of the {len(each):,} targets together." if isinstance(each, dict) and len(each) > 1 else ""


def spread_text(experiment: Experiment, report: SweepReport) -> str:
    """Return what ± stands for, and how many rows any folds cover."""
    sweep, best = report.sweep, report.best
    if best is None or best.scores.count < 2:
        return ""
    if not sweep.folds:
        return "± is the standard deviation over the seeds."
    rows = sum(experiment.runs[number].rows.get("test", 0) for number in best.runs) // sweep.seeds
    over = "the folds and seeds" if sweep.seeds > 1 else "the folds"
    return f"The folds cover {rows:,} rows, and ± is the standard deviation over {over}."


def flattery_text(experiment: Experiment, report: SweepReport) -> str:
    """Return how an earlier search of the same data flatters a cross-validation, or "" if there was none."""
    if report.sweep.vary or not report.sweep.folds:
        return ""
    reports, recipe = experiment.sweeps.reports, report.recipe
    earlier = list(reports.values())[: list(reports).index(report.name)]
    searches = [each for each in earlier if each.sweep.vary and each.best and each.recipe.data.path == recipe.data.path]
    for settings in (candidate.settings for search in searches for candidate in search.candidates):
        if all(key in recipe.settings and spell(recipe[key]) == spell(value) for key, value in settings.items()):
            return "A search on these rows chose the settings, so the score is a little flattered."
    return (
        "If the earlier search on these rows chose the settings, the score is a little flattered." if searches else ""
    )
