"""Rows that come from one source, such as a patient, and that a random split would put on both of its sides."""

import re

import numpy as np

from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.settings.sections import plain_name

_SOURCE = re.compile(
    r"(patient|subject|participant|person|animal|mouse|donor|user|customer|speaker|specimen)(id|no|nr)?"
)
_LEAST_SOURCES, _LEAST_ROWS_EACH = 10, 1.5


def source_findings(concat: ConcatArrays) -> list[Finding]:
    """Warn of the first column of a table that is named for a source of rows, and has many that recur."""
    for name, array in concat.shards[0].arrays.items():
        if array.column is None or name in concat.target or not _SOURCE.fullmatch(plain_name(name)):
            continue
        sources = len(np.unique(array.column.texts().codes))
        if sources >= _LEAST_SOURCES and concat.rows >= _LEAST_ROWS_EACH * sources:
            text = (
                f"{name} has {sources:,} values in {concat.rows:,} rows. If rows with the same one belong together, "
                "the score is too good, since some of them are trained on and others are scored."
            )
            remedy = Remedy(
                label=f"Keep the rows of each {name} together", changes={"data.group": name, "data.split": "auto"}
            )
            return [Finding(kind="sources", text=text, remedies=(remedy,), flatters=True)]
    return []
