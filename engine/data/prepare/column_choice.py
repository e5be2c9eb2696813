"""Choosing which of a table's columns are the inputs and the target."""

from collections.abc import Mapping, Sequence

import numpy as np

from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.data.missing import unmasked
from trainreel.engine.data.names import find_column, label_name, match_column
from trainreel.engine.data.prepare.column_kinds import CATEGORIES_UNASKED, Kind, is_tick, kind_of
from trainreel.engine.data.prepare.columns import (
    MAX_CATEGORIES,
    Categories,
    ColumnChoice,
    commonest,
    refuse_overlap,
    text_counts,
)
from trainreel.engine.data.prepare.doubtful_inputs import counter_findings, other_target_findings
from trainreel.engine.data.prepare.spelling import look_alike_findings
from trainreel.engine.data.prepare.target_guess import guess_target
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Array, Shard, column_of
from trainreel.engine.errors import InputError, listing

_NEVER_INPUTS = {
    Kind.FREE_TEXT: "Free text is not an input: Trainreel learns from numbers and categories. "
    "Turn it into columns of numbers first, such as word counts or embeddings.",
    Kind.DATES: "A date is not an input. Add columns of numbers made from it, such as the month or the weekday.",
    Kind.BINARY: "Lists and bytes are not inputs. Give each value a column of its own.",
}


class NoInputs(InputError):
    """A table has no column to learn from besides its target."""


def choose_columns(shard: Shard, settings: Reading, test: Shard | None, *, reads_target: bool = False) -> ColumnChoice:
    """Take the columns that the settings name, and guess the rest. `test` is the test file beside the data, if any.

    With `reads_target`, as for a forecast, the target's columns are the first of the inputs, named there or not.
    """
    arrays, origin = shard.arrays, shard.origin
    target = tuple(find_column(name, arrays, origin) for name in settings.target or ())
    inputs = tuple(dict.fromkeys(find_column(name, arrays, origin) for name in settings.inputs or ()))
    if not reads_target:
        refuse_overlap(inputs, target)
    group = match_column(settings.group or "", arrays)
    taken = {*inputs, *target, group}
    free = [name for name in arrays if name not in taken or (reads_target and name in inputs)]
    kinds = _column_kinds(shard)
    findings = []
    if not target:
        target, guess = guess_target(shard, _target_candidates(shard, free, kinds), test)
        findings.append(guess)
    own_past = target if reads_target else ()
    if inputs:
        _refuse_what_is_no_input(inputs, kinds)
    else:
        others = {name: kinds[name] for name in free if name not in target}
        inputs = _guess_inputs(others, settings)
        if reads_target:  # row numbers are the last resort of a table with nothing else
            inputs = tuple(name for name in inputs if kinds[name] is not Kind.ROW_NUMBERS)
        elif not inputs:
            raise NoInputs(_why_no_inputs(origin, target, others))
        findings += _left_out_findings(inputs, others) + counter_findings(shard, (*own_past, *inputs))
        if not reads_target:  # a forecast reads only the past of its inputs
            findings += other_target_findings(shard, inputs, target)
    inputs = tuple(name for name in inputs if name not in own_past)
    categories, more = _categories(shard, inputs, kinds, settings)
    findings += more
    for name in target:
        if not arrays[name].is_numeric:
            findings += look_alike_findings(name, commonest(text_counts(arrays[name])))
            if words := _words_read_as_missing(arrays[name], name, settings):
                text = f"In {name}, {listing(words)} is read as missing, and not as a class."
                findings.append(Finding(kind="missing words", text=text, remedies=_keeping(words, settings)))
    numeric = [name for name in inputs if name not in categories]
    return ColumnChoice((*own_past, *numeric, *categories), target, categories, findings)


def _column_kinds(shard: Shard) -> dict[str, Kind]:
    has_name = [column_of(array).has_name for array in shard.arrays.values()]
    index = next(iter(shard.arrays)) if any(has_name) and not has_name[0] else None
    return {name: kind_of(name, array, may_be_index=name == index) for name, array in shard.arrays.items()}


def _target_candidates(shard: Shard, free: Sequence[str], kinds: Mapping[str, Kind]) -> list[str]:
    """Return the columns that could be the target. What `data.missing` takes from one does not rule it out."""
    if not free:
        raise InputError(f"{shard.origin} has no column left to predict. Name one in data.target.")
    fit = (Kind.NUMBERS, Kind.CATEGORIES, Kind.MANY_CATEGORIES)

    def is_fit(name: str) -> bool:
        array = shard.arrays[name]
        is_emptied = kinds[name] in (Kind.TICKS, Kind.CONSTANT) and unmasked(array) is not array
        return (kind_of(name, unmasked(array)) if is_emptied else kinds[name]) in fit

    return list(filter(is_fit, free)) or list(free)


def _guess_inputs(kinds: Mapping[str, Kind], settings: Reading) -> tuple[str, ...]:
    fit = {Kind.NUMBERS, Kind.CATEGORIES, Kind.TICKS}
    if settings.shape:  # a flattened image needs every pixel
        fit |= {Kind.CONSTANT, Kind.EMPTY}
    chosen = tuple(name for name, kind in kinds.items() if kind in fit)
    return chosen or tuple(name for name, kind in kinds.items() if kind is Kind.ROW_NUMBERS)


def _refuse_what_is_no_input(inputs: Sequence[str], kinds: Mapping[str, Kind]) -> None:
    for name in inputs:
        if kinds[name] in _NEVER_INPUTS:
            raise InputError(f"{name} holds {kinds[name]}; take it out of data.inputs. {_NEVER_INPUTS[kinds[name]]}")


def _why_no_inputs(origin: str, target: Sequence[str], kinds: Mapping[str, Kind]) -> str:
    found = f"only {_with_kinds(kinds)}" if kinds else "none"
    advice = "Check data.separator."
    if refused := [_NEVER_INPUTS[kind] for kind in _NEVER_INPUTS if kind in kinds.values()]:
        advice = refused[0]
    elif kinds:
        advice = "To use one all the same, name it in data.inputs."
    return f"Besides {listing(target)}, {origin} needs a column to learn from, and has {found}. {advice}"


def _left_out_findings(inputs: Sequence[str], kinds: Mapping[str, Kind]) -> list[Finding]:
    findings = []
    left_out = {name: kind for name, kind in kinds.items() if name not in inputs}
    many = [name for name, kind in left_out.items() if kind is Kind.MANY_CATEGORIES]
    if others := {name: kind for name, kind in left_out.items() if name not in many}:
        setting = None if set(others.values()) <= _NEVER_INPUTS.keys() else "data.inputs"
        findings.append(Finding(kind="left out", text=f"Left out: {_with_kinds(others)}.", setting=setting))
    if many:
        remedy = Remedy(label=f"Add {listing(many, most=3)} to the inputs", changes={"data.inputs": [*inputs, *many]})
        reason = f"a column of over {CATEGORIES_UNASKED} categories is an input only on request"
        findings.append(Finding(kind="left out", text=f"Left out: {listing(many)}.", reason=reason, remedies=(remedy,)))
    return findings


def _with_kinds(kinds: Mapping[str, Kind]) -> str:
    return listing((f"{name} ({kind})" for name, kind in kinds.items()), most=30)


def _categories(
    shard: Shard, inputs: Sequence[str], kinds: Mapping[str, Kind], settings: Reading
) -> tuple[Categories, list[Finding]]:
    """Return the categories of each input that is no number, and what there is to say of them."""
    categories: Categories = {}
    findings = []
    gaps, words = [], []
    for name in inputs:
        array = shard.arrays[name]
        if array.is_numeric and (settings.shape or not is_tick(array)):
            continue
        counts = text_counts(array)
        categories[name] = (label_name(float(np.nanmax(array.head()))),) if array.is_numeric else commonest(counts)
        if array.is_numeric or kinds[name] is Kind.TICKS:
            text, reason = f"{name} is read as yes or no.", f"it has only {categories[name][0]} and blanks"
            findings.append(Finding(kind="column", text=text, reason=reason, column=name, is_warning=False))
            continue
        if counts[""]:
            gaps.append(f"{name} in {counts['']:,} rows")
            words += _words_read_as_missing(array, name, settings)
        if (distinct := len(counts) - ("" in counts)) > MAX_CATEGORIES:
            text = f"Of the {distinct:,} categories of {name}, all but the commonest {MAX_CATEGORIES:,} count as empty."
            findings.append(Finding(kind="column", text=text, column=name))
        elif kinds[name] is Kind.MIXED:
            text = f"{name} is read as {distinct:,} categories."
            reason = "it mixes numbers with text"
            findings.append(Finding(kind="column", text=text, reason=reason, setting="data.missing", column=name))
        findings += look_alike_findings(name, categories[name])
    if gaps:
        findings.append(empty_categories_finding(gaps, _keeping(sorted({*words}), settings)))
    return categories, findings


def empty_categories_finding(gaps: Sequence[str], remedies: tuple[Remedy, ...] = ()) -> Finding:
    """Say which categorical inputs have empty cells. Each of `gaps` reads like "soil in 15 rows"."""
    text = f"Cells that are empty or NA are in no category: {listing(gaps)}."
    return Finding(kind="empty categories", text=text, remedies=remedies)


def _words_read_as_missing(array: Array, name: str, settings: Reading) -> list[str]:
    """Return the words in a column of text that count as missing unasked, and could be a value, as NA could."""
    column = column_of(array)
    given = settings.missing_texts(name)
    written = column.written().distinct[column.texts().distinct == ""].tolist()
    return sorted({word for word in written if word[:1].isalpha() and word.lower() not in given})


def _keeping(words: Sequence[str], settings: Reading) -> tuple[Remedy, ...]:
    """Return the remedy that keeps these words as values, if there are any."""
    remedy = Remedy(
        label=f"Keep {listing(words)}", changes={"data.not_missing": [*(settings.not_missing or ()), *words]}
    )
    return (remedy,) if words else ()
