"""Matching a value in other data to the one training value that it plainly spells, as TRUE does True."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

import numpy as np

from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import composed, label_name
from trainreel.engine.data.source import Array, Shard
from trainreel.engine.errors import listing

TRUTH_VALUES = {"true": 1, "false": 0}
_ROWS_AT_ONCE = 2**16


def respellings(values: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Return, for each of `values` that is not known but spells exactly one known value, that value."""
    known = set(known)
    left = [value for value in values if value and value not in known]
    found: dict[str, str] = {}
    for meaning in (composed, _meaning) if left else ():
        by_meaning = defaultdict(list)
        for value in known:
            by_meaning[meaning(value)].append(value)
        for value in left:
            if len(alike := by_meaning.get(meaning(value), [])) == 1:
                found.setdefault(value, alike[0])
    return found


def usual_respellings(known: Collection[str]) -> dict[str, str]:
    """Return the `respellings` of known values in other letter cases, and with a space around them, for an export."""
    cases = (str, str.lower, str.upper, str.title, str.capitalize)
    spelt = (form.format(case(value)) for value in known for case in cases for form in ("{}", " {}", "{} ", " {} "))
    own = dict(zip(known, known, strict=True))
    stripped = {text: text.strip() for text in spelt if text not in own}
    meant = respellings(stripped.values(), known) | own
    return {text: meant[bare] for text, bare in stripped.items() if bare in meant}


def spelling_findings(name: str, origin: str, respelt: Mapping[str, str]) -> list[Finding]:
    """Say which values of the column `name` were matched. Two Unicode forms of one text need no word."""
    pairs = [f"{old} as {new}" for old, new in sorted(respelt.items()) if composed(old) != composed(new)]
    text = f"In {name} of {origin}, read {listing(pairs, most=5)}."
    return (
        [Finding(kind="spelling", text=text, reason="the training data spells it that way", column=name)]
        if pairs
        else []
    )


def look_alike_findings(name: str, values: Collection[str]) -> list[Finding]:
    """Point out training values that may be one value, spelt in two ways. Only the user can tell."""
    meanings = {value: _without_styling(value) for value in values}
    counts = Counter(meanings.values())
    alike = [ascii(value) for value, meaning in meanings.items() if counts[meaning] > 1]
    text = f"{name} has {listing(alike)}, which count as different. If they mean the same, spell them alike."
    return [Finding(kind="look-alike values", text=text, column=name)] if alike else []


def with_labels_as_trained(other: ConcatArrays, train: ConcatArrays) -> tuple[ConcatArrays, list[Finding]]:
    """Return a split with its labels spelt as in training. Training itself only gets one Unicode form for each."""
    both = [*train.arrays(train.target), *other.arrays(other.target)]
    if train.target_width > 1 or all(array.is_numeric for array in both):
        return other, []
    trained = labels_in(train)
    known = {composed(label): label for label in sorted(trained)}.values()
    return with_labels_among(other, known, trained if other is train else None)


def with_labels_among(
    other: ConcatArrays, known: Collection[str], labels: Iterable[str] | None = None
) -> tuple[ConcatArrays, list[Finding]]:
    """Return rows with their labels spelt as the `known` ones are. Pass their `labels`, if those have been read."""
    if not (respelt := respellings(labels_in(other) if labels is None else labels, known)):
        return other, []
    [name] = other.target
    renamed = np.frompyfunc(lambda value: respelt.get(label_name(value), label_name(value)), 1, 1)

    def respelt_shard(shard: Shard) -> Shard:
        old = shard.arrays[name]
        new = Array(old.shape, np.dtype(object), lambda ranges: map(renamed, old.read(ranges)), old.chunk_rows)
        return replace(shard, arrays={**shard.arrays, name: new})

    findings = spelling_findings(name, other.shards[0].origin, respelt)
    return replace(other, shards=[respelt_shard(shard) for shard in other.shards]), findings


def labels_in(concat: ConcatArrays) -> set[str]:
    """Return the different labels of a target that has one column."""
    values: set[object] = set()
    for piece in concat.read_target(concat.chunks(_ROWS_AT_ONCE, _ROWS_AT_ONCE)):
        values.update(piece.ravel().tolist())
    return set(filter(None, map(label_name, values)))


def _without_styling(value: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", value).casefold().split()).rstrip(" .,;") or value


def _meaning(value: str) -> object:
    """Return what a value says: a number whatever its zeros, and else its letters whatever their case."""
    plain = _without_styling(value)
    with suppress(ArithmeticError):
        if "_" not in plain and (number := Decimal(TRUTH_VALUES.get(plain, plain))).is_finite():
            return number
    return plain
