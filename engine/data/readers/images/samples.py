"""Image files with their labels, and the source that reads them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import memory_budget
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.image_rule import ImageRule
from trainreel.engine.data.readers.images.background import lost_drawings, vanishing
from trainreel.engine.data.readers.images.choosing import choose_rule
from trainreel.engine.data.readers.images.decoding import read_pixels
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Array, Shard, Source
from trainreel.engine.data.watching import file_state, refuse_if_changed
from trainreel.engine.file_names import readable

IMAGES = "images"


@dataclass(frozen=True)
class Samples:
    """One split's image files, relative to their folder, and what is known of each."""

    names: Sequence[str]
    labels: Mapping[str, Array]
    lines: Sequence[int] = ()
    """For images that a table names: each one's line."""


@dataclass(frozen=True)
class ImageSet:
    """The samples of each split. `tables` are the files that name them, if folders do not."""

    folder: Path
    splits: Mapping[SplitName, Samples]
    findings: Sequence[Finding]
    tables: Sequence[Path] = ()

    def source(self, settings: Reading, rule: ImageRule | None) -> Source:
        """Return the images as arrays. Pass the training images' `rule` to read other images like them."""
        training = self.splits["train"].names
        held_out = [name for split, samples in self.splits.items() if split != "train" for name in samples.names]
        if rule is None:
            rule, findings = choose_rule(self.folder, training, held_out, settings)
        else:
            lost = lost_drawings([self.folder / name for name in training], settings.rules)
            findings = vanishing(lost, rule.background, "Save them on a background like the training images'.")
        names = [*training, *held_out]
        keep = not settings.is_new_data and 4 * len(names) * prod(rule.shape) <= memory_budget(settings)
        origin = readable((self.tables[0] if self.tables else self.folder).name)
        shards: dict[SplitName, Shard] = {}
        for split, samples in self.splits.items():
            pixels = _pixels(self.folder, samples.names, rule, settings.rules, keep=keep)
            arrays = {IMAGES: pixels, **samples.labels}
            shown = [readable(name) for name in samples.names]
            shards[split] = Shard(origin, arrays, shown, samples.lines, folder=self.folder)
        train = shards.pop("train")
        files = [*self.tables, *(self.folder / name for name in names)]
        splits = {split: Source([shard], image=rule) for split, shard in shards.items()}
        return Source([train], files, [*findings, *self.findings], image=rule, splits=splits)


def _pixels(folder: Path, names: Sequence[str], rule: ImageRule, rules: int, *, keep: bool) -> Array:
    """Return the images as an array that decodes them when read. With `keep`, each is decoded only once."""
    states = [file_state(folder / name) for name in names]
    kept: dict[int, Values] = {}

    def decoded(row: int) -> Values:
        if row in kept:
            return kept[row]
        path = folder / names[row]
        try:
            values = read_pixels(path, rule, rules)
        finally:
            refuse_if_changed(path, states[row])
        if keep:
            kept[row] = values
        return values

    def read(ranges: Sequence[slice]) -> Iterator[Values]:
        return (np.stack([decoded(row) for row in range(len(names))[rows]]) for rows in ranges)

    return Array((len(names), *rule.shape), np.dtype(rule.depth), read)
