"""The pass over array data before step 1: classes, split, scaling and fingerprint, in bounded memory."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import Chunk, ConcatArrays, exceeds_budget, memory_budget
from trainreel.engine.data.description import SPLITS, DataDescription, Preprocessing, Scaling, SplitName
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import LEFT_OUT, class_codes
from trainreel.engine.data.prepare.checks import MissingCodes, class_findings, repeat_findings, row_hashes
from trainreel.engine.data.prepare.prepared import CHUNK_VALUES, TARGET_VALUES
from trainreel.engine.data.prepare.problem import find_preprocessing
from trainreel.engine.data.prepare.roles import Roles
from trainreel.engine.data.prepare.scaling import Moments
from trainreel.engine.data.prepare.splits import (
    HELD_OUT,
    KEPT,
    UNUSED,
    assign_groups,
    assign_rows,
    count_codes,
    group_codes,
)
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import NUMERIC
from trainreel.engine.errors import InputError, listing
from trainreel.engine.progress import ProgressCallback

_LARGEST = float(np.finfo(np.float32).max)
_NO_ROWS = -1  # a side to which no row is assigned


@dataclass(frozen=True)
class Scanned:
    """The result of a scan: the data's description, and the split assignment of each of the roles' `concats`."""

    description: DataDescription
    assignments: dict[SplitName, Values]


def locate_split(assignments: dict[SplitName, Values], split: SplitName) -> tuple[SplitName, int]:
    """Return the split whose arrays hold this split's rows, and the side that those rows are assigned to."""
    if split in assignments:
        return split, KEPT
    return "train", HELD_OUT if split == "validation" else _NO_ROWS


class Scan:
    """Reads the data a chunk at a time, to find its task, classes, split, scaling and fingerprint.

    With `verbatim`, values stay as they are, for a module given in Python.
    """

    def __init__(self, roles: Roles, settings: Reading, on_progress: ProgressCallback, *, verbatim: bool) -> None:
        self._roles = roles
        self._concats = roles.concats
        self._train = roles.concats["train"]
        self._settings = settings
        self._on_progress = on_progress
        self._verbatim = verbatim
        self._max_chunk_rows = memory_budget(settings) // (4 * self._train.width * self._train.input_type.itemsize)
        self._findings = list(roles.findings)
        streamed = exceeds_budget(roles.concats.values(), settings)
        # Hashes take 8 bytes a row, which is too much for streamed data unless repeats are to be dropped.
        self._hashes: dict[SplitName, list[Values]] | None = {} if not streamed or settings.repeats == "drop" else None

    def run(self, seed: int) -> Scanned:
        targets = (
            values
            for concat in self._concats.values()
            for _, values in self._read_targets(concat, "Reading the target")
        )
        preprocessing, guesses = find_preprocessing(self._roles, self._settings, targets, verbatim=self._verbatim)
        self._findings += guesses
        codes = {name: self._class_codes(concat, preprocessing) for name, concat in self._concats.items()}
        assignments = {
            name: self._assign(codes[name], seed, holds_out=name == "train" and "validation" not in codes)
            for name in codes
        }
        if not assignments["train"].any():
            target = listing(preprocessing.target)
            raise InputError(f"No training row has a value for {target}. Choose another data.target.")
        if left_out := sum(len(rows) - int(np.count_nonzero(rows)) for rows in assignments.values()):
            self._findings.append(
                Finding(kind="no target", text=f"Rows with no target are left out: {left_out:,} in all.")
            )
        preprocessing, fingerprint = self._measure(preprocessing, assignments)
        self._check_held_out_rows(codes, assignments)
        classes = preprocessing.classes or ()
        counts = {}
        for split in SPLITS:
            home, side = locate_split(assignments, split)
            counts[split] = count_codes(codes[home], max(len(classes), 1), assignments[home], side)
        self._findings += class_findings(classes, counts)
        description = DataDescription(
            preprocessing=preprocessing,
            rows={split: int(by_class.sum()) for split, by_class in counts.items()},
            class_rows={split: tuple(by_class.tolist()) for split, by_class in counts.items() if classes},
            findings=tuple(self._findings),
            companions=self._roles.has_companions,
            fingerprint=fingerprint,
        )
        return Scanned(description, assignments)

    def _assign(self, codes: Values, seed: int, *, holds_out: bool) -> Values:
        settings = self._settings
        if settings.split == "group" and settings.group is None:
            raise InputError("data.split is group, but nothing says what the groups are. Set data.group.")
        if settings.group is not None and settings.split not in ("auto", "group"):
            raise InputError(f"data.group has no effect when data.split is {settings.split}. Set data.split to group.")
        if holds_out and settings.group is not None:
            return assign_groups(codes, group_codes(self._train, settings.group), settings.validation_fraction, seed)
        return assign_rows(codes, settings.validation_fraction if holds_out else 0.0, settings.split, seed)

    def _check_held_out_rows(self, codes: dict[SplitName, Values], assignments: dict[SplitName, Values]) -> None:
        """Count, or drop, the validation and test rows that repeat a training row or have an unseen label."""
        hashes = {name: np.concatenate(pieces) for name, pieces in (self._hashes or {}).items()}
        repeats: dict[SplitName, int] = {}
        for split in ("validation", "test"):
            home, side = locate_split(assignments, split)
            dropped = []  # masks are made only if needed, since streamed data may have very many rows
            if hashes:
                seen = np.isin(hashes[home], hashes["train"][assignments["train"] == KEPT])
                repeated = (assignments[home] == side) & seen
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
                self._findings.append(
                    Finding(
                        kind="dropped rows",
                        text=f"{count:,} {split} rows are dropped, as repeats or for their unseen labels.",
                    )
                )
        self._findings += repeat_findings(repeats)

    def _read_targets(self, concat: ConcatArrays, job: str) -> Iterator[tuple[Chunk, Values]]:
        rows = max(TARGET_VALUES // concat.target_width, 1)
        chunks = concat.chunks(rows, rows)
        for chunk, values in zip(chunks, concat.read_target(chunks), strict=True):
            self._on_progress(job, chunk.rows.start / concat.rows)
            refuse_infinite(values, concat, chunk, concat.target)
            yield chunk, values

    def _class_codes(self, concat: ConcatArrays, preprocessing: Preprocessing) -> Values:
        """Return each row's class number, or 0 if there are no classes, or `LEFT_OUT` if it has no target."""
        codes = np.zeros(concat.rows, np.int16)
        index = {name: number for number, name in enumerate(preprocessing.classes or ())}
        for chunk, values in self._read_targets(concat, "Splitting the rows"):
            if index:
                codes[chunk.rows] = class_codes(values, index)
            else:
                codes[chunk.rows] = np.where(np.isnan(values).any(axis=1), LEFT_OUT, 0)
        return codes

    def _measure(self, preprocessing: Preprocessing, assignments: dict[SplitName, Values]) -> tuple[Preprocessing, str]:
        """Read every row, and return the preprocessing with its scalings fitted, and the data's fingerprint."""
        target_columns = preprocessing.target_columns
        inputs, target = Moments(preprocessing.input_shape[0]), Moments(len(target_columns))
        input_hash, target_hash = hashlib.sha256(repr(preprocessing.categories).encode()), hashlib.sha256()
        missing = 0
        is_flat = len(preprocessing.input_shape) == 1
        suspects = MissingCodes([*self._train.column_names(self._train.inputs), *target_columns]) if is_flat else None
        for name, concat in self._concats.items():
            input_hash.update(f"{name} {concat.rows} {concat.sample_shape}".encode())
            chunks = concat.chunks(CHUNK_VALUES // concat.width, self._max_chunk_rows)
            for chunk, x, y in zip(chunks, concat.read_inputs(chunks), concat.read_target(chunks), strict=True):
                self._on_progress(f"Scanning the {name} data", chunk.rows.start / concat.rows)
                refuse_infinite(x, concat, chunk, concat.inputs)
                input_hash.update(np.ascontiguousarray(x).data)
                target_hash.update(_as_bytes(y))
                if self._hashes is not None:
                    self._hashes.setdefault(name, []).append(row_hashes(x.astype(self._train.input_type, copy=False)))
                if suspects is not None:
                    suspects.add(np.hstack([x.reshape(len(x), -1), *([y] if target_columns else [])]))
                sides = assignments[name][chunk.rows]
                if x.dtype.kind == "f":
                    missing += int(np.count_nonzero(np.isnan(x[sides != UNUSED])))
                if name == "train" and not self._verbatim:
                    inputs.add(preprocessing.arranged(x[sides == KEPT]))
                    if target_columns:
                        target.add(y[sides == KEPT])
        fingerprint = hashlib.sha256(input_hash.digest() + target_hash.digest()).hexdigest()
        if self._verbatim:
            return preprocessing, fingerprint
        if suspects is not None:
            self._findings += suspects.findings(self._settings)
        if missing:
            self._findings.append(
                Finding(kind="filled", text=f"Missing inputs are filled with the training mean: {missing:,} in all.")
            )
        method = self._settings.scale
        one_hot = sum(map(len, preprocessing.categories.values()))
        is_photo = self._train.input_type == np.uint8 and len(preprocessing.input_shape) == 3
        scalings = {
            "input_scaling": inputs.scaling("unit" if method == "auto" and is_photo else method, unscaled=one_hot),
            "target_scaling": target.scaling(method) if target_columns else Scaling(),
        }
        return preprocessing.model_copy(update=scalings), fingerprint


def _as_bytes(target: Values) -> bytes:
    if target.dtype.kind in NUMERIC:
        return target.astype(np.float64).tobytes()
    return "".join(f"{value!r}\0" for value in target.ravel().tolist()).encode()


def refuse_infinite(values: Values, concat: ConcatArrays, chunk: Chunk, names: tuple[str, ...]) -> None:
    """Raise `InputError`, with the column and the row, if a chunk of the arrays `names` overflows float32."""
    if values.dtype.kind == "f" and (beyond := np.abs(values) > np.float32(_LARGEST)).any():
        row = int(beyond.reshape(len(values), -1).any(axis=1).argmax())
        raise InputError(
            f"{concat.column_names(names)[int(beyond[row].argmax())]} has a value that is infinite, or too large for "
            f"float32, in {concat.place(chunk, row)}. Correct it, or mark it as missing."
        )
