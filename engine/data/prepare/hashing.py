"""The hashes that a scan takes: the data's fingerprint, and one for each row, by which repeats are found."""

import hashlib
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import Chunk, ConcatArrays
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.prepare.columns import Categories
from trainreel.engine.data.seeding import seeded
from trainreel.engine.data.source import NUMERIC


class Hashes:
    """The running hashes of a scan. Stored runs know their data by the fingerprint, so it must never change."""

    def __init__(self, concats: Mapping[SplitName, ConcatArrays], categories: Categories, *, by_row: bool) -> None:
        self._concats = concats
        self._inputs, self._target = hashlib.sha256(repr(categories).encode()), hashlib.sha256()
        self.rows = {split: np.empty(concat.rows, np.uint64) for split, concat in concats.items() if by_row}
        """The hash of each row's inputs. It is empty unless `by_row`."""

    def add(self, split: SplitName, chunk: Chunk, inputs: Values, target: Values) -> None:
        concat = self._concats[split]
        if chunk.rows.start == 0:
            self._inputs.update(f"{split} {concat.rows} {concat.sample_shape}".encode())
        self._inputs.update(np.ascontiguousarray(inputs).data)
        self._target.update(_as_bytes(target))
        if self.rows:
            self.rows[split][chunk.rows] = row_hashes(inputs.astype(self._concats["train"].input_type, copy=False))

    def fingerprint(self) -> str:
        return hashlib.sha256(self._inputs.digest() + self._target.digest()).hexdigest()


def is_among(hashes: Values, ascending: Values) -> Values:
    """Return the mask of the hashes that are among some sorted ones. It takes far less memory than `np.isin`."""
    order = np.argsort(hashes)  # looking them up in order is several times faster
    found = np.empty(len(hashes), bool)
    found[order] = ascending.take(np.searchsorted(ascending, hashes[order]), mode="clip") == hashes[order]
    return found


def _as_bytes(target: Values) -> bytes:
    if target.dtype.kind in NUMERIC:
        return target.astype(np.float64).tobytes()
    return ("\0".join(map(repr, target.ravel().tolist())) + "\0").encode()


def row_hashes(values: Values) -> Values:
    """Hash each row to 64 bits, by multiplying its 32-bit words with fixed random numbers."""
    content = np.ascontiguousarray(values).reshape(len(values), -1).view(np.uint8)
    if spare := -content.shape[1] % 4:
        content = np.pad(content, [(0, 0), (0, spare)])
    words = content.view(np.uint32)
    hashes: Values = np.einsum("ij,j->i", words, _multipliers(words.shape[1]))
    return hashes


@lru_cache(maxsize=1)
def _multipliers(count: int) -> Values:
    return seeded(0, "hash").randint(0, 2**64, count, np.uint64) | np.uint64(1)
