"""New data for a trained model: its inputs, found and read as in training. It needs no target."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from math import prod
from pathlib import Path
from typing import Any

from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import match_column, split_and_words
from trainreel.engine.data.prepare.checks.of_new_data import unseen_in
from trainreel.engine.data.prepare.columns import as_trained
from trainreel.engine.data.prepare.new_windows import lay_out_as_trained
from trainreel.engine.data.readers import read_source, read_unlabelled
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Shard, Source
from trainreel.engine.data.target_layout import squeezed
from trainreel.engine.data.times.grid import TimeGrid
from trainreel.engine.errors import InputError, listing, shape_text
from trainreel.engine.file_names import readable
from trainreel.engine.settings.catalog import find_setting
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.sections import READING_KEYS, TIME_KEYS, plain_name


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
    """Return the settings by which new data is read, with these changes.

    The run's markers of missing values and its ways of reading times still hold. Its sheet, separator and header do
    not, since they belong to the training file.
    """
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
    rows = ConcatArrays(source.shards, settings.inputs or _find_inputs(source, location, preprocessing), ())
    is_flat = len(rows.sample_shape) == 1 and rows.width == prod(preprocessing.raw_shape)
    if not (is_flat or squeezed(rows.sample_shape) == squeezed(preprocessing.raw_shape)):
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
    """Return the rows as `NewData`, keeping the file's warnings and all findings about the inputs' columns."""
    used = set(map(plain_name, rows.inputs))
    findings = [each for each in found if (each.is_warning if each.column is None else plain_name(each.column) in used)]
    others = [each for each in found if each.column is not None and each not in findings]
    table = read.shards[0] if read.is_table else None
    return NewData(location, settings, rows, findings, table=table, other_findings=others)


def _find_inputs(source: Source, location: str, preprocessing: Preprocessing) -> tuple[str, ...]:
    """Return the arrays that stand for the model's inputs, going by their names, or else by their size."""
    arrays = source.shards[0].arrays
    if source.is_table:
        return tuple(arrays)
    width = prod(preprocessing.raw_shape)
    is_single = len(preprocessing.inputs) == 1
    first = source.files[0] if source.files else Path()
    if first.suffix.lower() == ".npy":  # the reader gives the folder's other files too, and the chosen one goes first
        chosen = readable(first.stem)
        if chosen not in arrays and Path(location).is_file():
            raise InputError(f"{readable(first.name)} holds no rows of plain numbers. Save such an array in it.")
        if is_single and chosen in arrays and arrays[chosen].width == width:
            return (chosen,)
    wanted = [split_and_words(name)[1] for name in preprocessing.inputs]
    alike = [[name for name in arrays if split_and_words(name)[1] == words] for words in wanted]
    if is_single and not alike[0]:
        alike = [[name for name, array in arrays.items() if array.is_numeric and array.width == width]]
    if all(len(names) == 1 for names in alike):
        return tuple(names[0] for names in alike)
    shapes = listing(f"{name} ({shape_text(array.shape)})" for name, array in arrays.items())
    raise InputError(f"{source.shards[0].origin} holds {shapes}. Say which rows to predict, with data.inputs.")
