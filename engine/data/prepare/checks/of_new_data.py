"""All the checks of new data against what a run stored of its training rows."""

from collections import Counter

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import Chunk, ConcatArrays, memory_budget, refuse_infinite
from trainreel.engine.data.description import DataDescription, Preprocessing
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.prepare.checks.categories import (
    cells_of,
    count_categories,
    unseen_categories,
    unseen_finding,
)
from trainreel.engine.data.prepare.checks.far_values import are_pixels, code_findings, find_far_values
from trainreel.engine.data.prepare.checks.outside import Flags, OutsideRange
from trainreel.engine.data.prepare.checks.ranges import shifted_channels
from trainreel.engine.data.prepare.checks.survey import input_survey
from trainreel.engine.data.prepare.column_choice import empty_categories_finding
from trainreel.engine.data.prepare.prepared import scan_chunks
from trainreel.engine.data.prepare.units import refuse_other_units
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Shard
from trainreel.engine.errors import listing
from trainreel.engine.progress import ProgressCallback


class NewDataChecks:
    """Checks rows that are to be predicted against the training rows. Give it every chunk, and then `finish`."""

    def __init__(self, rows: ConcatArrays, trained: DataDescription, settings: Reading) -> None:
        refuse_other_units(rows, trained.units, "training")
        self._trained, self._settings = trained, settings
        self._survey = input_survey(rows, trained.preprocessing, memory_budget(settings))
        self.outside = OutsideRange(rows, trained)
        self._filled = 0

    def add(self, chunk: Chunk, inputs: Values) -> Flags:
        """Take in a chunk, and return how each of its rows compares with the training rows."""
        refuse_infinite(inputs, self._survey.concat, chunk, self._survey.concat.inputs)
        self._survey.add(chunk, inputs)
        self._filled += int(np.count_nonzero(np.isnan(inputs)))
        return self.outside.flags(chunk, inputs)

    def finish(self, on_progress: ProgressCallback) -> list[Finding]:
        """Return the findings about all the rows."""
        survey, preprocessing = self._survey, self._trained.preprocessing
        origin = survey.concat.shards[0].origin
        ranges = self.outside.ranges
        findings = self.outside.findings(survey.concat.rows, shifted_channels(survey, ranges))
        far = [] if are_pixels(preprocessing) else find_far_values([survey], on_progress)
        # What training took for an ordinary number is one here too.
        codes = [each for each in far if not ((seen := ranges[each.channel]) and seen.low <= each.value <= seen.high)]
        findings += code_findings(codes, self._settings)
        for name, unseen in unseen_in(survey.concat, preprocessing).items():
            places = survey.concat.places(self.outside.unseen_rows(name))
            findings.append(unseen_finding(name, unseen, f"{origin} ({places})"))
        findings += _empty_category_findings(survey.concat, preprocessing)
        findings += _skipped_line_findings(survey.concat.shards[0])
        if self._filled:
            fill = self._trained.preprocessing.input_scaling.fill_name
            text = f"Missing inputs were filled with the training {fill}: {self._filled:,} in all."
            findings.append(Finding(kind="filled", text=text))
        return findings


def check_new_data(
    rows: ConcatArrays, trained: DataDescription, settings: Reading, on_progress: ProgressCallback
) -> list[Finding]:
    """Read all the rows, and return what `NewDataChecks` finds in them."""
    checks, chunks = NewDataChecks(rows, trained, settings), scan_chunks(rows, memory_budget(settings))
    for chunk, values in zip(chunks, rows.read_inputs(chunks), strict=True):
        on_progress("Checking the data", chunk.rows.start / rows.rows)
        checks.add(chunk, values)
    return checks.finish(on_progress)


def unseen_in(rows: ConcatArrays, preprocessing: Preprocessing) -> dict[str, Counter[str]]:
    """Count, for each categorical input that has any, the rows of the categories that the model does not know."""
    return {
        name: unseen
        for name, known in preprocessing.categories.items()
        if (unseen := unseen_categories(count_categories(cells_of(rows, name)), known))
    }


def _empty_category_findings(rows: ConcatArrays, preprocessing: Preprocessing) -> list[Finding]:
    """Count the empty cells of each categorical input. One with a single category is a tick, and empty means no."""
    gaps = [
        f"{name} in {empty:,} of {rows.rows:,} rows"
        for name, known in preprocessing.categories.items()
        if len(known) > 1 and (empty := rows.rows - count_categories(cells_of(rows, name)).total())
    ]
    return [empty_categories_finding(gaps)] if gaps else []


def _skipped_line_findings(shard: Shard) -> list[Finding]:
    if not (count := len(shard.skipped_lines)):
        return []
    lines = listing((f"{line:,}" for line in shard.skipped_lines), most=20)
    text = f"Lines of {shard.origin} that hold no sample (line {lines}) have no prediction: {count:,} in all."
    return [Finding(kind="skipped lines", text=text)]
