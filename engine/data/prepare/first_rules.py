"""The guesses of the first rules, by which the runs and recipes that have those rules find their columns and task.

They must never change, even where they are wrong.
"""

import numpy as np

from trainreel.engine.data.names import find_column, is_named_as_identifier, match_column, words_of
from trainreel.engine.data.prepare.columns import ColumnChoice, commonest, refuse_overlap, text_counts
from trainreel.engine.data.prepare.target_guess import by_name, by_number
from trainreel.engine.data.prepare.targets import TargetStats
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Array, Shard, column_of
from trainreel.engine.errors import InputError


def choose_columns(shard: Shard, settings: Reading) -> ColumnChoice:
    arrays, origin = shard.arrays, shard.origin
    target = tuple(find_column(name, arrays, origin) for name in settings.target or ())
    inputs = tuple(dict.fromkeys(find_column(name, arrays, origin) for name in settings.inputs or ()))
    refuse_overlap(inputs, target)
    taken = {*inputs, *target, match_column(settings.group or "", arrays)}
    unfit = {name: _why_unfit(name, array, settings) for name, array in arrays.items() if name not in taken}
    if unfit and not target:
        names = [name for name in unfit if not unfit[name]] or list(unfit)
        target = by_name(names) or by_number(names) or (names[-1],)
    for allowed in ("", "row numbers"):
        inputs = inputs or tuple(name for name, reason in unfit.items() if reason == allowed and name not in target)
    if not (inputs and target):
        raise InputError(f"{origin} no longer has the columns that were trained on. Restore it, or start a new run.")
    categories = {name: commonest(text_counts(arrays[name])) for name in inputs if not arrays[name].is_numeric}
    return ColumnChoice((*(name for name in inputs if name not in categories), *categories), target, categories, [])


def guess_task(stats: TargetStats) -> str:
    if stats.textual or (stats.columns > 1 and stats.one_hot and not stats.empty_rows):
        return "classification"
    if stats.columns > 1 or not stats.whole_numbers or not stats.labels:
        return "regression"
    return "classification" if len(stats.labels) <= 2 or stats.could_be_classes else "regression"


def _why_unfit(name: str, array: Array, settings: Reading) -> str:
    if column_of(array).holds not in ("numbers", "text") or is_named_as_identifier(name):
        return "no values to learn from"
    try:
        values = array.head()
    except InputError:
        return ""
    present = values[~np.isnan(values)] if array.is_numeric else values[values != ""]
    distinct = len(np.unique(present)) if array.is_numeric else len(set(present))
    if distinct <= 1 and not settings.shape:
        return "constant"
    if not array.is_numeric:
        return "identifiers" if distinct > 200 or (len(present) >= 10 and distinct > 0.8 * len(present)) else ""
    words = set(words_of(name))
    is_serial = len(present) > 0 and 25_569 < present.min() <= present.max() < 73_050
    if words & {"date", "timestamp", "datetime"} or (is_serial and words & {"on", "at", "day", "time", "datum"}):
        return "dates"
    return "row numbers" if len(present) >= 10 and present[0] in (0, 1) and (np.diff(present) == 1).all() else ""
