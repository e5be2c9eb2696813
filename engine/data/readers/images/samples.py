"""Image files with their labels, and the source that reads them."""

from collections.abc import Iterator, Sequence
from math import prod
from pathlib import Path

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import memory_budget
from trainreel.engine.data.image_rule import ImageRule
from trainreel.engine.data.readers.folders.file_set import FileSet
from trainreel.engine.data.readers.images.background import lost_drawings, vanishing
from trainreel.engine.data.readers.images.choosing import choose_rule
from trainreel.engine.data.readers.images.decoding import read_pixels
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Array, Source
from trainreel.engine.data.watching import file_state, refuse_if_changed

IMAGES = "images"


class ImageSet(FileSet):
    """The image files of each split."""

    def source(self, settings: Reading, rule: ImageRule | None) -> Source:
        """Return the images as arrays. Pass the training images' `rule` to read other images like them."""
        training, held_out = self.training, self.held_out
        if rule is None:
            rule, findings = choose_rule(self.folder, training, held_out, settings)
        else:
            lost = lost_drawings([self.folder / name for name in training], settings.rules)
            findings = vanishing(lost, rule.background, "Save them on a background like the training images'.")
        size = 4 * (len(training) + len(held_out)) * prod(rule.shape)
        keep = not settings.is_new_data and size <= memory_budget(settings)
        return self.as_source(
            rule, lambda names: {IMAGES: _pixels(self.folder, names, rule, settings.rules, keep=keep)}, findings
        )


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
