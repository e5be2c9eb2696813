"""Which columns of the recordings are channels, and finding them in each file."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import PurePosixPath

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import find_column, is_named_as_identifier, match_column, words_of
from trainreel.engine.data.readers.recordings.parsing import Recording, refuse
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.recording_rule import RECORDINGS
from trainreel.engine.errors import InputError, listing
from trainreel.engine.settings.sections import EVERY_COLUMN

_LABEL_WORDS = {"label", "labels", "class", "classes", "target", "activity", "gesture", "subject", "participant"}
_TIME_WORDS = {"time", "timestamp", "date", "datetime"}
_MOST_FILES_JUDGED = 200
_NEARLY_ALL = 0.9


def choose_channels(
    training: Sequence[Recording], time: Collection[str], settings: Reading, origin: str
) -> tuple[tuple[str, ...], list[Finding]]:
    """Return the columns that `data.inputs` names, or else all that are measurements, and say which are left out."""
    columns = _all_columns(training)
    marked = settings.missing.keys() - {EVERY_COLUMN} if isinstance(settings.missing, dict) else ()
    for name in marked:
        find_column(name, columns, f"data.missing names {name}, but {origin}")
    for name in settings.time or ():
        find_column(name, columns, f"data.time names {name}, but {origin}")
    if settings.inputs and settings.inputs != (RECORDINGS,):  # which is how the Data stage names them all
        return tuple(dict.fromkeys(find_column(name, columns, origin) for name in settings.inputs)), []
    judged = training[:: len(training) // _MOST_FILES_JUDGED + 1]
    reasons = {name: _why_no_channel(name, judged) for name in columns if match_column(name, time) is None}
    channels = tuple(name for name, reason in reasons.items() if not reason)
    left_out = listing(f"{name} ({reason})" for name, reason in reasons.items() if reason)
    if not channels:
        found = f" Left out: {left_out}." if left_out else ""
        raise InputError(f"The recordings in {origin} have no column of measurements.{found} Set data.inputs.")
    text = f"Left out of the recordings: {left_out}."
    return channels, [Finding(kind="left out", text=text, setting="data.inputs")] if left_out else []


def channels_of(recordings: Mapping[str, Recording], channels: Sequence[str]) -> dict[str, list[Values]]:
    """Return each recording's values of these channels, or refuse those that lack one or have text in it."""
    values, refusals = {}, {}
    for name, recording in recordings.items():
        found = [_match(channel, recording.columns) for channel in channels]
        if missing := [channel for channel, column in zip(channels, found, strict=True) if column is None]:
            refusals[name] = (
                f"{PurePosixPath(name).name} has no column {listing(missing, 'or')}; its columns are "
                f"{listing(recording.columns)}. Name them as in the training recordings, or remove the file."
            )
        elif problems := [problem for column, problem in recording.problems.items() if column in found]:
            refusals[name] = problems[0]
        else:
            values[name] = [recording.numbers[str(column)] for column in found]
    refuse(refusals)
    return values


def has_any(recording: Recording, channels: Sequence[str]) -> bool:
    return any(_match(channel, recording.columns) for channel in channels)


@lru_cache(maxsize=1024)  # most files have the same columns
def _match(wanted: str, columns: tuple[str, ...]) -> str | None:
    return match_column(wanted, columns)


def _all_columns(recordings: Sequence[Recording]) -> list[str]:
    """Return every column once, in the spelling and the order of the commonest header."""
    columns: list[str] = []
    for header, _ in Counter(recording.columns for recording in recordings).most_common():
        columns += [name for name in header if match_column(name, columns) is None]
    return columns


def _why_no_channel(name: str, recordings: Sequence[Recording]) -> str:
    """Return a few words on why a column is no measurement, or "" if it is one."""
    having = [(each, column) for each in recordings if (column := _match(name, each.columns))]
    if 2 * len(having) < len(recordings):
        return "most files lack it"
    columns = [each.numbers[column] for each, column in having if column in each.numbers]
    if 2 * len(columns) < len(having):
        return "not numbers"
    words = words_of(name)
    if is_named_as_identifier(name) or not _LABEL_WORDS.isdisjoint(words[-1:]):
        return "named as a label or an id"
    known = [values[~np.isnan(values)] for values in columns]
    steps = [np.diff(values) for values in known if len(values) > 1]
    if not any(map(len, known)):
        return "empty"
    if steps and not any(each.any() for each in steps):
        return "constant within each file"
    is_named_as_time = not _TIME_WORDS.isdisjoint(words)
    rising = sum((each >= 0).all() if is_named_as_time else _are_even(each) for each in steps)
    return "it counts the rows or the time" if steps and rising >= _NEARLY_ALL * len(steps) else ""


def _are_even(steps: Values) -> bool:
    """Return whether a column always rises, and nearly always by about the same step, as a clock does."""
    usual = np.median(steps)
    return len(steps) > 2 and steps.min() > 0 and np.mean(np.abs(steps - usual) < usual / 4) >= _NEARLY_ALL
