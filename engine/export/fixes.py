"""A run's fixes as a table, by which the data's owner can mend the files, or a new run take the fixes over."""

import csv
from pathlib import Path

from trainreel.engine.analysis.named_samples import samples_by_id
from trainreel.engine.data.prepare.datasets import DatasetData
from trainreel.engine.data.prepare.fixing import Fixer
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.destination import Written, refuse_replacing_inputs
from trainreel.engine.export.metrics_csv import as_text
from trainreel.engine.files import replacing
from trainreel.engine.monitoring.fixes import fixes_at, why_not_excluded
from trainreel.engine.monitoring.fixes_table import fix_rows
from trainreel.engine.runs.building import Builder
from trainreel.engine.settings.fixes import Fixes
from trainreel.engine.settings.values import spell

SUFFIX = ".csv"
COLUMNS = ("id", "split", "action", "old_label", "new_label", "step")


def export_fixes(builder: Builder, reel: Reel, number: int | None, out: Path, fixes: Fixes | None = None) -> Written:
    """Write the run's latest fixes, or these `fixes` of its data. Without the data, two columns stay empty."""
    run = reel.run(number)
    if reason := why_not_excluded(run):
        raise InputError(f"Run {run.id} can have no fixes to write. {reason}")
    if out.suffix.lower() != SUFFIX:
        raise InputError(f"Fixes are saved as {SUFFIX}, which {out.name} is not. Change the suffix.")
    fixes = fixes_at(run) if fixes is None else fixes
    if not fixes:
        raise InputError(
            f"A {SUFFIX} file gets a run's excluded and relabelled samples, and run {run.id} has none. "
            "For its metrics, use: trainreel show --metrics"
        )
    refuse_replacing_inputs(out, reel)
    data, warnings = None, []
    try:
        data = builder.stored_data(run)
    except InputError as error:
        warnings.append(f"The splits and the old labels are left empty. {error}")
    rows = fixes_table(run, fixes, data)
    with replacing(out) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([COLUMNS, *(map(as_text, row) for row in rows)])
    wrote = f"Wrote run {run.id}'s {len(rows):,} fix{'' if len(rows) == 1 else 'es'} to {out.name}."
    return Written(run.id, out, " ".join([wrote, *warnings]), tuple(warnings))


def fixes_table(run: Run, fixes: Fixes, data: PreparedData | None) -> list[tuple[str, ...]]:
    """Return the cells of each fix, in the order of `COLUMNS`."""
    known = {} if data is None else _splits_and_labels(data, fixes.ids)
    rows: list[tuple[str, ...]] = []
    for id_, action, new_label, step in fix_rows(run, fixes):
        split, old_label = known.get(id_, ("", ""))
        rows.append((id_, split, action, old_label, new_label, spell(step)))
    return rows


def _splits_and_labels(data: PreparedData, ids: list[str]) -> dict[str, tuple[str, str]]:
    if isinstance(data, DatasetData):  # whose numbers are known only by reading the samples
        pairs = zip(ids, samples_by_id(data, ids), strict=True)
        return {id_: (found.split or "unused", found.sample.actual) for id_, found in pairs}
    rows = {id_: sample.rows[0] for id_, sample in Fixer(data).find(ids, "The list of fixes").items()}
    return {id_: (row.split or "unused", spell(row.label)) for id_, row in rows.items()}
