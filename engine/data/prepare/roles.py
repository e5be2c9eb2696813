"""Which of a source's arrays or columns are the inputs and the target, and which split each belongs to."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import INPUT_WORDS, TARGET_WORDS, hinted, match_column, split_and_words
from trainreel.engine.data.prepare import first_rules
from trainreel.engine.data.prepare.column_choice import choose_columns
from trainreel.engine.data.prepare.columns import Categories, ColumnChoice, as_trained, refuse_overlap, with_categories
from trainreel.engine.data.prepare.labels import WrittenLabels, find_written_labels
from trainreel.engine.data.prepare.markers import check_markers
from trainreel.engine.data.prepare.spelling import with_labels_as_trained
from trainreel.engine.data.prepare.units import refuse_other_units, units_of
from trainreel.engine.data.readers.folders.file_set import LABEL
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.recording_rule import RECORDINGS
from trainreel.engine.data.source import Array, Shard, Source
from trainreel.engine.errors import InputError, listing, shape_text, suggestion
from trainreel.engine.settings.sections import plain_name


@dataclass(frozen=True)
class Roles:
    """The inputs and target of each split that has arrays of its own. Held-out rows lie in `concats["train"]`."""

    concats: dict[SplitName, ConcatArrays]
    findings: list[Finding]
    choice: ColumnChoice
    source: Source
    _: KW_ONLY
    respell: bool
    """Whether another split's categories and labels are matched to training's when they are spelt otherwise."""
    has_companions: bool = False
    labels: WrittenLabels | None = None
    """How a multi-label target is written, if not as numbers."""
    other_files: dict[SplitName, Source] = field(default_factory=dict)
    """The splits that came in files of their own, as they were read."""

    def add_file(self, source: Source, split: SplitName) -> None:
        """Add a file that holds this split alone, with the same inputs and target as training."""
        train, as_read = self.concats["train"], source
        first = source.shards[0]
        if source.is_table != self.source.is_table:
            raise InputError(f"{first.origin} is another kind of data than {train.shards[0].origin}. Use the same.")
        found: ConcatArrays | None
        if source.is_table:
            source = as_trained(source, train.inputs, self.choice.categories, train.target, respell=self.respell)
            found = ConcatArrays(source.shards, train.inputs, train.target)
            refuse_other_units(found, units_of(train), train.shards[0].origin)
        elif (found := _counterpart(source, split, self._as_written(train), whole_file=True)) is None:
            names = listing(first.arrays) or "no arrays"
            needed = listing([*train.inputs, *train.target])
            raise InputError(f"{first.origin} has {names}, but the {split} split needs {needed}. Use the same names.")
        self.add_split(found, split, source.findings)
        self.other_files[split] = as_read

    def knowing(self, categories: Categories) -> "Roles":
        """Return the roles with their one-hot columns made again, for only these categories."""
        if categories == self.choice.categories:
            return self
        concats = {
            split: replace(concat, shards=[with_categories(shard, categories) for shard in concat.shards])
            for split, concat in self.concats.items()
        }
        return replace(self, concats=concats, choice=replace(self.choice, categories=categories))

    def _as_written(self, train: ConcatArrays) -> ConcatArrays:
        """Return the training arrays with their tags still in one column, as another file has them."""
        return train if self.labels is None else replace(train, shards=self.source.shards)

    def add_split(self, concat: ConcatArrays, split: SplitName, findings: Sequence[Finding] = ()) -> None:
        """Add a split's rows, and those of its findings that are new, and are not about a column that is not used."""
        spellings: list[Finding] = []
        if self.labels is not None:
            concat, spellings = self.labels.as_numbers(concat)
        elif self.respell:
            concat, spellings = with_labels_as_trained(concat, self.concats.get("train", concat))
        self.concats[split] = concat
        used = set(map(plain_name, (*concat.inputs, *concat.target)))
        for finding in (*findings, *spellings):
            if finding not in self.findings and (finding.column is None or plain_name(finding.column) in used):
                self.findings.append(finding)


def assign_roles(
    source: Source,
    others: Mapping[SplitName, Source],
    settings: Reading,
    test: Source | None,
    choice: ColumnChoice | None = None,
) -> Roles:
    """Choose the inputs and the target, and find them in each split.

    `others` are splits in files of their own. `test` is the test file beside the data, which may tell the target.
    `choice` is a table's columns, if they have been chosen already.
    """
    shard = source.shards[0]
    has_later_rules = settings.rules > 1
    shards = source.shards
    if source.recording:  # its reader has chosen the channels
        choice = ColumnChoice((RECORDINGS,), (LABEL,), categories={}, findings=[])
    elif source.is_image_table:  # its reader has chosen the target's column, and has said so if that was a guess
        arrays = _choose_arrays(shard, settings.model_copy(update={"inputs": None}))
        choice = ColumnChoice(arrays.inputs, arrays.target, categories={}, findings=[])
    elif not source.is_table:
        choice = _choose_arrays(shard, settings)
    else:
        beside = test.shards[0] if test and test.is_table else None
        if choice is None and has_later_rules:
            choice = choose_columns(shard, settings, beside)
        elif choice is None:
            choice = first_rules.choose_columns(shard, settings)
        shards = as_trained(source, choice.inputs, choice.categories, respell=has_later_rules).shards
    train = ConcatArrays(shards, choice.inputs, choice.target)
    if has_later_rules and not source.recording:  # whose reader has checked them against the columns
        check_markers(train, settings)
    labels = find_written_labels(train, settings) if has_later_rules else None
    roles = Roles({}, [], choice, source, respell=has_later_rules, labels=labels)
    roles.add_split(train, "train", [*source.findings, *choice.findings])
    split: SplitName
    for split in ("validation", "test"):
        if separate := others.get(split) or source.splits.get(split):
            roles.add_file(separate, split)
        elif not source.is_table and (found := _counterpart(source, split, train, whole_file=False)):
            roles.add_split(found, split)
    used = {settings.group, *(name for concat in roles.concats.values() for name in (*concat.inputs, *concat.target))}
    unused = [name for name in shard.arrays if name not in used]
    if unused and not source.is_table and not (settings.inputs and settings.target):
        roles.findings.append(
            Finding(kind="left out", text=f"These arrays are not used: {listing(unused)}.", setting="data.inputs")
        )
    return roles


def _choose_arrays(shard: Shard, settings: Reading) -> ColumnChoice:
    """Take the arrays that the settings name, and guess the rest by their names and sizes."""
    arrays, origin = shard.arrays, shard.origin
    if len(arrays) < 2:
        raise InputError(f"{origin} holds {listing(arrays) or 'no arrays'}. Save both the inputs and a target in it.")
    splits = {name: split_and_words(name)[0] for name in arrays}
    named_for_training = [name for name in arrays if splits[name] == "train"]
    training = named_for_training + [name for name in arrays if splits[name] is None]
    if len(training) < 2:  # a file of test rows alone is still data
        training = list(arrays)
    inputs = tuple(_find_array(name, arrays, training, origin) for name in settings.inputs or ())
    target = tuple(_find_array(name, arrays, training, origin) for name in settings.target or ())
    refuse_overlap(inputs, target)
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
    if not target and len(matching or free) == 1:
        target = tuple(matching or free)
    if not (inputs and target):
        shapes = listing(f"{name} ({shape_text(array.shape)})" for name, array in arrays.items())
        raise InputError(f"{origin} holds {shapes}. Say which to use, with data.inputs and data.target.")
    if sure:
        return ColumnChoice(inputs, target, categories={}, findings=[])
    guess = Finding(
        kind="target",
        text=f"Guessed that {listing(inputs)} is the input and {listing(target)} the target.",
        reason="of their names and sizes",
        setting="data.target",
    )
    return ColumnChoice(inputs, target, categories={}, findings=[guess])


def _find_array(wanted: str, arrays: Mapping[str, Array], training: Sequence[str], origin: str) -> str:
    if wanted.strip("/") in arrays:
        return wanted.strip("/")
    alike = [name for name in training if split_and_words(name)[1] == split_and_words(wanted)[1]]
    if len(alike) == 1:
        return alike[0]
    raise InputError(f"{origin} has no array {wanted}. {suggestion(wanted, arrays)}")


def _counterpart(source: Source, split: SplitName, train: ConcatArrays, *, whole_file: bool) -> ConcatArrays | None:
    """Find the arrays that are to this split what `train`'s are to training, as X_test is to X_train.

    If the `whole_file` is this split, its arrays may be named for any split, or for none.
    """
    names = {split_and_words(name): name for name in source.shards[0].arrays}
    wanted = [split_and_words(name) for name in (*train.inputs, *train.target)]
    if not whole_file and any(named_for == split for named_for, _ in wanted):
        return None
    candidates: list[SplitName | None] = [split, None, "validation", "test", "train"] if whole_file else [split]
    for named_for in candidates:
        if all((named_for, words) in names for _, words in wanted):
            found = tuple(names[named_for, words] for _, words in wanted)
            concat = ConcatArrays(source.shards, found[: len(train.inputs)], found[len(train.inputs) :])
            _check_alike(concat, train, split)
            return concat
    return None


def _check_alike(concat: ConcatArrays, train: ConcatArrays, split: str) -> None:
    if concat.sample_shape != train.sample_shape or concat.width != train.width:
        found, wanted = _row_shapes(concat), _row_shapes(train)
        raise InputError(f"A {split} row has {found}, but a training row has {wanted}. Make them the same.")


def _row_shapes(concat: ConcatArrays) -> str:
    arrays = concat.shards[0].arrays
    return listing(f"{name} {shape_text(arrays[name].shape[1:])}" for name in (*concat.inputs, *concat.target))
