"""Applying fixes to prepared data: finding the samples that ids name, and checking their new labels."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from trainreel.engine.data.description import SplitName
from trainreel.engine.data.fixes import Gaps, SplitFixes
from trainreel.engine.data.names import label_name, match_column
from trainreel.engine.data.prepare.prepared import PreparedData, RowsToScore, SampleRow
from trainreel.engine.data.prepare.scaling import Scaler
from trainreel.engine.errors import InputError, suggestion
from trainreel.engine.settings.fixes import EXCLUDE, RELABEL, Fixes, Label, split_prefix
from trainreel.engine.settings.values import spell

_SPLIT_WORDS = {"train": "training", "validation": "validation", "test": "test"}


class FoundSample(NamedTuple):
    """The sample that an id names."""

    id: str
    """As the data spells it."""
    rows: tuple[SampleRow, ...]
    """Several only for an image that a table lists more than once."""


class Fixer:
    """Applies fixes to prepared data. It remembers each id, so that it reads a sample's label only once."""

    def __init__(self, data: PreparedData) -> None:
        self.data = data.as_given
        self._found: dict[str, FoundSample] = {}

    def find(self, ids: Iterable[str], key: str) -> dict[str, FoundSample]:
        """Return the samples with these ids, or raise an `InputError` that names the setting and the first bad id."""
        wanted = list(ids)
        if wanted and (reason := self.data.description.why_not_excluded):
            raise InputError(f"{key} cannot be used. {reason}")
        named = {id_: self._rows_named(id_, key) for id_ in wanted if id_ not in self._found}
        rows = {
            home: self.data.sample_rows(
                home, sorted({row for at, rows in named.values() if at == home for row in rows})
            )
            for home in {home for home, _ in named.values()}
        }
        for id_, (home, numbers) in named.items():
            found = tuple(rows[home][number] for number in numbers)
            if not any(row.has_target for row in found):
                raise InputError(f"{key} has {id_}, which has no target, so no run uses it. Take it out.")
            self._found[id_] = FoundSample(self.data.ids[home].id_of(numbers[0]), found)
        return {id_: self._found[id_] for id_ in wanted}

    def checked(self, key: str, value: Any, *, least_rows: int = 1) -> Any:
        """Check a value of `samples.exclude` or `samples.relabel`, and return it spelt as the data spells it.

        It is refused if it would leave fewer than `least_rows` training rows.
        """
        if key == RELABEL:
            return Fixes(labels=self._labels(value)).as_settings()[key]
        found = self.find(map(str, value), key).values()
        rows = {(row.split, row.number) for sample in found for row in sample.rows}
        for split, count in self.data.description.rows.items():
            left = count - sum(each == split for each, _ in rows)
            if count and not left:
                raise InputError(f"{key} would leave no {_SPLIT_WORDS[split]} rows. Keep at least one of them.")
            if split == "train" and left < min(least_rows, count):
                raise InputError(f"{key} would leave one training row, and batch norm needs two. Keep more of them.")
        return Fixes(frozenset(sample.id for sample in found)).as_settings()[key]

    def fixed(self, fixes: Fixes) -> PreparedData:
        """Return the data without the excluded samples and with the new labels. The preprocessing stays as it is."""
        if isinstance(self.data, RowsToScore):  # a run's ids are of its own data, and name none of these
            return self.data
        excluded = {row for sample in self.find(sorted(fixes.excluded), EXCLUDE).values() for row in sample.rows}
        labels = self._labels(fixes.labels)
        relabelled = {
            row: labels[id_]
            for id_, sample in self.find(labels, RELABEL).items()
            for row in sample.rows
            if row not in excluded and row.label != labels[id_]
        }
        splits = {row.split for row in (*excluded, *relabelled) if row.split is not None}
        return self.data.fixed({split: self._of_split(split, excluded, relabelled) for split in splits})

    def _rows_named(self, id_: str, key: str) -> tuple[SplitName, list[int]]:
        """Return the split that an id's data was given for, and the rows in that data which it names."""
        prefix, name = split_prefix(id_)
        homes = [ids for ids in self.data.ids.values() if ids.home == prefix]
        if prefix == "train":  # the files of all splits may lie in the one folder
            homes = [ids for ids in self.data.ids.values() if not ids.prefix]
        elif not homes:
            raise InputError(f"{key} has {id_}, but {self._why_no_prefix(prefix, name)}")
        problems = []
        for ids in sorted(homes, key=lambda ids: (not ids.has_file(name), ids.home != "train")):
            try:
                return ids.home, ids.rows_of(name)
            except InputError as error:
                problems.append(error)
        raise InputError(f"{key} has {id_[:200]}, which names no sample. {problems[0]}")

    def _why_no_prefix(self, split: str, name: str) -> str:
        if split in self.data.without_ids:
            return f"the {split} samples come from a stream, a sampler or ready-made batches, and have no ids."
        return (
            f"there is no {split} data apart from the training data. Rows that are held out of that keep its ids, "
            f"so write {name} if that is the one that you mean."
        )

    def _labels(self, labels: Mapping[str, Label]) -> dict[str, Label]:
        """Check new labels, and return them with their ids and classes spelt as the data spells them."""
        if labels and (reason := self.data.description.why_not_relabelled):
            raise InputError(f"{RELABEL} cannot be used. {reason}")
        spelt: dict[Label, Label] = {}
        checked: dict[str, Label] = {}
        for id_, sample in self.find(labels, RELABEL).items():
            given = labels[id_]
            if given not in spelt:
                spelt[given] = self._label(id_, given)
            if checked.setdefault(sample.id, spelt[given]) != spelt[given]:
                raise InputError(f"{RELABEL} gives {sample.id} two labels, under two spellings of its id. Keep one.")
        return checked

    def _label(self, id_: str, given: Label) -> Label:
        classes, number = self.data.description.label_choices, _as_number(given)
        start = f"{RELABEL} gives {id_} the label {spell(given)[:80]}, which is"
        if classes is None:
            if number is None:
                raise InputError(f"{start} not a number. Give one in the target's units, with a point for decimals.")
            with np.errstate(over="ignore"):
                if not np.isfinite(self._encoded([number]).astype(np.float32)).all():
                    raise InputError(f"{start} too large to train on. Give a number in the target's units.")
            return number
        for name in (label_name(given), *([] if number is None else [label_name(number)])):
            if (found := match_column(name, classes)) is not None:
                return found
        raise InputError(f"{start} none of the data's classes. {suggestion(label_name(given), classes)}")

    def _encoded(self, labels: list[Any]) -> Any:
        """Return checked labels as the loss takes them."""
        preprocessing = self.data.description.preprocessing
        if preprocessing.classes is not None:
            index = preprocessing.class_numbers
            return np.array([index[label] for label in labels], np.int64)
        values = np.array(labels, np.float64).reshape(-1, 1)
        return Scaler(preprocessing.target_scaling, 1, values.dtype, preprocessing.float_type)(values)[:, 0]

    def _of_split(
        self, split: SplitName, excluded: Iterable[SampleRow], relabelled: Mapping[SampleRow, Label]
    ) -> SplitFixes:
        """Return the fixes that fall in one split, with the rows of each class that it then has."""
        gone = [row for row in excluded if row.split == split]
        changed = sorted((row for row in relabelled if row.split == split), key=lambda row: row.number)
        targets = self._encoded([relabelled[row] for row in changed]) if changed else np.zeros(0)
        counts = np.array(self.data.description.class_rows.get(split, ()), np.int64)
        if len(counts):
            np.subtract.at(counts, self._encoded([row.label for row in (*gone, *changed)]), 1)
            np.add.at(counts, targets.astype(np.int64), 1)
        return SplitFixes(
            Gaps(np.array(sorted(row.number for row in gone), np.int64)),
            np.array([row.number for row in changed], np.int64),
            targets,
            labels=np.array([relabelled[row] for row in changed], object),
            class_rows=tuple(counts.tolist()),
        )


def _as_number(given: Label) -> float | None:
    with suppress(ValueError):
        number = float(given.replace("−", "-").replace("_", " ") if isinstance(given, str) else given)
        return number if np.isfinite(number) else None
    return None
