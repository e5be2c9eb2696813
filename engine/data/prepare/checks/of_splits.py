"""All the checks of the values in a run's training, validation and test splits."""

from collections.abc import Mapping

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import Chunk, memory_budget
from trainreel.engine.data.description import SPLITS, Preprocessing, SplitName, ValueRange
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.prepare.checks.categories import (
    cells_of,
    count_categories,
    unseen_categories,
    unseen_finding,
)
from trainreel.engine.data.prepare.checks.far_values import are_pixels, code_findings, find_far_values, outlier_findings
from trainreel.engine.data.prepare.checks.flat_signals import offer_of_signals
from trainreel.engine.data.prepare.checks.leaks import leak_findings
from trainreel.engine.data.prepare.checks.ranges import (
    Ranges,
    range_findings,
    shifted_channels,
    training_ranges,
)
from trainreel.engine.data.prepare.checks.sources import source_findings
from trainreel.engine.data.prepare.checks.survey import Channel, Survey, input_survey, target_survey
from trainreel.engine.data.prepare.checks.time_order import (
    backwards_findings,
    find_time_order,
    offers_of_windows,
    random_split_finding,
)
from trainreel.engine.data.prepare.roles import Roles
from trainreel.engine.data.prepare.splits import HELD_OUT, KEPT, TESTED, locate_split, may_decide
from trainreel.engine.data.prepare.splitting import sets_rows_aside
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.wording import split_title
from trainreel.engine.progress import ProgressCallback

_NOTABLE_SHARE = 0.05


class SplitChecks:
    """Checks the training, validation and test rows. Give it every chunk, and then ask for its findings."""

    def __init__(self, roles: Roles, preprocessing: Preprocessing, settings: Reading, *, checks_order: bool) -> None:
        """Begin the surveys. Pass `checks_order=False` for rows that have been put in time order."""
        self._roles, self._preprocessing, self._settings = roles, preprocessing, settings
        self._checks_order = checks_order
        self._is_split_at_random = settings.split != "ordered" and settings.group is None
        budget = memory_budget(settings)
        used = {name: rows for name, rows in roles.concats.items() if name != "test" or settings.folds == "off"}
        self._inputs = {name: input_survey(rows, preprocessing, budget) for name, rows in used.items()}
        self._targets = {name: target_survey(rows, preprocessing, budget) for name, rows in used.items()}
        self._reads_target = not set(preprocessing.target).isdisjoint(preprocessing.inputs)
        """Whether the target is among the inputs, as a forecast's is, and is checked as one of them."""
        # One file may have its labels as text.
        if self._reads_target or not all(survey.channels for survey in self._targets.values()):
            self._targets = {}

    def add(self, split: SplitName, chunk: Chunk, inputs: Values, target: Values, sides: Values) -> None:
        """Take in a chunk of the data that was given for `split`. `sides` is its rows' assignment."""
        deciding = may_decide(sides) if split == "train" and sets_rows_aside(self._settings) else None
        if split in self._inputs:
            self._inputs[split].add(chunk, inputs, deciding)
        if split in self._targets:
            self._targets[split].add(chunk, target, deciding)

    def finish(
        self, codes: Values, assignments: dict[SplitName, Values], on_progress: ProgressCallback
    ) -> tuple[list[Finding], tuple[ValueRange | None, ...]]:
        """Return the findings, and the inputs' training ranges. `codes` has each training row's class."""
        if self._preprocessing.verbatim:
            return [], ()
        on_progress("Checking the data", 0)
        has_classes = self._preprocessing.classes is not None
        findings = self._leaks(codes, assignments["train"])
        if self._checks_order:
            findings += self._order(codes if has_classes else None, holds_rows_out=assignments["train"].max() > KEPT)
            findings += offer_of_signals(self._inputs["train"], self._preprocessing, self._settings)
        ranges = self._ranges(self._inputs["train"], assignments["train"])
        shifts, shifted = self._shifts(self._inputs, ranges, assignments["train"])
        if self._targets and not has_classes:
            target_ranges = self._ranges(self._targets["train"], assignments["train"])
            more = self._shifts(self._targets, target_ranges, assignments["train"])
            shifts, shifted = shifts + more[0], shifted | more[1]
        far = [] if are_pixels(self._preprocessing) else find_far_values(list(self._inputs.values()), on_progress)
        if self._targets:
            in_target = find_far_values(list(self._targets.values()), on_progress)
            far += [value for value in in_target if value.is_code or not has_classes]
        findings += code_findings(far, self._settings) + outlier_findings(far, self._settings, shifted)
        return findings + shifts + self._unseen(assignments), ranges

    def _order(self, classes: Values | None, *, holds_rows_out: bool) -> list[Finding]:
        """Check that the split suits the order of the rows, and offer windows where they follow the time."""
        source, train, findings = self._roles.source, self._roles.concats["train"], []
        first = source.shards[0]
        order = find_time_order(first.arrays, train, classes)
        if holds_rows_out and self._settings.split == "ordered":
            findings += backwards_findings(first.arrays, train)
        if holds_rows_out and self._is_split_at_random:
            findings += [*([random_split_finding(order)] if order else []), *source_findings(train)]
        if order and source.is_table and self._settings.rules > 1:
            findings += offers_of_windows(first, self._preprocessing, self._settings)
        return findings

    def _ranges(self, survey: Survey, assignment: Values) -> tuple[ValueRange | None, ...]:
        """Return the ranges of the training data, without any rows that are set aside for a test."""
        rows = may_decide(assignment[survey.rows]) if sets_rows_aside(self._settings) else None
        return training_ranges(survey, rows, survey.deciding_ends)

    def _leaks(self, codes: Values, assignment: Values) -> list[Finding]:
        """Warn of the inputs that alone give the target. Only flat rows are checked."""
        preprocessing, survey = self._preprocessing, self._inputs["train"]
        if self._reads_target or len(preprocessing.input_shape) > 1 or survey.sample.shape[2] > 1:
            return []
        inputs = {channel: survey.sample[:, number, 0] for number, channel in enumerate(survey.channels)}
        for name in preprocessing.categories:
            cells = cells_of(survey.concat, name)
            sampled, places = np.unique(cells.codes[survey.rows], return_inverse=True)
            numbers = np.unique(cells.distinct[sampled], return_inverse=True)[1]  # a text may be listed twice
            inputs[Channel(name, (name,))] = numbers[places].astype(np.float64)
        if preprocessing.classes is not None:
            targets = {preprocessing.target[0]: codes[survey.rows]}
        else:
            target = self._targets.get("train")
            if target is None or target.sample.shape[2] > 1:
                return []
            targets = {each.title: target.sample[:, n, 0] for n, each in enumerate(target.channels)}
        is_used = may_decide(assignment[survey.rows])
        targets = {title: np.where(is_used, values, np.nan) for title, values in targets.items()}
        return leak_findings(inputs, targets, preprocessing.inputs, has_classes=preprocessing.classes is not None)

    def _shifts(
        self, surveys: Mapping[SplitName, Survey], ranges: Ranges, assignment: Values
    ) -> tuple[list[Finding], set[Channel]]:
        """Compare the other splits with training, and return the findings and the channels that they name."""
        train = surveys["train"]
        compared: list[tuple[SplitName, Survey, Ranges, Values | None]] = [
            (split, survey, ranges, None) for split, survey in surveys.items() if split != "train"
        ]
        sides = assignment[train.rows]
        # Rows that were held out at random are on the training rows' scale by their nature.
        if not self._is_split_at_random and TESTED in sides:
            compared.insert(0, ("test", train, ranges, sides == TESTED))
        if not self._is_split_at_random and HELD_OUT in sides:
            compared.insert(0, ("validation", train, training_ranges(train, sides == KEPT), sides == HELD_OUT))
        findings, channels = [], set()
        for split, survey, trained, rows in compared:
            found = shifted_channels(survey, trained, rows)
            findings += range_findings(f"The {split_title(split, self._settings)} split", survey, trained, found)
            channels |= {train.channels[number] for number in found if rows is None}
        return findings, channels

    def _unseen(self, assignments: dict[SplitName, Values]) -> list[Finding]:
        """Report the categories that validation or test rows have, and no training row has."""
        findings = []
        for name in self._preprocessing.categories:
            cells = {home: cells_of(concat, name) for home, concat in self._roles.concats.items()}
            trained = count_categories(cells["train"], assignments["train"] == KEPT)
            for split in SPLITS[1:]:
                home, side = locate_split(assignments, split)
                rows = assignments[home] == side
                if unseen := unseen_categories(count_categories(cells[home], rows), trained):
                    # That a rare category happens to be held out is no fault of the data.
                    is_fault = home != "train" or unseen.total() > max(_NOTABLE_SHARE * np.count_nonzero(rows), 1)
                    subject = f"the {split_title(split, self._settings)} split"
                    findings.append(unseen_finding(name, unseen, subject, is_warning=is_fault))
        return findings
