"""The target of new data, found and read as in training, so that the rows which have one can be scored."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import ConcatArrays, refuse_infinite
from trainreel.engine.data.description import DataDescription, Preprocessing
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import (
    LEFT_OUT,
    TARGET_WORDS,
    hinted,
    label_name,
    match_column,
    split_and_words,
    target_codes,
)
from trainreel.engine.data.prepare.columns import as_numbers
from trainreel.engine.data.prepare.labels import WrittenLabels, find_written_labels
from trainreel.engine.data.prepare.new_data import NewData
from trainreel.engine.data.prepare.new_windows import every_window
from trainreel.engine.data.prepare.prepared import RowsToScore, target_chunks, whole_split
from trainreel.engine.data.prepare.series.cutting import with_target
from trainreel.engine.data.prepare.spelling import with_labels_among
from trainreel.engine.data.prepare.units import refuse_other_units
from trainreel.engine.data.readers import read_labelled, read_source
from trainreel.engine.data.readers.folders.file_set import LABEL
from trainreel.engine.data.source import Array, Shard, in_memory_array
from trainreel.engine.data.target_layout import squeezed
from trainreel.engine.data.times.grid import TimeGrid
from trainreel.engine.data.windows import Windows
from trainreel.engine.errors import InputError, listing, shape_text
from trainreel.engine.progress import ProgressCallback

_FOLDER_LABEL = (LABEL,)
"""The target of files that have their classes from their folders, or from a column for each class."""


class NoTarget(InputError):
    """New data that can be predicted, but has nothing to be scored against."""

    def __init__(self, problem: str, way_out: str) -> None:
        super().__init__(f"{problem}, so there is nothing to score. {way_out} For its answers alone, use predict.")


def rows_to_score(new: NewData, trained: DataDescription, on_progress: ProgressCallback) -> RowsToScore:
    """Return new data as a test split. Rows with no target, or an unknown class, are left out and named."""
    preprocessing = trained.preprocessing.by_row
    if not preprocessing.target:
        raise NoTarget("Only the run's own code knows what its target is", "Give that code these rows as test data.")
    rows, findings = (
        _with_file_labels(new, preprocessing) if preprocessing.file_rule else _with_target(new, preprocessing)
    )
    refuse_other_units(rows, trained.units, "training")
    rows, spellings = (
        _as_classes(rows, preprocessing) if preprocessing.classes else _as_values(rows, new, preprocessing)
    )
    codes, left_out = _class_codes(rows, preprocessing, on_progress)
    if new.grid is not None and (windows := trained.preprocessing.windows):
        rows, codes, left_out = _in_windows(new.grid, rows, codes, windows, left_out)
    elif len(totals := _summary_rows(new)) and (np.delete(codes, totals) != LEFT_OUT).any():
        codes[totals] = LEFT_OUT
        text = f"Rows that sum up the table are not scored: {rows.places(totals)}."
        left_out.append(Finding(kind="skipped lines", text=text))
    split = replace(whole_split(rows, trained.preprocessing), assignment=(codes != LEFT_OUT).view(np.uint8))
    by_class = np.bincount(codes[codes != LEFT_OUT], minlength=len(preprocessing.classes or ()))
    description = trained.model_copy(
        update={
            "rows": trained.rows | {"test": int(by_class.sum())},
            "class_rows": trained.class_rows and trained.class_rows | {"test": tuple(by_class.tolist())},
            "findings": (*findings, *spellings, *left_out),
        }
    )
    return RowsToScore(description, {"train": split, "test": split})


def _in_windows(
    grid: TimeGrid, table: ConcatArrays, codes: Values, windows: Windows, of_rows: list[Finding]
) -> tuple[ConcatArrays, Values, list[Finding]]:
    """Return a table's windows, with each one's class code and the warnings about those that are not scored.

    `codes` and `of_rows` are what `_class_codes` gave for the table's rows.
    """
    arrays, findings = every_window(grid, table, windows)
    by_place = np.append(codes, LEFT_OUT)[grid.rows_at(np.arange(len(grid.times)))]  # `ABSENT` picks the last
    is_scored = np.isin(arrays.starts, with_target(arrays.starts, windows, by_place != LEFT_OUT))
    lack = "a missing value to forecast" if windows.horizon else "no known target in their last row"
    if not is_scored.any():
        raise NoTarget(f"{table.shards[0].origin} has only windows with {lack}", "Fill it in.")
    if len(unscored := np.flatnonzero(~is_scored)):
        text = f"Windows with {lack} are not scored: {len(unscored):,} in all ({arrays.places(unscored)})."
        findings.append(Finding(kind="no target", text=text))
    findings += [each for each in of_rows if each.kind != "no target"]
    return arrays, np.where(is_scored, by_place[arrays.starts + windows.target_rows.start], LEFT_OUT), findings


def _summary_rows(new: NewData) -> Values:
    """Return the rows at a table's end that training would skip, such as its totals. They are predicted even so."""
    lines = new.table.lines if new.table else ()
    if len(lines):
        with suppress(InputError):
            as_training = new.settings.model_copy(update={"is_new_data": False, "format": "table"})
            return np.flatnonzero(np.asarray(lines) > read_source(new.location, as_training).shards[0].lines[-1])
    return np.zeros(0, np.int64)


def _with_target(new: NewData, preprocessing: Preprocessing) -> tuple[ConcatArrays, list[Finding]]:
    """Find the target among a table's columns or a file's arrays."""
    rows, wanted = new.rows, new.settings.target or preprocessing.target
    if new.grid is not None and set(preprocessing.target) <= set(rows.inputs):
        if new.settings.target:
            raise InputError("A forecast is scored against the columns that it reads. Leave out data.target.")
        return replace(rows, target=preprocessing.target), []
    arrays = {name: array for name, array in rows.shards[0].arrays.items() if name not in rows.inputs}
    found = [match_column(name, arrays) for name in wanted]
    if new.table is None and not new.settings.target:
        found = _counterparts(wanted, rows.inputs[0], arrays)
    if missing := [name for name, match in zip(wanted, found, strict=True) if match is None]:
        raise NoTarget(
            f"{rows.shards[0].origin} has no {listing(missing, 'or')}",
            "If the target has another name there, set data.target.",
        )
    target = tuple(map(str, found))
    return replace(rows, target=target), [each for each in new.other_findings if each.column in target]


def _counterparts(target: Sequence[str], inputs: str, arrays: Mapping[str, Array]) -> list[str | None]:
    """Return the arrays that are to `inputs` what the target was in training, as y_test is to x_test."""
    split = split_and_words(inputs)[0]
    beside = {split_and_words(name)[1]: name for name in arrays if split_and_words(name)[0] == split}
    found = [beside.get(split_and_words(name)[1]) for name in target]
    return [*hinted([*beside.values()], TARGET_WORDS)] or found if found == [None] else found


def _with_file_labels(new: NewData, preprocessing: Preprocessing) -> tuple[ConcatArrays, list[Finding]]:
    """Give each image or recording the label that its folder or a table gives it, or none."""
    [shard], wanted = new.rows.shards, new.settings.target or preprocessing.target
    settings = new.settings.model_copy(update={"target": None if wanted == _FOLDER_LABEL else wanted})
    assert preprocessing.file_rule is not None
    source = read_labelled(Path(new.location), settings, preprocessing.file_rule)
    if source is None:
        [files] = preprocessing.inputs
        or_table = ", or add a table of their names and labels" if preprocessing.image else ""
        way_out = f"Put each class's {files} into a folder named after it{or_table}."
        raise NoTarget(f"The {files} of {shard.origin} have no labels", way_out)
    labelled = [*source.shards, *(other.shards[0] for other in source.splits.values())]
    columns = [name for name in labelled[0].arrays if name not in preprocessing.inputs]
    target = tuple(filter(None, (match_column(name, columns) for name in wanted)))
    if not target and not new.settings.target and _FOLDER_LABEL in (wanted, tuple(columns)):
        target = tuple(columns) if len(columns) == 1 else hinted(columns, TARGET_WORDS)
    if len(target) != len(wanted):
        way_out = "If the target has another name there, set data.target."
        raise NoTarget(f"{labelled[0].origin} has no {listing(wanted, 'or')}", way_out)
    arrays = {name: _by_file(labelled, name, shard.files) for name in target}
    rows = ConcatArrays([replace(shard, arrays={**shard.arrays, **arrays})], new.rows.inputs, target)
    return rows, [each for each in source.findings if each.is_warning and each not in new.findings]


def _by_file(labelled: Sequence[Shard], name: str, files: Sequence[str]) -> Array:
    """Return a column of labels as text, in the order of `files`."""
    labels: dict[str, str] = {}
    for shard in labelled:
        for file, label in zip(shard.files, map(label_name, shard.arrays[name].head().tolist()), strict=True):
            if labels.setdefault(file, label) != label:
                raise InputError(f"{shard.origin} gives {file} different values of {name}. Keep one row for it.")
    return in_memory_array(np.array([labels.get(file, "") for file in files], object))


def _as_classes(rows: ConcatArrays, preprocessing: Preprocessing) -> tuple[ConcatArrays, list[Finding]]:
    """Return the rows with their labels spelt as the model's classes are. One-hot labels stay as they are."""
    classes, array = preprocessing.classes or (), rows.arrays(rows.target)[0]
    is_one_hot = len(rows.target) == 1 and array.is_numeric and classes == tuple(map(str, range(array.width)))
    if is_one_hot:
        return rows, []
    if rows.target_width > 1:
        raise _misshapen(rows, "one class")
    if array.column and array.column.holds != "numbers":  # numbers beside a word could not be read as values
        [shard] = rows.shards
        texts = replace(array.column.texts().array(), column=array.column)
        rows = replace(rows, shards=[replace(shard, arrays={**shard.arrays, rows.target[0]: texts})])
    return with_labels_among(rows, classes)


def _as_values(rows: ConcatArrays, new: NewData, preprocessing: Preprocessing) -> tuple[ConcatArrays, list[Finding]]:
    """Return the rows with their target as numbers, in the shape that it had in training."""
    findings: list[Finding] = []
    layout = preprocessing.target_layout
    if preprocessing.traits.target == "labels":
        has_tags = rows.target_width == 1 and len(preprocessing.target_columns) > 1
        as_labels = new.settings.model_copy(update={"task": preprocessing.task})
        written = WrittenLabels(preprocessing.target_columns) if has_tags else find_written_labels(rows, as_labels)
        rows, findings = written.as_numbers(rows) if written else (rows, [])
    rows = replace(rows, shards=[_with_numbers(shard, rows.target) for shard in rows.shards])
    shape = squeezed(rows.arrays(rows.target)[0].shape[1:]) if len(rows.target) == 1 else (rows.target_width,)
    wanted = squeezed(layout.stored_shape if layout else (len(preprocessing.target_columns),))
    if shape not in (wanted, (np.prod(wanted),)):
        raise _misshapen(rows, shape_text(wanted or (1,)))
    return rows, findings


def _with_numbers(shard: Shard, names: Sequence[str]) -> Shard:
    texts = [name for name in names if not shard.arrays[name].is_numeric and len(shard.arrays[name].shape) == 1]
    numbers = {name: as_numbers(shard, name, shard.arrays[name]) for name in texts}
    return replace(shard, arrays={**shard.arrays, **numbers})


def _misshapen(rows: ConcatArrays, trained: str) -> InputError:
    shape = rows.arrays(rows.target)[0].shape[1:] if len(rows.target) == 1 else (rows.target_width,)
    return InputError(
        f"A row of {listing(rows.target)} in {rows.shards[0].origin} has {shape_text(shape or (1,))} values, but the "
        f"target had {trained} in training. Store it in the same way, or set data.target."
    )


def _class_codes(
    rows: ConcatArrays, preprocessing: Preprocessing, on_progress: ProgressCallback
) -> tuple[Values, list[Finding]]:
    """Return each row's class number, or 0 if there are no classes, or `LEFT_OUT`; and say which are left out."""
    index = preprocessing.class_numbers
    codes, is_unknown = np.zeros(rows.rows, np.int16), np.zeros(rows.rows, bool)
    unknown: Counter[str] = Counter()
    chunks = target_chunks(rows)
    for chunk, values in zip(chunks, rows.read_target(chunks), strict=True):
        on_progress("Reading the target", chunk.rows.start / rows.rows)
        refuse_infinite(values, rows, chunk, rows.target)
        must_be_binary = preprocessing.traits.target == "labels" or (index and values.shape[1] > 1)
        if must_be_binary and (wrong := ~(np.isin(values, (0, 1)) | np.isnan(values)).all(1)).any():
            place = rows.place(chunk, int(wrong.argmax()))
            raise InputError(f"{listing(rows.target)} has values other than 0 and 1 in {place}. Correct them.")
        codes[chunk.rows] = target_codes(values, index)
        if index and values.shape[1] == 1:
            left = np.flatnonzero(codes[chunk.rows] == LEFT_OUT)
            names = [label_name(value) for value in values[left, 0].tolist()]
            unknown.update(filter(None, names))
            is_unknown[chunk.rows.start + left] = [bool(name) for name in names]
    classes = listing((repr(name[:40]) for name, _ in unknown.most_common()), most=5)
    known = f"The model knows {listing(map(repr, index), most=8)}."
    if (codes == LEFT_OUT).all():
        origin = rows.shards[0].origin
        if unknown:
            raise InputError(
                f"{origin} has only the classes {classes}, so there is nothing to score. {known} Use those names."
            )
        raise NoTarget(f"No row of {origin} has a value for {listing(rows.target)}", "Fill it in.")
    findings = []
    if len(empty := np.flatnonzero((codes == LEFT_OUT) & ~is_unknown)):
        text = f"Rows with no target are not scored: {len(empty):,} in all ({rows.places(empty)})."
        findings.append(Finding(kind="no target", text=text))
    if unknown:
        counted = f"{unknown.total():,} in all ({rows.places(np.flatnonzero(is_unknown))})"
        text = f"Rows of a class that training never saw, {classes}, are not scored: {counted}. {known}"
        findings.append(Finding(kind="unseen label", text=text))
    return codes, findings
