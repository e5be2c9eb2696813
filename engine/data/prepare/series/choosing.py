"""Whether a table is cut into windows, and which of its columns are then the time, the inputs and the target."""

from dataclasses import dataclass, replace

from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.data.names import find_column, match_column
from trainreel.engine.data.prepare.column_choice import choose_columns
from trainreel.engine.data.prepare.columns import ColumnChoice
from trainreel.engine.data.prepare.targets import TargetStats
from trainreel.engine.data.prepare.task_guess import CLASSIFICATION, REGRESSION, guess_task
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Shard, Source
from trainreel.engine.data.times.columns import find_time_columns, guessed_time_finding
from trainreel.engine.errors import InputError, listing

FORECAST = "forecast"
_NOT_FOR_WINDOWS = {"shape": None, "axes": None, "repeats": "keep", "unseen_labels": "keep"}


@dataclass(frozen=True)
class SeriesChoice:
    """The roles of a series' columns, and the settings with its task and its time columns filled in."""

    settings: Reading
    columns: ColumnChoice


def choose_unasked(source: Source, settings: Reading) -> SeriesChoice | None:
    """Return a forecast for a table that has no inputs, if it has times and its target is numbers."""
    [table] = source.shards
    if settings.task != "auto" or not find_time_columns(table, settings.target or ()):
        return None
    try:
        choice = choose_series(source, settings.model_copy(update={"task": FORECAST}), None)
    except _TextTarget:
        return None
    text, reason = "Guessed the task: a forecast.", "the table has nothing else to learn from but its own past"
    return _with(choice, Finding(kind="task", text=text, reason=reason, setting="data.task", is_warning=False))


def choose_series(source: Source, settings: Reading, test: Source | None) -> SeriesChoice:
    """Take what the settings name, and guess the rest. `test` is the test file beside the data, if any."""
    _refuse_unfit(source, settings)
    [table] = source.shards
    time, findings = _time_columns(table, settings)
    settings = settings.model_copy(update={"time": time or None})
    named = {match_column(name, table.arrays) for name in (*(settings.inputs or ()), *(settings.target or ()))}
    if both := [name for name in settings.target or () if match_column(name, time)]:
        raise InputError(f"{listing(both)} is both the time and the target. Change data.time or data.target.")
    others = {name: array for name, array in table.arrays.items() if name not in time or name in named}
    if not others:
        raise InputError(f"{table.origin} has only times, and no column to predict. Check data.separator.")
    values = replace(table, arrays=others)
    beside = test.shards[0] if test and test.is_table else None
    if settings.task in ("auto", FORECAST):
        columns = choose_columns(values, settings, beside, reads_target=True)
        task, guess = (FORECAST, []) if settings.task == FORECAST else _guess_task(values, columns, settings)
        settings, findings = settings.model_copy(update={"task": task}), findings + guess
    if settings.task != FORECAST:
        columns = choose_columns(values, settings, beside)
    elif texts := [name for name in columns.target if not table.arrays[name].is_numeric]:
        raise _TextTarget(
            f"{listing(texts)} does not hold numbers, so it cannot be forecast. Choose another data.target, "
            "or set data.task to classification to predict each window's class."
        )
    return _with(SeriesChoice(settings, columns), *findings)


class _TextTarget(InputError):
    """A column that is to be forecast holds text."""


def _with(choice: SeriesChoice, *findings: Finding) -> SeriesChoice:
    """Return the choice with these findings before its own."""
    return replace(choice, columns=replace(choice.columns, findings=[*findings, *choice.columns.findings]))


def _refuse_unfit(source: Source, settings: Reading) -> None:
    if not source.is_table:
        raise InputError(
            f"Windows are cut from a table with a row for each time, which {source.shards[0].origin} is not. "
            "Save it as CSV or Parquet, or leave out data.time, data.history, data.horizon and data.stride, "
            "and set data.task to auto."
        )
    if settings.horizon and settings.task not in ("auto", FORECAST):
        raise InputError(f"data.horizon is for a forecast, not {settings.task}. Leave it out, or change data.task.")
    if settings.task not in ("auto", FORECAST, CLASSIFICATION, REGRESSION, "multilabel"):
        raise InputError(f"Windows of a table cannot be used for {settings.task}. Set data.task to auto.")
    if settings.split == "random":
        raise InputError(
            "Windows overlap, so a random split would score the model on rows that it has trained on. "
            "Set data.split to auto."
        )
    if changed := [name for name, usual in _NOT_FOR_WINDOWS.items() if getattr(settings, name) != usual]:
        raise InputError(f"data.{changed[0]} does not apply to the windows of a series. Leave it out.")


def _time_columns(table: Shard, settings: Reading) -> tuple[tuple[str, ...], list[Finding]]:
    if settings.time:
        return tuple(dict.fromkeys(find_column(name, table.arrays, table.origin) for name in settings.time)), []
    taken = [match_column(name, table.arrays) or "" for name in (*(settings.target or ()), settings.group or "")]
    if found := find_time_columns(table, taken):
        return found, [guessed_time_finding(found)]
    text = "The rows are taken to be in time order and evenly spaced."
    return (), [Finding(kind="time", text=text, reason="no column seems to tell the time", setting="data.time")]


def _guess_task(table: Shard, columns: ColumnChoice, settings: Reading) -> tuple[str, list[Finding]]:
    """Return the task that a series most likely poses, with the record of that guess.

    Numbers are forecast. Classes are predicted from the other columns, if there are any and no horizon is set.
    """
    if settings.horizon or set(columns.inputs) == set(columns.target):
        return FORECAST, []
    target = listing(columns.target)
    numeric = [name for name in columns.inputs if name not in columns.categories and name not in columns.target]
    rows = ConcatArrays([table], tuple(numeric), columns.target) if numeric else None
    if not all(table.arrays[name].is_numeric for name in columns.target):
        return "auto", []
    task = FORECAST
    if rows is not None and len(columns.target) == 1:
        stats = TargetStats(name=target)
        stats.count(rows.read_target(rows.chunks(rows.rows, rows.rows)))
        task = CLASSIFICATION if guess_task(stats, rows)[0] == CLASSIFICATION else FORECAST
    if task == FORECAST:
        text = f"Guessed the task: to forecast {target}."
        remedy = Remedy(label="Predict its present value from the other columns", changes={"data.task": REGRESSION})
    else:
        text = f"Guessed the task: to predict each window's class in {target}."
        remedy = Remedy(label="Forecast it", changes={"data.task": FORECAST})
    return task, [Finding(kind="task", text=text, setting="data.task", remedies=(remedy,))]
