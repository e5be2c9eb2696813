"""Which of a source's arrays or columns are the inputs and the target, and which split each belongs to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.description import ImageRule, SplitName
from trainreel.engine.data.names import INPUT_WORDS, TARGET_WORDS, hinted, match_column, split_and_words
from trainreel.engine.data.source import Array, Source
from trainreel.engine.data.tables.columns import Categories, Choice, as_trained, choose_columns
from trainreel.engine.errors import InputError, listing, shape_text, suggestion
from trainreel.engine.settings.data import DataSettings


@dataclass(frozen=True)
class Roles:
    concats: dict[SplitName, ConcatArrays]
    warnings: list[str]
    guessed: bool = False
    categories: Categories = field(default_factory=dict)
    image: ImageRule | None = None
    is_table: bool = False
    has_companions: bool = False

    def other_split(self, source: Source, split: SplitName) -> ConcatArrays:
        """The rows of a file that holds that split alone."""
        train = self.concats["train"]
        if source.is_table != self.is_table:
            raise InputError(
                f"{source.shards[0].origin} is another kind of data than {train.shards[0].origin}. Use the same."
            )
        if self.is_table:
            return ConcatArrays(
                as_trained(source, train.inputs, self.categories, train.target).shards, train.inputs, train.target
            )
        if (found := _counterpart(source, split, train, whole_file=True)) is None:
            names, needed = listing(source.shards[0].arrays) or "no arrays", listing([*train.inputs, *train.target])
            raise InputError(
                f"{source.shards[0].origin} has {names}, but the {split} split needs {needed}. Use the same names."
            )
        return found


def assign_roles(source: Source, others: Mapping[SplitName, Source], settings: DataSettings) -> Roles:
    """`others` are splits that come in files of their own."""
    shard = source.shards[0]
    choice = choose_columns(shard, settings) if source.is_table else _choose(shard.arrays, shard.origin, settings)
    shards = as_trained(source, choice.inputs, choice.categories).shards if source.is_table else source.shards
    train = ConcatArrays(shards, choice.inputs, choice.target)
    warnings = [*source.warnings, *choice.warnings]
    roles = Roles({"train": train}, warnings, choice.guessed, choice.categories, source.image, source.is_table)
    split: SplitName
    for split in ("validation", "test"):
        if own := others.get(split) or source.splits.get(split):
            roles.concats[split] = roles.other_split(own, split)
            warnings += [warning for warning in own.warnings if warning not in warnings]
        elif not source.is_table and (found := _counterpart(source, split, train, whole_file=False)):
            roles.concats[split] = found
    used = {settings.group, *(name for concat in roles.concats.values() for name in (*concat.inputs, *concat.target))}
    unused = [name for name in shard.arrays if name not in used]
    if unused and not source.is_table and not (settings.inputs and settings.target):
        warnings.append(f"Not used: {listing(unused)}. data.inputs and data.target choose the arrays.")
    return roles


def _choose(arrays: Mapping[str, Array], origin: str, settings: DataSettings) -> Choice:
    if len(arrays) < 2:
        raise InputError(f"{origin} holds {listing(arrays) or 'no arrays'}. Save both the inputs and a target in it.")
    splits = {name: split_and_words(name)[0] for name in arrays}
    marked = [name for name in arrays if splits[name] == "train"]
    training = marked + [name for name in arrays if splits[name] is None]
    if len(training) < 2:  # a file of test rows alone is still data
        training = list(arrays)
    inputs = tuple(_find(name, arrays, training, origin) for name in settings.inputs or ())
    target = tuple(_find(name, arrays, training, origin) for name in settings.target or ())
    if both := set(inputs) & set(target):
        raise InputError(f"{listing(both)} is both an input and the target. Take it out of data.inputs.")
    free = [name for name in training if name not in (*inputs, *target, match_column(settings.group or "", arrays))]
    inputs = inputs or hinted([name for name in free if arrays[name].is_numeric], INPUT_WORDS)
    sure = bool(inputs)
    if not inputs and (numeric := [name for name in free if arrays[name].is_numeric]):
        unhinted = [name for name in numeric if not hinted([name], TARGET_WORDS)] or numeric
        inputs = (max(unhinted, key=lambda name: arrays[name].shape[0] * arrays[name].width),)
    free = [name for name in free if name not in inputs]
    matching = [name for name in free if inputs and arrays[name].shape[0] == arrays[inputs[0]].shape[0]]
    target = target or hinted(matching, TARGET_WORDS) or hinted(free, TARGET_WORDS)
    sure = sure and bool(target)
    if not target and len(left := matching or free) == 1:
        target = (left[0],)
    if not (inputs and target):
        shapes = listing(f"{name} ({shape_text(array.shape)})" for name, array in arrays.items())
        raise InputError(f"{origin} holds {shapes}. Say which to use, with data.inputs and data.target.")
    guess = f"Guessed that {listing(inputs)} is the input and {listing(target)} the target."
    return Choice(inputs, target, {}, not sure, [] if sure else [f"{guess} If not, set data.inputs and data.target."])


def _find(wanted: str, arrays: Mapping[str, Array], training: Sequence[str], origin: str) -> str:
    if wanted.strip("/") in arrays:
        return wanted.strip("/")
    if len(alike := [name for name in training if split_and_words(name)[1] == split_and_words(wanted)[1]]) == 1:
        return alike[0]
    raise InputError(f"{origin} has no array {wanted}. {suggestion(wanted, arrays)}")


def _counterpart(source: Source, split: SplitName, train: ConcatArrays, *, whole_file: bool) -> ConcatArrays | None:
    names = {split_and_words(name): name for name in source.shards[0].arrays}
    wanted = [split_and_words(name) for name in (*train.inputs, *train.target)]
    if not whole_file and any(side == split for side, _ in wanted):
        return None
    assignment: list[SplitName | None] = [split, None, "validation", "test", "train"] if whole_file else [split]
    for side in assignment:
        if all((side, words) in names for _, words in wanted):
            found = tuple(names[side, words] for _, words in wanted)
            concat = ConcatArrays(source.shards, found[: len(train.inputs)], found[len(train.inputs) :])
            _check_alike(concat, train, split)
            return concat
    return None


def _check_alike(concat: ConcatArrays, train: ConcatArrays, split: str) -> None:
    if concat.sample_shape != train.sample_shape or concat.width != train.width:
        shapes = [
            listing(f"{name} {shape_text(one.shards[0].arrays[name].shape[1:])}" for name in (*one.inputs, *one.target))
            for one in (concat, train)
        ]
        raise InputError(f"A {split} row has {shapes[0]}, but a training row has {shapes[1]}. Make them the same.")
