"""The pass over array data before step 1: classes, split, scaling and fingerprint, in bounded memory."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import (
    LARGEST_VALUE,
    Chunk,
    ConcatArrays,
    exceeds_budget,
    memory_budget,
    refuse_infinite,
)
from trainreel.engine.data.description import SPLITS, DataDescription, Preprocessing, Scaling, SplitName
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import LEFT_OUT, target_codes
from trainreel.engine.data.prepare.checks.held_out import class_findings, repeat_findings, share_findings
from trainreel.engine.data.prepare.checks.of_splits import SplitChecks
from trainreel.engine.data.prepare.hashing import Hashes, is_among
from trainreel.engine.data.prepare.known_categories import as_known_from
from trainreel.engine.data.prepare.prepared import scan_chunks, target_chunks
from trainreel.engine.data.prepare.pretrained import pretrained_scaling, pretraining_findings
from trainreel.engine.data.prepare.problem import find_preprocessing
from trainreel.engine.data.prepare.quantiles import RowSample
from trainreel.engine.data.prepare.roles import Roles
from trainreel.engine.data.prepare.scaling import Moments
from trainreel.engine.data.prepare.splits import (
    KEPT,
    TESTED,
    UNUSED,
    count_codes,
    group_codes,
    locate_split,
    may_decide,
)
from trainreel.engine.data.prepare.splitting import Splitter, refuse_unnamed_groups, sets_rows_aside
from trainreel.engine.data.prepare.units import units_of
from trainreel.engine.data.reading import Reading
from trainreel.engine.errors import InputError, listing
from trainreel.engine.progress import ProgressCallback


@dataclass(frozen=True)
class Scanned:
    """The result of a scan: the data's description, and the split assignment of each of the roles' `concats`."""

    description: DataDescription
    assignments: dict[SplitName, Values]


class Scan:
    """One pass over the data, a chunk at a time, that finds its task, classes, split, scaling and fingerprint.

    With `verbatim`, values stay as they are, for a module given in Python. A series has a subclass, which overrides how
    rows are assigned and counted.
    """

    has_lone_rows = True
    """Whether each row is a sample by itself, and not one of the rows in time order that a window reads."""

    def __init__(self, roles: Roles, settings: Reading, on_progress: ProgressCallback, *, verbatim: bool) -> None:
        self._roles = roles
        self._concats = roles.concats
        self._train = roles.concats["train"]
        self._settings = settings
        self._on_progress = on_progress
        self._verbatim = verbatim
        self._findings = list(roles.findings)
        self._known_inputs: Values | None = None
        # A hash for each row takes 8 bytes, which is too much for streamed data unless repeats are to be dropped.
        by_row = settings.repeats == "drop" or not exceeds_budget(roles.concats.values(), settings)
        self._hashes = Hashes(roles.concats, roles.choice.categories, by_row=by_row and self.has_lone_rows)

    def run(self, seed: int) -> Scanned:
        """Scan the data. `seed` decides which rows are held out."""
        targets = (
            values
            for concat in self._concats.values()
            for _, values in self._read_targets(concat, "Reading the target")
        )
        preprocessing, guesses = find_preprocessing(self._roles, self._settings, targets, verbatim=self._verbatim)
        self._findings += guesses
        codes = {name: self._class_codes(concat, preprocessing) for name, concat in self._concats.items()}
        with_target = {name: int(np.count_nonzero(each != LEFT_OUT)) for name, each in codes.items()}
        if not with_target["train"]:
            target = listing(preprocessing.target)
            raise InputError(f"No training row has a value for {target}. Choose another data.target.")
        left_out = sum(len(codes[name]) - rows for name, rows in with_target.items())
        if left_out and self.has_lone_rows:
            self._findings.append(
                Finding(kind="no target", text=f"Rows with no target are left out: {left_out:,} in all.")
            )
        assignments = self._assign(codes, seed)
        if preprocessing.categories and (deciding := self._known_from(assignments["train"])) is not None:
            preprocessing, self._known_inputs = as_known_from(deciding, self._train, preprocessing)
        roles = self._roles.knowing(preprocessing.categories)
        checks = SplitChecks(roles, preprocessing, self._settings, checks_order=self.has_lone_rows)
        preprocessing = self._measure(preprocessing, assignments, checks)
        faults, input_ranges = checks.finish(codes["train"], assignments, self._on_progress)
        self._findings += faults
        self._check_held_out_rows(codes, assignments)
        classes = preprocessing.classes or ()
        counts = {split: self._count(split, codes, assignments, max(len(classes), 1)) for split in SPLITS}
        is_split_fixed = "validation" in codes or not self.has_lone_rows
        self._findings += class_findings(classes, counts, self._settings, has_own_validation=is_split_fixed)
        self._findings += share_findings(self._settings, classes, counts)
        description = DataDescription(
            preprocessing=preprocessing,
            rows={split: int(by_class.sum()) for split, by_class in counts.items()},
            class_rows={split: tuple(by_class.tolist()) for split, by_class in counts.items() if classes},
            input_ranges=input_ranges,
            units=units_of(self._train),
            findings=tuple(self._findings),
            has_ids=self._train.shards[0].has_ids,
            companions=self._roles.has_companions,
            fingerprint=self._hashes.fingerprint(),
        )
        return Scanned(description, assignments)

    def _assign(self, codes: dict[SplitName, Values], seed: int) -> dict[SplitName, Values]:
        """Return the split assignment of the rows of each table or set of arrays."""
        settings = self._settings
        refuse_unnamed_groups(settings)
        if settings.group is not None and settings.split not in ("auto", "group"):
            raise InputError(f"data.group has no effect when data.split is {settings.split}. Set data.split to group.")
        validates = "validation" not in codes
        draws_rows = validates or sets_rows_aside(settings)
        groups = group_codes(self._train, settings.group) if draws_rows and settings.group is not None else None
        assignments: dict[SplitName, Values] = {
            "train": Splitter(settings, seed, groups).assign(codes["train"], validates=validates)
        }
        assignments |= {name: (each != LEFT_OUT).view(np.uint8) for name, each in codes.items() if name != "train"}
        if settings.folds != "off" and "test" in assignments:  # it is kept for the final model
            assignments["test"][:] = UNUSED
        return assignments

    def _known_from(self, assignment: Values) -> Values | None:
        """Return the mask of the rows whose categories the model may know, or None for all rows."""
        return may_decide(assignment) if sets_rows_aside(self._settings) else None

    def _count(
        self, split: SplitName, codes: Mapping[SplitName, Values], assignments: dict[SplitName, Values], classes: int
    ) -> Values:
        """Return a split's samples of each class."""
        home, side = locate_split(assignments, split)
        return count_codes(codes[home], classes, assignments[home], side)

    def _counts_missing(self, home: SplitName, chunk: Chunk, sides: Values) -> Values:
        """Return the mask of a chunk's rows whose missing inputs are counted for the warning: those that are used."""
        is_used: Values = sides != UNUSED
        return is_used

    def _filled_finding(self, missing: int, scaling: Scaling) -> Finding:
        text = f"Missing inputs are filled with the training {scaling.fill_name}: {missing:,} in all."
        return Finding(kind="filled", text=text)

    def _check_held_out_rows(self, codes: dict[SplitName, Values], assignments: dict[SplitName, Values]) -> None:
        """Count, or drop, the validation and test rows that repeat a training row or have an unseen label."""
        hashes = self._hashes.rows
        repeats: dict[SplitName, int] = {}
        held_out = 0
        for split in ("validation", "test"):
            home, side = locate_split(assignments, split)
            dropped = []  # masks are made only if needed, since streamed data may have very many rows
            if hashes:
                # A row that is set aside is no fair test either if its twin chose the weights.
                sides = assignments["train"]
                trained = hashes["train"][may_decide(sides) if side == TESTED else sides == KEPT]
                trained.sort()
                repeated = assignments[home] == side
                held_out += int(np.count_nonzero(repeated))
                repeated[repeated.copy()] = is_among(hashes[home][repeated], trained)
                if self._settings.repeats == "drop":
                    dropped.append(repeated)
                else:
                    repeats[split] = int(repeated.sum())
            if self._settings.unseen_labels == "drop":
                seen = np.isin(codes[home], codes["train"][assignments["train"] == KEPT])
                dropped.append((assignments[home] == side) & ~seen)
            rows = np.any(dropped, axis=0)
            if count := int(np.count_nonzero(rows)):
                assignments[home][rows] = UNUSED
                text = f"{count:,} {split} rows are dropped, since they repeat a training row or have an unseen label."
                self._findings.append(Finding(kind="dropped rows", text=text))
        self._findings += repeat_findings(repeats, held_out, self._settings)

    def _read_targets(self, concat: ConcatArrays, job: str) -> Iterator[tuple[Chunk, Values]]:
        chunks = target_chunks(concat)
        for chunk, values in zip(chunks, concat.read_target(chunks), strict=True):
            self._on_progress(job, chunk.rows.start / concat.rows)
            refuse_infinite(values, concat, chunk, concat.target)
            yield chunk, values

    def _class_codes(self, concat: ConcatArrays, preprocessing: Preprocessing) -> Values:
        """Return each row's class number, or 0 if there are no classes, or `LEFT_OUT` if it has no target."""
        codes = np.zeros(concat.rows, np.int16)
        index = preprocessing.class_numbers
        for chunk, values in self._read_targets(concat, "Splitting the rows"):
            codes[chunk.rows] = target_codes(values, index)
        return codes

    def _measure(
        self, preprocessing: Preprocessing, assignments: dict[SplitName, Values], checks: SplitChecks
    ) -> Preprocessing:
        """Read every row, for the hashes and the checks, and return the preprocessing with its scalings fitted."""
        target_columns = preprocessing.target_columns if preprocessing.traits.target == "numbers" else ()
        inputs, target = Moments(preprocessing.input_shape[0]), Moments(len(target_columns))
        sampled = np.count_nonzero(assignments["train"] == KEPT) if self._settings.scale == "robust" else 0
        sample = RowSample(int(sampled), preprocessing.input_shape)
        missing = 0
        with ThreadPoolExecutor(1, "trainreel-hashing") as thread:
            for name, chunk, x, y in self._hashed_chunks(thread):
                sides = assignments[name][chunk.rows]
                if not _are_ordinary(x):
                    refuse_infinite(x, self._concats[name], chunk, self._concats[name].inputs)
                    missing += int(np.count_nonzero(np.isnan(x)[self._counts_missing(name, chunk, sides)]))
                if self._known_inputs is not None:  # only now, so that all folds have the one fingerprint
                    x = x[:, self._known_inputs]
                checks.add(name, chunk, x, y, sides)
                if name == "train" and not self._verbatim:
                    trained = preprocessing.arranged(x.compress(sides == KEPT, axis=0))
                    inputs.add(trained)
                    sample.add(trained)
                    if target_columns:
                        kept = y.compress(sides == KEPT, axis=0)
                        target.add(kept.reshape(len(kept), len(target_columns), y.shape[1] // len(target_columns)))
        if self._verbatim:
            return preprocessing
        input_scaling = self._input_scaling(preprocessing, inputs, sample)
        if missing:
            self._findings.append(self._filled_finding(missing, input_scaling))
        self._findings += pretraining_findings(preprocessing, inputs, self._settings)
        scalings = {
            "input_scaling": input_scaling,
            "target_scaling": self._target_scaling(preprocessing, target) if target_columns else Scaling(),
        }
        return preprocessing.model_copy(update=scalings)

    def _input_scaling(self, preprocessing: Preprocessing, inputs: Moments, sample: RowSample) -> Scaling:
        method = self._settings.scale
        if method == "pretrained":
            return pretrained_scaling(preprocessing, inputs, self._settings)
        one_hot = sum(map(len, preprocessing.categories.values()))
        is_photo = self._train.input_type == np.uint8 and len(preprocessing.input_shape) == 3
        takes_unit = method == "auto" and is_photo and not self._settings.is_for_pretrained
        scaling = inputs.scaling("unit" if takes_unit else method, unscaled=one_hot)
        return sample.scaling(scaling, unscaled=one_hot) if method == "robust" else scaling

    def _target_scaling(self, preprocessing: Preprocessing, target: Moments) -> Scaling:
        """Return the target's scaling.

        With `auto`, an image is kept from 0 to 1 if it can be, since that is what a model that ends in a sigmoid gives.
        """
        method, layout = self._settings.scale, preprocessing.target_layout
        if method == "auto" and layout is not None and layout.is_image:
            low, high = target.extremes
            if low >= 0 and high <= 1:
                return Scaling()
            if self._train.arrays(self._train.target)[0].dtype == np.uint8:
                return target.scaling("unit")
        return target.scaling(method)

    def _hashed_chunks(self, thread: ThreadPoolExecutor) -> Iterator[tuple[SplitName, Chunk, Values, Values]]:
        """Yield each split's chunks with their inputs and target. Meanwhile `thread` hashes them."""
        hashing: Future[None] | None = None
        for name, concat in self._concats.items():
            chunks = scan_chunks(concat, memory_budget(self._settings))
            for chunk, x, y in zip(chunks, concat.read_inputs(chunks), concat.read_target(chunks), strict=True):
                self._on_progress(f"Scanning the {name} data", chunk.rows.start / concat.rows)
                if hashing:  # so that chunks do not pile up in memory
                    hashing.result()
                hashing = thread.submit(self._hashes.add, name, chunk, x, y)
                yield name, chunk, x, y
        if hashing:
            hashing.result()


def _are_ordinary(values: Values) -> bool:
    """Return whether no value is missing or too large, which is quicker to tell than where one is."""
    return values.dtype.kind != "f" or bool(
        float(values.min()) >= -LARGEST_VALUE and float(values.max()) <= LARGEST_VALUE
    )
