"""New data for a trained model: its inputs, found and read as in training. It needs no target."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import match_column, split_and_words
from trainreel.engine.data.prepare.checks.together import unseen_in
from trainreel.engine.data.prepare.columns import as_trained
from trainreel.engine.data.prepare.new_windows import every_window, lay_out_as_trained
from trainreel.engine.data.prepare.text import read_tokens
from trainreel.engine.data.readers import read_source, read_unlabelled
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.seeding import seeded
from trainreel.engine.data.source import Shard, Source
from trainreel.engine.data.times.grid import TimeGrid
from trainreel.engine.errors import InputError, listing, shape_text
from trainreel.engine.progress import ignore_progress
from trainreel.engine.settings.catalog import find_setting
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.sections import READING_KEYS, TIME_KEYS, plain_name

_CHECK_ROWS = 32


@dataclass(frozen=True)
class NewData:
    """Rows to predict, with where and how they were read, and what was found in reading them."""

    location: str
    settings: Reading
    rows: ConcatArrays
    findings: list[Finding]
    _: KW_ONLY
    table: Shard | None = None
    """If they are a table's, the table with all its columns as they were read."""
    other_findings: Sequence[Finding] = ()
    """Those about columns that are no inputs."""
    grid: TimeGrid | None = None
    """For a model that reads windows, the order in time of `rows`, which they are still to be cut from."""


def new_reading(trained: Recipe, changes: Mapping[str, Any], keys: Sequence[str] = READING_KEYS) -> Reading:
    """Return how to read new data. What marks a missing value goes with the model; a file's layout does not."""
    for key in changes:
        if find_setting(key).key not in (*keys, *TIME_KEYS):
            raise InputError(f"{key} does not apply to new data. Only {listing([*keys, *TIME_KEYS], most=20)} do.")
    kept = {key: trained[key] for key in ("data.missing", "data.not_missing", "data.memory_mb", *TIME_KEYS)}
    return Reading(**dict(Recipe().changed({**kept, **changes}).data), is_new_data=True)


def best_reading(location: str, preprocessing: Preprocessing, settings: Reading, trained_rules: int) -> NewData:
    """Read new data by the newest rules, or by the run's own if those give more of the names that it stored.

    An older run may know its columns as c1 and c2, or its categories by wrongly decoded letters.
    """
    if trained_rules == settings.rules:
        return new_rows(location, preprocessing, settings)
    readings: list[tuple[int, NewData]] = []
    refusals = []
    for rules in (settings.rules, trained_rules):
        try:
            data = new_rows(location, preprocessing, settings.model_copy(update={"rules": rules}))
            next(data.rows.read_inputs(data.rows.single_rows([0])))  # a flawed column is refused only when read
        except InputError as error:
            refusals.append(error)
            continue
        unseen = sum(counts.total() for counts in unseen_in(data.rows, preprocessing).values())
        readings.append((unseen, data))
        if not unseen:
            break
    if not readings:
        raise refusals[0]
    return min(readings, key=lambda reading: reading[0])[1]


def new_rows(location: str, preprocessing: Preprocessing, settings: Reading) -> NewData:
    """Read the inputs that the model was trained on. `settings.inputs` can say which arrays they are."""
    if preprocessing.traits.generates_text:
        raise InputError("A language model writes text; it has no rows to predict. Export it instead.")
    if preprocessing.windows is not None:
        return _new_series(location, preprocessing, settings)
    if preprocessing.file_rule is not None:
        files = read_unlabelled(Path(location), settings, preprocessing.file_rule)
        return NewData(location, settings, ConcatArrays(files.shards, preprocessing.inputs, ()), list(files.findings))
    is_table = preprocessing.is_table and settings.format == "auto" and Path(location).suffix.lower() == ".txt"
    source = read_source(location, settings.model_copy(update={"format": "table"}) if is_table else settings)
    origin = source.shards[0].origin
    if preprocessing.is_table:
        if not source.is_table:
            raise InputError(
                f"The model reads a table with {listing(preprocessing.inputs)}, which {origin} is not. Save it as CSV."
            )
        respell = settings.is_new_data or settings.rules > 1
        source = _with_known_header(source, location, preprocessing, settings)
        table = as_trained(source, preprocessing.inputs, preprocessing.categories, respell=respell)
        rows = ConcatArrays(table.shards, preprocessing.inputs, ())
        return _new_data(location, settings, rows, table.findings, source)
    rows = ConcatArrays(source.shards, settings.inputs or _find_inputs(source, preprocessing), ())
    is_flat = len(rows.sample_shape) == 1 and rows.width == prod(preprocessing.raw_shape)
    if not (is_flat or _squeezed(rows.sample_shape) == _squeezed(preprocessing.raw_shape)):
        raise InputError(
            f"A row of {listing(rows.inputs)} in {origin} is {shape_text(rows.sample_shape)}, but the model "
            f"was trained on {shape_text(preprocessing.raw_shape)}. Store it in the same way, or set data.inputs."
        )
    return _new_data(location, settings, rows, source.findings, source)


def _new_series(location: str, preprocessing: Preprocessing, settings: Reading) -> NewData:
    """Read a table and put it in time order. Its totals and notes are skipped as in training: they have no time."""
    new = new_rows(location, preprocessing.by_row, settings.model_copy(update={"is_new_data": False}))
    assert new.table is not None
    assert preprocessing.windows is not None
    grid = lay_out_as_trained(new.table, preprocessing.windows, settings)
    return replace(new, grid=grid, findings=[*new.findings, *grid.findings])


def _with_known_header(table: Source, location: str, preprocessing: Preprocessing, settings: Reading) -> Source:
    """Read a table again if its first row was taken for the header, and the line above names the model's inputs."""

    def names_an_input(source: Source) -> bool:
        return any(match_column(name, source.shards[0].arrays) for name in preprocessing.inputs)

    lines = table.shards[0].lines
    if settings.header_row == "auto" and len(lines) and lines[0] > 2 and not names_an_input(table):
        with suppress(InputError):
            higher = settings.model_copy(update={"format": "table", "header_row": int(lines[0]) - 2})
            return again if names_an_input(again := read_source(location, higher)) else table
    return table


def _new_data(location: str, settings: Reading, rows: ConcatArrays, found: Sequence[Finding], read: Source) -> NewData:
    """Return the rows with the warnings about the whole file, and all that was found in the columns that are inputs."""
    used = set(map(plain_name, rows.inputs))
    findings = [each for each in found if (each.is_warning if each.column is None else plain_name(each.column) in used)]
    others = [each for each in found if each.column is not None and each not in findings]
    table = read.shards[0] if read.is_table else None
    return NewData(location, settings, rows, findings, table=table, other_findings=others)


def check_rows(preprocessing: Preprocessing, settings: Reading) -> tuple[Values, bool]:
    """Return at least two rows, as stored, to check an export on, and whether they are the data's or made up."""
    if settings.path is not None:
        with suppress(InputError):
            if preprocessing.tokens:
                tokens = read_tokens(settings, ignore_progress).tokens["train"][: _CHECK_ROWS * settings.window]
                return np.resize(tokens, (_CHECK_ROWS, settings.window)) % preprocessing.outputs, True
            rows = own_samples(preprocessing, settings)
            if preprocessing.windows:  # the first ones would be nearly alike
                chunks = rows.single_rows(np.unique(np.linspace(0, rows.rows - 1, _CHECK_ROWS, dtype=int)).tolist())
                return _with_holes(np.concatenate([*rows.read_inputs(chunks)]), preprocessing), True
            [stored] = rows.read_inputs(rows.chunks(_CHECK_ROWS, _CHECK_ROWS)[:1])
            return stored.repeat(2, axis=0) if len(stored) == 1 else stored, True
    if windows := preprocessing.windows:
        made_up = _made_up(preprocessing.by_row, _CHECK_ROWS * windows.history)
        return _with_holes(made_up.reshape(-1, *preprocessing.stored_shape), preprocessing), False
    return _made_up(preprocessing, _CHECK_ROWS), False


def own_samples(preprocessing: Preprocessing, settings: Reading) -> ConcatArrays:
    """Return the inputs of all the samples in a run's own data, which `settings` name."""
    new = new_rows(str(settings.path), preprocessing, settings.model_copy(update={"inputs": preprocessing.inputs}))
    if new.grid is None or preprocessing.windows is None:
        return new.rows
    return every_window(new.grid, new.rows, preprocessing.windows)[0]


def _with_holes(windows: Values, preprocessing: Preprocessing) -> Values:
    """Add copies of some windows that lack numbers here and there, at the start, at the end, and in a whole column."""
    copies = np.resize(windows, (4, *windows.shape[1:])).astype(np.result_type(windows, np.float32))
    history, columns = preprocessing.raw_shape
    numbers = copies[..., :columns]
    numbers[0, seeded(0, "trial").uniform(size=(history, columns)) < 0.3] = np.nan
    numbers[1, :-1] = numbers[2, 1:] = numbers[3, :, :1] = np.nan
    return np.concatenate([windows, copies])


def _made_up(preprocessing: Preprocessing, count: int) -> Values:
    """Return random rows within the range of the data."""
    random = seeded(0, "trial")
    if preprocessing.takes_integers:
        return random.randint(0, 2, (count, *preprocessing.stored_shape))
    channels_last = np.moveaxis(random.uniform(0, 1, (count, *preprocessing.input_shape)), 1, -1)
    in_units = channels_last * preprocessing.input_scaling.scale + preprocessing.input_scaling.offset
    stored: Values = np.moveaxis(in_units, -1, 1).transpose(0, *(np.argsort(preprocessing.transpose) + 1))
    if not preprocessing.categories:
        return stored
    one_hot = [np.eye(len(known))[random.randint(0, len(known), count)] for known in preprocessing.categories.values()]
    return np.hstack([stored[:, : preprocessing.raw_shape[0]], *one_hot])


def _find_inputs(source: Source, preprocessing: Preprocessing) -> tuple[str, ...]:
    """Return the arrays that stand for the model's inputs, going by their names, or else by their size."""
    arrays = source.shards[0].arrays
    if source.is_table:
        return tuple(arrays)
    width = prod(preprocessing.raw_shape)
    is_single = len(preprocessing.inputs) == 1
    first = source.files[0] if source.files else Path()
    if is_single and first.suffix.lower() == ".npy" and arrays[first.stem].width == width:
        return (first.stem,)
    wanted = [split_and_words(name)[1] for name in preprocessing.inputs]
    alike = [[name for name in arrays if split_and_words(name)[1] == words] for words in wanted]
    if is_single and not alike[0]:
        alike = [[name for name, array in arrays.items() if array.is_numeric and array.width == width]]
    if all(len(names) == 1 for names in alike):
        return tuple(names[0] for names in alike)
    shapes = listing(f"{name} ({shape_text(array.shape)})" for name, array in arrays.items())
    raise InputError(f"{source.shards[0].origin} holds {shapes}. Say which rows to predict, with data.inputs.")


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]
