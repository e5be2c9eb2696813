"""The pass over array data before step 1: classes, split, scaling and fingerprint, in bounded memory."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trainreel.engine.data.dataset import SLAB_VALUES, TARGET_VALUES
from trainreel.engine.data.layout import as_stored, find_layout
from trainreel.engine.data.report import SPLITS, DataReport, Preprocessing, Scaling, SplitName
from trainreel.engine.data.roles import Roles
from trainreel.engine.data.scaling import Moments
from trainreel.engine.data.source import NUMERIC, Values, Watch
from trainreel.engine.data.splits import HELD_OUT, KEPT, UNUSED, count_codes, mark_rows
from trainreel.engine.data.stack import Slab, Stack
from trainreel.engine.data.targets import LEFT_OUT, Census, class_codes
from trainreel.engine.errors import InputError, listing
from trainreel.engine.settings.sections import DataSettings

_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Scanned:
    report: DataReport
    marks: dict[SplitName, Values]
    """For each stack."""

    def home(self, split: SplitName) -> tuple[SplitName, int]:
        """The stack that holds a split's rows, and their mark."""
        return (split, KEPT) if split in self.marks else ("train", HELD_OUT if split == "validation" else -1)


class Scan:
    """`verbatim` is for a user's own module, which must see the values as they are."""

    def __init__(self, roles: Roles, settings: DataSettings, watch: Watch, *, verbatim: bool, at_most: int) -> None:
        self._stacks = roles.stacks
        self._train = roles.stacks["train"]
        self._settings = settings
        self._watch = watch
        self._verbatim = verbatim
        self._at_most = at_most
        self._warnings = list(roles.warnings)

    def run(self, seed: int) -> Scanned:
        steps = self._understand()
        codes = {name: self._codes(stack, steps) for name, stack in self._stacks.items()}
        fraction = 0.0 if "validation" in codes else self._settings.validation_fraction
        marks = {
            name: mark_rows(own, fraction if name == "train" else 0.0, self._settings.split, seed)
            for name, own in codes.items()
        }
        steps, fingerprint = self._measure(steps, marks)
        draft = Scanned(DataReport(preprocessing=steps, rows={}, fingerprint=fingerprint), marks)
        counts = {}
        for split in SPLITS:
            stack, mark = draft.home(split)
            counts[split] = count_codes(codes[stack], len(steps.classes or "0"), marks[stack], mark)
        self._review(steps, counts, sum(len(own) - int(np.count_nonzero(own)) for own in marks.values()))
        found = {
            "rows": {split: int(own.sum()) for split, own in counts.items()},
            "class_rows": {split: tuple(own.tolist()) for split, own in counts.items() if steps.classes},
            "warnings": tuple(filter(None, self._warnings)),
        }
        return Scanned(draft.report.model_copy(update=found), marks)

    def _understand(self) -> Preprocessing:
        train, settings = self._train, self._settings
        layout = as_stored(train.sample_shape) if self._verbatim else find_layout(train.sample_shape, settings)
        census = Census(listing(train.target))
        for stack in self._stacks.values():
            census.count(values for _, values in self._targets(stack, "Finding the classes"))
        task, doubt = census.guess_task()
        if self._verbatim:
            task, doubt = ("classification" if census.integer_type and census.columns == 1 else "regression", "")
        if settings.task != "auto":
            task, doubt = settings.task, ""
        if task == "classification" and len(train.target) > 1:
            raise InputError(
                "Classification takes one target. Name one in data.target, or set data.task to regression."
            )
        if task == "regression" and census.textual:
            raise InputError(f"The target {census.name} holds text, which regression cannot predict. Change data.task.")
        self._warnings += [layout.warning, doubt]
        columns = [
            name if array.width == 1 else f"{name}_{column}"
            for name, array in zip(train.target, train.arrays(train.target), strict=True)
            for column in range(array.width)
        ]
        return Preprocessing(
            task=task,
            inputs=train.inputs,
            target=train.target,
            stored_shape=layout.stored_shape,
            transpose=layout.transpose,
            classes=census.classes(as_numbered=self._verbatim) if task == "classification" else None,
            target_columns=tuple(columns) if task == "regression" else (),
            verbatim=self._verbatim,
        )

    def _targets(self, stack: Stack, job: str) -> Iterator[tuple[Slab, Values]]:
        rows = max(TARGET_VALUES // stack.target_width, 1)
        slabs = stack.slabs(rows, rows)
        for slab, values in zip(slabs, stack.read_target(slabs), strict=True):
            self._watch(job, slab.rows.start / stack.rows)
            _refuse_infinite(values, stack, slab, stack.target)
            yield slab, values

    def _codes(self, stack: Stack, steps: Preprocessing) -> Values:
        codes = np.zeros(stack.rows, np.int16)
        index = {name: number for number, name in enumerate(steps.classes or ())}
        for slab, values in self._targets(stack, "Splitting the rows"):
            codes[slab.rows] = class_codes(values, index) if index else LEFT_OUT * np.isnan(values).any(axis=1)
        return codes

    def _measure(self, steps: Preprocessing, marks: dict[SplitName, Values]) -> tuple[Preprocessing, str]:
        inputs, target = Moments(steps.input_shape[0]), Moments(len(steps.target_columns))
        digests, missing = (hashlib.sha256(), hashlib.sha256()), 0
        for name, stack in self._stacks.items():
            digests[0].update(f"{name} {stack.rows} {stack.sample_shape}".encode())
            slabs = stack.slabs(SLAB_VALUES // stack.width, self._at_most)
            for slab, x, y in zip(slabs, stack.read_inputs(slabs), stack.read_target(slabs), strict=True):
                self._watch(f"Scanning the {name} data", slab.rows.start / stack.rows)
                _refuse_infinite(x, stack, slab, stack.inputs)
                digests[0].update(np.ascontiguousarray(x).data)
                digests[1].update(_as_bytes(y))
                own = marks[name][slab.rows]
                missing += int(np.count_nonzero(np.isnan(x[own != UNUSED]))) if x.dtype.kind == "f" else 0
                if name == "train" and not self._verbatim:
                    inputs.add(steps.arranged(x[own == KEPT]))
                    if steps.target_columns:
                        target.add(y[own == KEPT])
        fingerprint = hashlib.sha256(digests[0].digest() + digests[1].digest()).hexdigest()
        if self._verbatim:
            return steps, fingerprint
        if missing:
            self._warnings.append(f"Missing inputs (NaN) are filled with the training mean: {missing:,} in all.")
        method = self._settings.scale
        is_photo = self._train.input_type == np.uint8 and len(steps.input_shape) == 3
        scalings = {
            "input_scaling": inputs.scaling("unit" if method == "auto" and is_photo else method),
            "target_scaling": target.scaling(method) if steps.target_columns else Scaling(),
        }
        return steps.model_copy(update=scalings), fingerprint

    def _review(self, steps: Preprocessing, counts: dict[SplitName, Values], left_out: int) -> None:
        if not counts["train"].any():
            raise InputError(f"No training row has a value for {listing(steps.target)}. Choose another data.target.")
        if left_out:
            self._warnings.append(f"Rows with no target are left out: {left_out:,} in all.")
        elsewhere = counts["validation"] + counts["test"]
        unseen = [name for i, name in enumerate(steps.classes or ()) if elsewhere[i] and not counts["train"][i]]
        if unseen:
            self._warnings.append(f"No training row has the label {listing(unseen, 'or')}, so it cannot be learnt.")


def _as_bytes(target: Values) -> bytes:
    if target.dtype.kind in NUMERIC:
        return target.astype(np.float64).tobytes()
    return "".join(f"{value!r}\0" for value in target.ravel().tolist()).encode()


def _refuse_infinite(values: Values, stack: Stack, slab: Slab, names: tuple[str, ...]) -> None:
    if values.dtype.kind == "f" and (beyond := np.abs(values) > np.float32(_LARGEST)).any():
        row = int(beyond.reshape(len(values), -1).any(axis=1).argmax())
        raise InputError(
            f"{listing(names)} has a value that is infinite, or too large for float32, in {stack.place(slab, row)}. "
            "Correct it, or store NaN to mark it as missing."
        )
