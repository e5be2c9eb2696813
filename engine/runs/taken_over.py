"""Noticing that the fixes which a new run takes over were made on other data, so that they may name other samples."""

from pathlib import Path

from trainreel.engine.data.prepare.spelling import respellings
from trainreel.engine.errors import listing
from trainreel.engine.experiment.reel import Reel, is_experiment
from trainreel.engine.monitoring.fixes import warning_on_changed_data
from trainreel.engine.monitoring.fixes_table import old_labels
from trainreel.engine.runs.building import BuiltRun
from trainreel.engine.settings.fixes import EXCLUDE
from trainreel.engine.settings.values import spell


def warning_on_taken_over(built: BuiltRun, source: Path) -> str:
    """Return a warning if the experiment, or the table of fixes, at `source` shows that the data has changed."""
    if is_experiment(source):
        return warning_on_changed_data(built.header, Reel(source))
    then = old_labels(source)
    now = {id_: spell(found.rows[0].label) for id_, found in built.trainer.updater.fixer.find(then, EXCLUDE).items()}
    changed = [
        id_ for id_, label in now.items() if label not in ("", then[id_]) and not respellings([then[id_]], [label])
    ]
    if not changed:
        return ""
    return (
        f"The data no longer has the old_label that {source.name} gives for {listing(changed, most=5)}. If rows have "
        "been added, removed or moved since, its ids now name other samples. Check them."
    )
