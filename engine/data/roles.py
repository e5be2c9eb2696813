"""Which of a source's arrays are the inputs and the target, and which split each belongs to."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from trainreel.engine.data.report import SplitName
from trainreel.engine.data.source import Array, Source
from trainreel.engine.data.stack import Stack
from trainreel.engine.errors import InputError, listing, shape_text, suggestion
from trainreel.engine.settings.sections import DataSettings

_SPLIT_WORDS: dict[str, SplitName] = {
    **dict.fromkeys(["train", "training", "trn"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "tst", "t10k"], "test"),
}
_INPUT_WORDS = ("data", "x", "inputs", "input", "images", "image", "imgs", "features", "signals", "samples")
_TARGET_WORDS = ("label", "labels", "y", "target", "targets", "class", "outputs", "output", "classes")
_GLUED = re.compile(rf"\b([xy]?)({'|'.join(_SPLIT_WORDS)})([xy]?)\b")


@dataclass(frozen=True)
class Roles:
    stacks: dict[SplitName, Stack]
    warnings: list[str]


def assign_roles(source: Source, others: Mapping[SplitName, Source], settings: DataSettings) -> Roles:
    """`others` are splits that come in files of their own."""
    part = source.parts[0]
    inputs, target, guessed = _choose(part.arrays, part.origin, settings)
    stacks: dict[SplitName, Stack] = {"train": Stack(source.parts, inputs, target)}
    warnings = [guessed] if guessed else []
    split: SplitName
    for split in ("validation", "test"):
        own = others.get(split, source)
        found = _counterpart(own, split, stacks["train"], whole_file=split in others)
        if found is None and split in others:
            names = listing(own.parts[0].arrays) or "no arrays"
            raise InputError(
                f"{own.parts[0].origin} has {names}, but the {split} split needs {listing([*inputs, *target])}. "
                "Use the same names in both files."
            )
        if found is not None:
            _check_alike(found, stacks["train"], split)
            stacks[split] = found
    used = {name for stack in stacks.values() for name in (*stack.inputs, *stack.target)}
    if (unused := [name for name in part.arrays if name not in used]) and not (settings.inputs and settings.target):
        warnings.append(f"Not used: {listing(unused)}. data.inputs and data.target choose the arrays.")
    return Roles(stacks, warnings)


def _parse(name: str) -> tuple[SplitName | None, tuple[str, ...]]:
    """`test/images`, `X_train` and `valY` as a split and the other words."""
    spaced = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    words = _GLUED.sub(r"\1 \2 \3", " ".join(spaced)).split()
    rest = tuple(word for word in words if word not in _SPLIT_WORDS)
    splits = [_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS]
    return (splits[0], rest) if splits and rest else (None, tuple(words))


def _choose(
    arrays: Mapping[str, Array], origin: str, settings: DataSettings
) -> tuple[tuple[str, ...], tuple[str, ...], str]:
    """The training split's inputs and target, and a warning if names gave no hint."""
    if len(arrays) < 2:
        raise InputError(f"{origin} holds {listing(arrays) or 'no arrays'}. Save both the inputs and a target in it.")
    splits = {name: _parse(name)[0] for name in arrays}
    marked = [name for name in arrays if splits[name] == "train"]
    training = marked + [name for name in arrays if splits[name] is None]
    if len(training) < 2:  # a file of test rows alone is still data
        training = list(arrays)
    inputs = tuple(_find(name, arrays, training, origin) for name in settings.inputs or ())
    target = tuple(_find(name, arrays, training, origin) for name in settings.target or ())
    if both := set(inputs) & set(target):
        raise InputError(f"{listing(both)} is both an input and the target. Take it out of data.inputs.")
    free = [name for name in training if name not in (*inputs, *target)]
    inputs = inputs or _hinted([name for name in free if arrays[name].is_numeric], _INPUT_WORDS)
    sure = bool(inputs)
    if not inputs and (numeric := [name for name in free if arrays[name].is_numeric]):
        unhinted = [name for name in numeric if not _hinted([name], _TARGET_WORDS)] or numeric
        inputs = (max(unhinted, key=lambda name: arrays[name].shape[0] * arrays[name].width),)
    free = [name for name in free if name not in inputs]
    matching = [name for name in free if inputs and arrays[name].shape[0] == arrays[inputs[0]].shape[0]]
    target = target or _hinted(matching, _TARGET_WORDS) or _hinted(free, _TARGET_WORDS)
    sure = sure and bool(target)
    if not target and len(left := matching or free) == 1:
        target = (left[0],)
    if not (inputs and target):
        shapes = listing(f"{name} ({shape_text(array.shape)})" for name, array in arrays.items())
        raise InputError(f"{origin} holds {shapes}. Say which to use, with data.inputs and data.target.")
    guess = f"Guessed that {listing(inputs)} is the input and {listing(target)} the target."
    return inputs, target, "" if sure else f"{guess} If not, set data.inputs and data.target."


def _find(wanted: str, arrays: Mapping[str, Array], training: Sequence[str], origin: str) -> str:
    if wanted.strip("/") in arrays:
        return wanted.strip("/")
    if len(alike := [name for name in training if _parse(name)[1] == _parse(wanted)[1]]) == 1:
        return alike[0]
    raise InputError(f"{origin} has no array {wanted}. {suggestion(wanted, arrays)}")


def _hinted(names: Sequence[str], hints: Sequence[str]) -> tuple[str, ...]:
    """The one name that ends in the best hint; a name that is the hint alone comes first."""
    words = {name: _parse(name)[1] for name in names}
    for hint in hints:
        if exact := [name for name in names if words[name] == (hint,)]:
            return (exact[0],)
    for hint in hints:
        if len(found := [name for name in names if words[name][-1:] == (hint,)]) == 1:
            return (found[0],)
    return ()


def _counterpart(source: Source, split: SplitName, train: Stack, *, whole_file: bool) -> Stack | None:
    names = {_parse(name): name for name in source.parts[0].arrays}
    wanted = [_parse(name) for name in (*train.inputs, *train.target)]
    if not whole_file and any(mark == split for mark, _ in wanted):
        return None
    marks: list[SplitName | None] = [split, None, "validation", "test", "train"] if whole_file else [split]
    for mark in marks:
        if all((mark, words) in names for _, words in wanted):
            found = tuple(names[mark, words] for _, words in wanted)
            return Stack(source.parts, found[: len(train.inputs)], found[len(train.inputs) :])
    return None


def _check_alike(stack: Stack, train: Stack, split: str) -> None:
    if stack.sample_shape != train.sample_shape or stack.width != train.width:
        shapes = [
            listing(f"{name} {shape_text(one.parts[0].arrays[name].shape[1:])}" for name in (*one.inputs, *one.target))
            for one in (stack, train)
        ]
        raise InputError(f"A {split} row has {shapes[0]}, but a training row has {shapes[1]}. Make them the same.")
