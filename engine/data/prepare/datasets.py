"""Preparing a user's Datasets. Only a few samples are read, and the labels if a built-in task needs its classes."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.data import default_collate

from trainreel.engine.arrays import Values
from trainreel.engine.data.datasets.arrays import as_source, as_values
from trainreel.engine.data.datasets.given import GivenSplit
from trainreel.engine.data.datasets.splits import DatasetSplit, Places, Splits, read_batches
from trainreel.engine.data.datasets.streams import LONGEST_PASS, Stream
from trainreel.engine.data.datasets.workers import ReaderPool
from trainreel.engine.data.description import SPLITS, DataDescription, Preprocessing, SplitName
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.ids import DatasetIds
from trainreel.engine.data.names import LEFT_OUT, target_codes
from trainreel.engine.data.prepare.checks.held_out import share_findings
from trainreel.engine.data.prepare.prepared import PreparedData, SampleRow
from trainreel.engine.data.prepare.problem import find_preprocessing
from trainreel.engine.data.prepare.roles import assign_roles
from trainreel.engine.data.prepare.splits import HELD_OUT, KEPT, TESTED, UNUSED
from trainreel.engine.data.prepare.splitting import Splitter, refuse_unfit_shares, sets_rows_aside
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.seeding import split_seed
from trainreel.engine.errors import InputError, shape_text
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.settings.recipe import Recipe

CUSTOM = "custom"
_PROBES, _PROBE_ROWS = 6, 3
_HASHED_BYTES = 2**28
"""Tensors up to this size are hashed whole."""
_SCANNED_WIDTH = 1000
"""A target with more values than this is an image or the like, and is judged by its first samples."""
_UNSET_ROWS = 3
MAX_SAMPLES = 200_000_000
"""An epoch's order takes about 25 bytes for each."""
SCORED_SAMPLES = 65_536
"""Of a training Dataset under a user's step. One with a sample at each place of a text is far longer than any run."""


@dataclass(frozen=True, kw_only=True)
class DatasetData(PreparedData):
    """Data that stays in the user's Datasets. It has no `splits` of arrays."""

    datasets: Splits
    pool: ReaderPool
    batch_size: int
    has_step: bool
    is_converted: bool
    """Whether batches are pairs that a built-in step takes, in its types. A user's step gets them untouched."""
    homes: Mapping[SplitName, GivenSplit]
    """The Datasets as they were given, which the splits are cut from."""
    codes: Mapping[SplitName, Values]
    """By home, if the labels were read: each sample's class number, or 0 if there are no classes, or `LEFT_OUT`."""

    def sample_rows(self, home: SplitName, rows: Sequence[int]) -> dict[int, SampleRow]:
        given = self.as_given
        assert isinstance(given, DatasetData)
        places: dict[int, dict[str, Any]] = {
            row: {"split": name, "number": number}
            for name, split in given.datasets.items()
            if split.home == home
            for row, number in split.numbers_of(rows).items()
        }
        classes = self.description.preprocessing.classes if home in self.codes else None
        found = {}
        for row in rows:
            code = int(self.codes[home][row]) if home in self.codes else 0
            label = classes[code] if classes and code != LEFT_OUT else None
            found[row] = SampleRow(home=home, row=row, label=label, has_target=code != LEFT_OUT, **places.get(row, {}))
        return found

    def _with_fixed_splits(self) -> PreparedData:
        fixed = {name: self.datasets[name].without(fixes.excluded) for name, fixes in self.fixes.items()}
        return replace(self, datasets={**self.datasets, **fixed})


@dataclass
class DatasetScan:
    """Finds the task, the split and a fingerprint of a user's Datasets."""

    given: Mapping[SplitName, GivenSplit]
    recipe: Recipe
    pool: ReaderPool
    on_progress: ProgressCallback
    has_step: bool
    _findings: list[Finding] = field(default_factory=list, init=False)

    def run(self) -> DatasetData:
        recipe, wanted = self.recipe, self.recipe.training.batch_size
        size = _UNSET_ROWS if wanted == "auto" else wanted
        whole = {name: self._whole(name, split) for name, split in self.given.items()}
        first = self._read(whole["train"], whole["train"].first_batch(min(size, _PROBE_ROWS)))
        fingerprint = self._fingerprint(whole, min(size, _PROBE_ROWS))
        if recipe.data.task == CUSTOM or (self.has_step and recipe.data.task == "auto"):
            preprocessing, codes = _placeholder(first), dict[SplitName, Values]()
        else:
            preprocessing, codes = self._read_labels(first, whole, size)
        splits = self._split(whole, codes)
        if self.has_step and splits["train"].rows > SCORED_SAMPLES:
            text = f"The training scores and results are of about {SCORED_SAMPLES:,} of its samples."
            self._findings.append(Finding(kind="scored samples", text=text))
        classes = len(preprocessing.classes or ())
        class_rows = {name: _class_rows(splits.get(name), codes, classes) for name in SPLITS if classes and codes}
        rows = {name: splits[name].rows if name in splits else 0 for name in SPLITS}
        counts = {name: np.array(class_rows.get(name, [rows[name]])) for name in SPLITS}
        self._findings += share_findings(recipe.data, (preprocessing.classes or ()) if class_rows else (), counts)
        description = DataDescription(
            preprocessing=preprocessing,
            rows=rows,
            class_rows=class_rows,
            findings=tuple(self._findings),
            has_ids=splits["train"].has_ids,
            has_own_collate=any(split.collate is not default_collate for split in self.given.values()),
            fingerprint=fingerprint,
        )
        is_converted = not self.has_step and preprocessing.task != CUSTOM
        return DatasetData(
            description,
            ids={home: DatasetIds(home, split.rows) for home, split in whole.items() if split.has_ids},
            without_ids=tuple(home for home, split in whole.items() if not split.has_ids),
            homes=self.given,
            codes=codes,
            datasets=splits,
            pool=self.pool,
            batch_size=size,
            has_step=self.has_step,
            is_converted=is_converted,
        )

    def _whole(self, name: SplitName, given: GivenSplit) -> DatasetSplit:
        """Return all of one Dataset as a split, or refuse one that has no length, no samples or too many."""
        seed = self.recipe.training.seed
        if not (given.is_stream or given.sampler is not None or hasattr(given.dataset, "__len__")):
            raise InputError(f"The {name} Dataset has no length. Give it __len__, or make it an IterableDataset.")
        stream = Stream(given, seed, self.on_progress) if given.is_stream else None
        split = DatasetSplit(name, given, seed, stream)
        if not split.rows:
            raise InputError(f"The {name} Dataset has no samples. Check what it was made from.")
        if split.rows > MAX_SAMPLES and stream is None:
            raise InputError(
                f"The {name} Dataset has {split.rows:,} samples, and the limit is {MAX_SAMPLES:,}. "
                "Give it a smaller length, and have it draw each sample's place at random."
            )
        if stream is not None and name == "train":
            epoch = f" It seems to be endless, so an epoch is {LONGEST_PASS:,} samples." if stream.is_endless else ""
            self._note(
                "stream",
                "An IterableDataset is read in its own order, without workers, whatever shuffle says. Resuming and "
                "rewinding read it again up to their place, so they are exact only if it gives the same samples each "
                f"time.{epoch}",
            )
        elif stream is not None and stream.is_endless:
            self._note("stream", f"Only the first {LONGEST_PASS:,} samples of the {name} stream are scored.")
        return split

    def _read(self, split: DatasetSplit, spans: list[Places]) -> Any:
        [batch] = read_batches(split, [spans], self.pool)
        return batch

    def _fingerprint(self, whole: Splits, size: int) -> str:
        """Return a hash of the splits' sizes and of some samples, if those are the same when read again."""
        found = []
        for name, split in whole.items():
            leaves = split.given.dataset.leaves if split.given.is_tensors else []
            is_small = leaves and sum(leaf.nbytes for leaf in leaves) <= _HASHED_BYTES
            rows, size = split.rows, 1 if split.given.has_own_batches else size
            starts = [0] if split.stream else np.unique(np.linspace(0, max(rows - size, 0), _PROBES, dtype=int))
            probes = [[(0, False, int(start), min(int(start) + size, rows))] for start in starts]
            once, again = (_digest(read_batches(split, probes, self.pool)) for _ in range(2))
            if once != again:
                self._note(
                    "unrepeatable",
                    f"The {name} Dataset gives other values when the same samples are read again, so this run will "
                    "not resume, rewind or verify exactly. Have it draw only on the global generators of random, "
                    "numpy.random and torch, which are seeded for each sample.",
                )
            found.append((name, rows, once if once == again else "", _digest(leaves if is_small else [])))
        return hashlib.sha256(repr(found).encode()).hexdigest()

    def _read_labels(self, first: Any, whole: Splits, size: int) -> tuple[Preprocessing, dict[SplitName, Values]]:
        """Return the preprocessing of a built-in task, and each Dataset's class numbers if it has narrow targets."""
        inputs, target = as_pair(first)
        settings = Reading.of(self.recipe)
        roles = assign_roles(as_source({"train": (inputs, target)}), {}, settings, None)
        labels: dict[SplitName, list[Values]] = {name: [] for name in whole}

        def targets() -> Iterator[Values]:
            for name, split in whole.items():
                for values in self._targets(split, size):
                    is_single = values.shape[1] == 1
                    labels[name].append(values[:, 0] if is_single else _one_label_each(values))
                    yield values

        is_narrow = target[0].numel() <= _SCANNED_WIDTH and target.ndim <= 2
        is_narrow |= settings.task == "segmentation"  # any mask may hold another class
        pieces = targets() if is_narrow else [as_values(target).reshape(len(target), -1)]
        preprocessing, guesses = find_preprocessing(roles, settings, pieces, verbatim=True)
        self._findings += guesses
        index = preprocessing.class_numbers
        joined = {name: np.concatenate(parts) for name, parts in labels.items() if parts}
        return preprocessing, {name: target_codes(values[:, None], index) for name, values in joined.items()}

    def _targets(self, split: DatasetSplit, size: int) -> Iterator[Values]:
        """Yield the targets of a whole Dataset, whichever of its samples a sampler may pick."""
        if split.given.sampler is not None and hasattr(split.given.dataset, "__len__"):
            size = 1 if split.given.samples_batches else size
            split = replace(split, given=replace(split.given, sampler=None, samples_batches=False))
        batches = split.in_order(size)
        for done, batch in enumerate(read_batches(split, batches, self.pool)):
            self.on_progress(f"Reading the {split.home} labels", done / len(batches))
            target = as_pair(batch)[1]
            yield as_values(target).reshape(len(target), -1).copy()  # which lets go of a worker's shared memory

    def _split(self, whole: Splits, codes: Mapping[SplitName, Values]) -> Splits:
        """Hold out the samples that the settings ask for, and leave out those with no target."""
        settings = self.recipe.data
        refuse_unfit_shares(settings, whole)
        splits = {name: split for name, split in whole.items() if name != "test" or settings.folds == "off"}
        validates = "validation" not in whole and settings.validation_fraction > 0
        for name, split in list(splits.items()):
            if split.stream is not None or split.given.sampler is not None:
                if name == "train":
                    self._hold_out_none(validates=validates)
                continue
            own = codes[name] if name in codes and not split.given.gives_batches else np.zeros(split.rows, np.int16)
            if name == "train":
                sides = Splitter(settings, split_seed(self.recipe)).assign(own, validates=validates)
            else:
                sides = np.where(own == LEFT_OUT, UNUSED, KEPT)
            if left_out := int(np.count_nonzero(own == LEFT_OUT)):
                self._note("no target", f"{left_out:,} {name} samples have no target, and are left out.")
            if (sides != KEPT).any():
                splits[name] = replace(split, chosen=np.flatnonzero(sides == KEPT))
            if (sides == HELD_OUT).any():
                splits["validation"] = replace(split, chosen=np.flatnonzero(sides == HELD_OUT))
            if (sides == TESTED).any():
                splits["test"] = replace(split, chosen=np.flatnonzero(sides == TESTED))
        return splits

    def _hold_out_none(self, *, validates: bool) -> None:
        """Refuse a test share or folds of a stream or a sampler, and warn that it gives no validation samples."""
        text = "No samples are held out of an IterableDataset or a sampler"
        if sets_rows_aside(self.recipe.data):
            key = "data.test_fraction" if self.recipe.data.folds == "off" else "data.folds"
            raise InputError(f"{text}, so {key} cannot apply. Give a Dataset with a length, or test data of its own.")
        if validates:
            self._note("no validation", f"{text}, so there is no validation. Give validation data of its own.")

    def _note(self, kind: str, text: str) -> None:
        self._findings.append(Finding(kind=kind, text=text))


def as_pair(batch: Any) -> tuple[Tensor, Tensor]:
    """Return a batch's inputs and target, or refuse one that only a step of the user's own could take."""
    is_pair = isinstance(batch, tuple | list) and len(batch) == 2 and all(isinstance(part, Tensor) for part in batch)
    if is_pair and batch[0].shape[:1] == batch[1].shape[:1]:
        return batch[0], batch[1]
    raise InputError(
        f"A batch is {batch_in_words(batch)}, but the built-in step takes only (inputs, target) with the samples "
        "first. Give a training_step(model, batch) that returns the loss."
    )


def batch_in_words(batch: Any) -> str:
    """Return a batch's structure, with each tensor as its shape."""
    shapes = tree_map_only(Tensor, lambda tensor: _Text(shape_text(tensor.shape)), batch)
    return f"{shapes!r}"[:200]


class _Text(str):
    """Text that is shown without quotes inside a list or a dict."""

    __repr__ = str.__str__


def _placeholder(first: Any) -> Preprocessing:
    """Return the little that is known of batches which only the user's step understands."""
    tensors = [leaf for leaf in tree_leaves(first) if isinstance(leaf, Tensor) and leaf.ndim]
    shape = tuple(tensors[0].shape[1:]) if tensors else ()
    return Preprocessing(
        task=CUSTOM,
        inputs=tuple(map(str, first)) if isinstance(first, Mapping) else ("the batch",),
        target=(),
        raw_shape=shape,
        stored_shape=shape or (1,),
        transpose=tuple(range(len(shape) or 1)),
        verbatim=True,
    )


def _one_label_each(values: Values) -> Values:
    """Return each row's class, supposing that it is one-hot. It is −1 if it is all zeros, and NaN if one is missing."""
    hot = np.where(values.any(axis=1), values.argmax(axis=1), -1)
    labels: Values = np.where(np.isnan(values.astype(float)).any(axis=1), np.nan, hot)
    return labels


def _class_rows(split: DatasetSplit | None, codes: Mapping[SplitName, Values], classes: int) -> tuple[int, ...]:
    if split is None:
        return (0,) * classes
    own = codes[split.home]
    own = own if split.chosen is None or split.given.gives_batches else own[split.chosen]
    return tuple(np.bincount(own[own != LEFT_OUT], minlength=classes).tolist())


def _digest(batches: Any) -> str:
    digest = hashlib.sha256()
    for batch in batches:
        for leaf in tree_leaves(batch):
            if isinstance(leaf, Tensor) and leaf.layout == torch.strided and not leaf.is_nested:
                digest.update(f"{leaf.dtype}{tuple(leaf.shape)}".encode())
                digest.update(leaf.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
            else:  # text is left out, since it is often a path, which changes when the data moves
                digest.update(repr(leaf if isinstance(leaf, int | float) else type(leaf).__name__).encode())
    return digest.hexdigest()
