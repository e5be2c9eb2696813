"""The pass over array data before step 1: classes, split, scaling and fingerprint, in bounded memory."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import Chunk, ConcatArrays
from trainreel.engine.data.description import SPLITS, DataDescription, Preprocessing, Scaling, SplitName
from trainreel.engine.data.labels import LEFT_OUT, class_codes
from trainreel.engine.data.prepare.checks import Findings, MissingCodes, class_findings, repeat_findings, row_hashes
from trainreel.engine.data.prepare.groups import assign_groups, group_codes
from trainreel.engine.data.prepare.layout import as_stored, find_layout
from trainreel.engine.data.prepare.prepared import CHUNK_VALUES, TARGET_VALUES
from trainreel.engine.data.prepare.roles import Roles
from trainreel.engine.data.prepare.scaling import Moments
from trainreel.engine.data.prepare.splits import HELD_OUT, KEPT, UNUSED, assign_rows, count_codes
from trainreel.engine.data.prepare.targets import TargetStats
from trainreel.engine.data.source import NUMERIC
from trainreel.engine.errors import InputError, listing
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.settings.data import DataSettings
from trainreel.engine.settings.tasks import TASKS

_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Scanned:
    description: DataDescription
    assignment: dict[SplitName, Values]
    """For each stack."""


def home(assignment: dict[SplitName, Values], split: SplitName) -> tuple[SplitName, int]:
    """The stack that holds a split's rows, and their mark."""
    return (split, KEPT) if split in assignment else ("train", HELD_OUT if split == "validation" else -1)


class Scan:
    """`verbatim` is for a user's own module, which must see the values as they are."""

    def __init__(
        self,
        roles: Roles,
        settings: DataSettings,
        on_progress: ProgressCallback,
        *,
        verbatim: bool,
        at_most: int,
        streamed: bool,
    ) -> None:
        self._roles = roles
        self._concats = roles.concats
        self._train = roles.concats["train"]
        self._settings = settings
        self._on_progress = on_progress
        self._verbatim = verbatim
        self._at_most = at_most
        self._warnings = list(roles.warnings)
        self._guessed = ["data.target"] if roles.guessed else []
        self._findings: Findings = {}
        # Hashes take 8 bytes a row, which streamed data has not got to spare unless it is asked to.
        self._hashes: dict[SplitName, list[Values]] | None = {} if not streamed or settings.repeats == "drop" else None

    def run(self, seed: int) -> Scanned:
        steps = self._understand()
        codes = {name: self._codes(concat, steps) for name, concat in self._concats.items()}
        assignment = {
            name: self._marks(own, seed, name == "train" and "validation" not in codes) for name, own in codes.items()
        }
        if not assignment["train"].any():
            raise InputError(f"No training row has a value for {listing(steps.target)}. Choose another data.target.")
        if left_out := sum(len(own) - int(np.count_nonzero(own)) for own in assignment.values()):
            self._warnings.append(f"Rows with no target are left out: {left_out:,} in all.")
        steps, fingerprint = self._measure(steps, assignment)
        self._sift(codes, assignment)
        counts = {}
        for split in SPLITS:
            concat, side = home(assignment, split)
            counts[split] = count_codes(codes[concat], len(steps.classes or "0"), assignment[concat], side)
        self._findings |= class_findings(steps, counts)
        description = DataDescription(
            preprocessing=steps,
            rows={split: int(own.sum()) for split, own in counts.items()},
            class_rows={split: tuple(own.tolist()) for split, own in counts.items() if steps.classes},
            warnings=(*filter(None, self._warnings), *self._findings),
            remedies=self._findings,
            guessed=tuple(self._guessed),
            companions=self._roles.has_companions,
            fingerprint=fingerprint,
        )
        return Scanned(description, assignment)

    def _marks(self, codes: Values, seed: int, holds_out: bool) -> Values:
        settings = self._settings
        if settings.split == "group" and settings.group is None:
            raise InputError("data.split is group, but nothing says what the groups are. Set data.group.")
        if settings.group is not None and settings.split not in ("auto", "group"):
            raise InputError(f"data.group has no effect when data.split is {settings.split}. Set data.split to group.")
        if holds_out and settings.group is not None:
            return assign_groups(codes, group_codes(self._train, settings.group), settings.validation_fraction, seed)
        return assign_rows(codes, settings.validation_fraction if holds_out else 0.0, settings.split, seed)

    def _sift(self, codes: dict[SplitName, Values], assignment: dict[SplitName, Values]) -> None:
        """Counts, or drops, the validation and test rows that repeat a training row or have an unseen label."""
        hashes = {name: np.concatenate(own) for name, own in (self._hashes or {}).items()}
        repeats: dict[SplitName, int] = {}
        for split in SPLITS[1:]:
            concat, side = home(assignment, split)
            dropped = []
            if hashes:
                repeated = (assignment[concat] == side) & np.isin(
                    hashes[concat], hashes["train"][assignment["train"] == KEPT]
                )
                repeats[split] = 0 if self._settings.repeats == "drop" else int(repeated.sum())
                dropped += [repeated] if self._settings.repeats == "drop" else []
            if self._settings.unseen_labels == "drop":
                dropped.append(
                    (assignment[concat] == side) & ~np.isin(codes[concat], codes["train"][assignment["train"] == KEPT])
                )
            if count := int(np.count_nonzero(rows := np.any(dropped, axis=0))):
                assignment[concat][rows] = UNUSED
                self._warnings.append(f"{count:,} {split} rows are dropped, as repeats or for their unseen labels.")
        self._findings |= repeat_findings(repeats)

    def _understand(self) -> Preprocessing:
        train, settings = self._train, self._settings
        categories = self._roles.categories
        one_hot = sum(map(len, categories.values()))
        if categories and (settings.shape or settings.axes):
            raise InputError(f"data.shape takes numbers only, which {listing(categories)} is not. Change data.inputs.")
        as_it_is = self._verbatim or self._roles.image
        layout = as_stored(train.sample_shape) if as_it_is else find_layout(train.sample_shape, settings)
        stats = TargetStats(listing(train.target))
        for concat in self._concats.values():
            stats.count(values for _, values in self._targets(concat, "Reading the target"))
        task, doubt = stats.guess_task()
        if self._verbatim:
            task, doubt = ("classification" if stats.integer_type and stats.columns == 1 else "regression", "")
        if len(train.target) > 1 and not stats.textual:
            task, doubt = "regression", ""
        if settings.task != "auto":
            task, doubt = settings.task, ""
        has_classes = TASKS[task].target == "classes"
        if has_classes and len(train.target) > 1:
            raise InputError(
                "Classification takes one target. Name one in data.target, or set data.task to regression."
            )
        if not has_classes and stats.textual:
            raise InputError(f"The target {stats.name} holds text, which {task} cannot predict. Change data.task.")
        self._warnings += [layout.warning, doubt]
        self._guessed += ["data.task"] if doubt else []
        columns = [
            name if array.width == 1 else f"{name}_{column}"
            for name, array in zip(train.target, train.arrays(train.target), strict=True)
            for column in range(array.width)
        ]
        return Preprocessing(
            task=task,
            inputs=train.inputs,
            target=train.target,
            raw_shape=(train.sample_shape[0] - one_hot,) if categories else train.sample_shape,
            is_table=self._roles.is_table,
            stored_type=train.input_type.name,
            categories=categories,
            image=self._roles.image,
            stored_shape=layout.stored_shape,
            transpose=layout.transpose,
            classes=stats.classes(as_numbered=self._verbatim) if has_classes else None,
            target_columns=() if has_classes else tuple(columns),
            verbatim=self._verbatim,
        )

    def _targets(self, concat: ConcatArrays, job: str) -> Iterator[tuple[Chunk, Values]]:
        rows = max(TARGET_VALUES // concat.target_width, 1)
        chunks = concat.chunks(rows, rows)
        for chunk, values in zip(chunks, concat.read_target(chunks), strict=True):
            self._on_progress(job, chunk.rows.start / concat.rows)
            refuse_infinite(values, concat, chunk, concat.target)
            yield chunk, values

    def _codes(self, concat: ConcatArrays, steps: Preprocessing) -> Values:
        codes = np.zeros(concat.rows, np.int16)
        index = {name: number for number, name in enumerate(steps.classes or ())}
        for chunk, values in self._targets(concat, "Splitting the rows"):
            codes[chunk.rows] = class_codes(values, index) if index else LEFT_OUT * np.isnan(values).any(axis=1)
        return codes

    def _measure(self, steps: Preprocessing, assignment: dict[SplitName, Values]) -> tuple[Preprocessing, str]:
        inputs, target = Moments(steps.input_shape[0]), Moments(len(steps.target_columns))
        digests, missing = (hashlib.sha256(), hashlib.sha256()), 0
        suspects = MissingCodes(self._column_names(steps)) if len(steps.input_shape) == 1 else None
        digests[0].update(repr(steps.categories).encode())
        for name, concat in self._concats.items():
            digests[0].update(f"{name} {concat.rows} {concat.sample_shape}".encode())
            chunks = concat.chunks(CHUNK_VALUES // concat.width, self._at_most)
            for chunk, x, y in zip(chunks, concat.read_inputs(chunks), concat.read_target(chunks), strict=True):
                self._on_progress(f"Scanning the {name} data", chunk.rows.start / concat.rows)
                refuse_infinite(x, concat, chunk, concat.inputs)
                digests[0].update(np.ascontiguousarray(x).data)
                digests[1].update(_as_bytes(y))
                if self._hashes is not None:
                    self._hashes.setdefault(name, []).append(row_hashes(x.astype(self._train.input_type, copy=False)))
                if suspects is not None:
                    suspects.add(np.hstack([x.reshape(len(x), -1), *([y] if steps.target_columns else [])]))
                own = assignment[name][chunk.rows]
                missing += int(np.count_nonzero(np.isnan(x[own != UNUSED]))) if x.dtype.kind == "f" else 0
                if name == "train" and not self._verbatim:
                    inputs.add(steps.arranged(x[own == KEPT]))
                    if steps.target_columns:
                        target.add(y[own == KEPT])
        fingerprint = hashlib.sha256(digests[0].digest() + digests[1].digest()).hexdigest()
        if self._verbatim:
            return steps, fingerprint
        self._findings |= suspects.findings(self._settings) if suspects else {}
        if missing:
            self._warnings.append(f"Missing inputs are filled with the training mean: {missing:,} in all.")
        method = self._settings.scale
        one_hot = sum(map(len, steps.categories.values()))
        is_photo = self._train.input_type == np.uint8 and len(steps.input_shape) == 3
        scalings = {
            "input_scaling": inputs.scaling("unit" if method == "auto" and is_photo else method, unscaled=one_hot),
            "target_scaling": target.scaling(method) if steps.target_columns else Scaling(),
        }
        return steps.model_copy(update=scalings), fingerprint

    def _column_names(self, steps: Preprocessing) -> list[str]:
        """For each value in a row of columns, and then of a regression's target."""
        arrays = zip(steps.inputs, self._train.arrays(steps.inputs), strict=True)
        return [*(name for name, array in arrays for _ in range(array.width)), *steps.target_columns]


def _as_bytes(target: Values) -> bytes:
    if target.dtype.kind in NUMERIC:
        return target.astype(np.float64).tobytes()
    return "".join(f"{value!r}\0" for value in target.ravel().tolist()).encode()


def refuse_infinite(values: Values, concat: ConcatArrays, chunk: Chunk, names: tuple[str, ...]) -> None:
    if values.dtype.kind == "f" and (beyond := np.abs(values) > np.float32(_LARGEST)).any():
        row = int(beyond.reshape(len(values), -1).any(axis=1).argmax())
        columns = [name for name, array in zip(names, concat.arrays(names), strict=True) for _ in range(array.width)]
        raise InputError(
            f"{columns[int(beyond[row].argmax())]} has a value that is infinite, or too large for float32, "
            f"in {concat.place(chunk, row)}. Correct it, or mark it as missing."
        )
