"""Reading each row's time from the columns that tell it, whichever way they do."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.tables.cells import NUMBER_PATTERNS
from trainreel.engine.data.times.clocks import past_midnights
from trainreel.engine.data.times.numbers import form_of_numbers, read_numbers
from trainreel.engine.data.times.parts import name_parts, read_date_parts, with_clock_parts
from trainreel.engine.data.times.stamps import Stamps, TimeColumn
from trainreel.engine.data.times.written import holds_clocks, holds_dates, read_times_of_day, read_written
from trainreel.engine.data.timing import CLOCK_FORMS, DateOrder, Timing
from trainreel.engine.errors import InputError, listing


def read_stamps(
    columns: Sequence[TimeColumn], settings: Reading, known: Timing | None, series: Values | None
) -> Stamps:
    """Return each row's time as these columns write it.

    `known` is how the training data told the time, if this is other data for its model. `series` has the number of each
    row's series, if there are several.
    """
    order = settings.date_order if settings.date_order != "auto" else known.date_order if known else None
    if len(columns) > 1:
        stamps = _read_several(columns, order)
    elif columns[0].numbers is None and not tells_dates(columns[0]) and holds_clocks(columns[0].sample):
        stamps = _with_days(read_times_of_day(columns[0]), columns[0], series)
    else:
        stamps = _read_one(columns[0], order, known)
    if known and known.kind != stamps.kind:
        raise InputError(
            f"{listing(column.name for column in columns)} of {columns[0].table.origin} holds {stamps.kind}, "
            f"but in the training data it held {known.kind}. Write the times as they were there."
        )
    return stamps


def tells_dates(column: TimeColumn) -> bool:
    """Say whether a column alone gives dates, by some of its rows."""
    if column.numbers is None:
        return holds_dates(column.sample)
    return form_of_numbers(column) not in (None, "years")


def _read_one(column: TimeColumn, order: DateOrder | None, known: Timing | None, *, has_clock: bool = False) -> Stamps:
    if column.numbers is not None:
        form = form_of_numbers(column)
        if known and (known.kind == "numbers" or known.form not in ("text", *CLOCK_FORMS)):  # few rows may mislead
            form = None if known.kind == "numbers" else known.form if form in (None, "text") else form
        if form != "text":
            return read_numbers(column, form)
    elif not holds_dates(column.sample):
        _refuse_other_texts(column)
    return read_written(column, order, has_clock_beside=has_clock)


def _refuse_other_texts(column: TimeColumn) -> None:
    """Refuse a column of text that seems to hold no dates, and name the cell that is at fault.

    It returns if some cells are dates. Reading them then names the first that is not.
    """
    texts, codes = column.encoded
    is_present = np.asarray(pc.not_equal(texts, ""))
    is_number = np.asarray(pc.match_substring_regex(texts, "|".join(NUMBER_PATTERNS.values())))
    if is_number[codes].mean() > 0.5 and not holds_dates(texts.filter(is_number)[:100]):
        column.refuse((is_present & ~is_number)[codes], "is not a number, as the other times are")
        column.table.arrays[column.name].head()  # it says what is wrong with the decimal signs
    if not any(holds_dates(column.sample[place : place + 1]) for place in range(0, len(column.sample), 10)):
        way_out = "Write the times in such a form, or name another column in data.time."
        column.refuse(is_present[codes], "is not a time such as 2024-03-01 14:30, 14:30 or 12.5", way_out)


def _read_several(columns: Sequence[TimeColumn], order: DateOrder | None) -> Stamps:
    dated = sorted(filter(tells_dates, columns), key=lambda each: each.numbers is None and holds_clocks(each.sample))
    if not dated:
        parts = name_parts(columns, has_date=False)
        return with_clock_parts(read_date_parts(parts), parts)
    parts = name_parts([column for column in columns if column is not dated[0]], has_date=True)
    return with_clock_parts(_read_one(dated[0], order, None, has_clock=True), parts)


def _with_days(stamps: Stamps, column: TimeColumn, series: Values | None) -> Stamps:
    """Return times of day with a day added wherever they pass midnight, and with a note if they do."""
    times = past_midnights(stamps.times, series)
    if np.array_equal(times, stamps.times, equal_nan=True):
        return replace(stamps, offsets=None)
    row = int((np.abs(np.diff(times - stamps.times)) > 0).argmax()) + 1
    text = f"{column.name} has no dates, and is taken to start over wherever it jumps, as at {column.cell(row)}."
    return replace(stamps, times=times, offsets=None, findings=[Finding(kind="midnight", text=text, is_warning=False)])
