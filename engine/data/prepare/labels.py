"""A multi-label target that is written as text: columns of yes and no, or one column of tags such as "a;b"."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import label_name
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Array, Shard
from trainreel.engine.errors import InputError, listing
from trainreel.engine.settings.tasks import TASKS

MAX_TAGS = 1000
_YES, _NO = {"1", "true", "t", "yes", "y", "x"}, {"0", "false", "f", "no", "n"}
_SEPARATORS = re.compile("[;|,]")


@dataclass(frozen=True)
class WrittenLabels:
    """How the training rows write their labels. Every split is read by this."""

    tags: tuple[str, ...] = ()
    """The labels, if one column lists each row's."""
    ticked: tuple[str, ...] = ()
    """The columns that never say no, in which a blank does."""

    def as_numbers(self, concat: ConcatArrays) -> tuple[ConcatArrays, list[Finding]]:
        """Return a split with its labels as zeros and ones, and what there is to say of that."""
        findings = []
        if self.ticked:
            text, reason = f"In {listing(self.ticked)}, a blank is read as no.", "no cell there says no"
            findings.append(Finding(kind="labels", text=text, reason=reason))
        if self.tags and (unseen := _tags_in(concat) - set(self.tags)):
            text = (
                f"Tags that no training row has are left out of {concat.shards[0].origin}: {listing(sorted(unseen))}."
            )
            findings.append(Finding(kind="labels", text=text))
        shards = [replace(shard, arrays={**shard.arrays, **self._arrays(shard, concat)}) for shard in concat.shards]
        return replace(concat, shards=shards), findings

    def _arrays(self, shard: Shard, concat: ConcatArrays) -> Mapping[str, Array]:
        if self.tags:
            [name] = concat.target
            return {name: _converted(shard.arrays[name], self._has_tags, len(self.tags))}
        origin = shard.origin
        return {
            name: _converted(shard.arrays[name], partial(self._yes_or_no, name, origin), 1) for name in concat.target
        }

    def _has_tags(self, text: str) -> list[float]:
        present = _split(text)
        return [float(tag in present) for tag in self.tags]

    def _yes_or_no(self, name: str, origin: str, text: str) -> list[float]:
        if not text:
            return [0.0 if name in self.ticked else np.nan]
        if text.lower() not in _YES | _NO:
            raise InputError(
                f"{name} in {origin} has {text[:40]!r}, which is neither yes nor no. "
                "Write labels as 0 and 1, true and false, or yes and no."
            )
        return [float(text.lower() in _YES)]


def find_written_labels(train: ConcatArrays, settings: Reading) -> WrittenLabels | None:
    """Return how the target writes its labels, or None if it has none, or has them as numbers already."""
    is_asked = settings.task != "auto" and TASKS[settings.task].target == "labels"
    arrays = train.arrays(train.target)
    is_text = not all(array.is_numeric for array in arrays)
    may_be_guessed = settings.task in ("auto", "regression") and len(arrays) > 1 and is_text
    if not (is_asked or may_be_guessed) or any(array.width > 1 for array in arrays):
        return None
    if len(arrays) == 1 and arrays[0].is_numeric:
        return None
    words = {name: {text.lower() for text in _texts(train, name)} for name in train.target}
    are_yes_or_no = all(found <= {"", *_YES, *_NO} for found in words.values())
    if are_yes_or_no or (is_asked and len(arrays) > 1):
        return WrittenLabels(ticked=tuple(name for name, found in words.items() if "" in found and not found & _NO))
    if not is_asked:
        return None
    if len(tags := _tags_in(train)) > MAX_TAGS:
        raise InputError(
            f"{train.target[0]} has {len(tags):,} different tags, and the limit is {MAX_TAGS:,}. "
            "Separate tags by ; or | or a comma, and drop the rare ones."
        )
    return WrittenLabels(tags=tuple(sorted(tags)))


def _texts(concat: ConcatArrays, name: str) -> set[str]:
    """Return the different cells of a target's column."""
    texts: set[str] = set()
    for shard in concat.shards:
        for values in shard.arrays[name].pieces():
            texts.update(map(label_name, set(values.ravel().tolist())))
    return texts


def _split(text: str) -> set[str]:
    return {tag.strip() for tag in _SEPARATORS.split(text)} - {""}


def _tags_in(concat: ConcatArrays) -> set[str]:
    return {tag for text in _texts(concat, concat.target[0]) for tag in _split(text)}


def _converted(array: Array, numbers_of: Callable[[str], list[float]], width: int) -> Array:
    """Return an array that has `width` numbers in place of each cell."""

    def read(ranges: Sequence[slice]) -> Iterator[Values]:
        for values in array.read(ranges):
            remembered = cache(numbers_of)
            rows = [remembered(label_name(value)) for value in values.ravel().tolist()]
            yield np.array(rows, np.float32).reshape(-1, width)

    return replace(array, shape=(array.shape[0], width), dtype=np.dtype(np.float32), read=read)
