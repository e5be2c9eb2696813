"""The results that are stored with a sweep's run as soon as it ends."""

from trainreel.engine.analysis.baselines import baselines as fit_baselines
from trainreel.engine.analysis.out_of_fold import FOLD_ANSWERS, fold_answers
from trainreel.engine.experiment.metrics import Artifact
from trainreel.engine.monitoring.baselines import as_artifact, baselines_name
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.building import BuiltRun


def artifacts_to_keep(built: BuiltRun, on_progress: ProgressCallback, *, baselines: bool) -> dict[str, Artifact]:
    """Return, by name, a fold run's answers on its fold, and any baselines. The model has the scored weights."""
    header, kept = built.header, {}
    if header.recipe.data.folds != "off" and (answers := fold_answers(built, _scored_step(built), on_progress)):
        kept[FOLD_ANSWERS] = answers
    if baselines and (scores := fit_baselines(built.data, header, on_progress)):
        kept[baselines_name(header, built.trainer.updater.fixes)] = as_artifact(scores)
    return kept


def _scored_step(built: BuiltRun) -> int:
    trainer = built.trainer
    restores_best = trainer.settings.now.recipe.stop.restore_best
    return trainer.best.step if restores_best and trainer.best.step is not None else trainer.step
