"""A model's inputs by the user's own columns."""

from typing import NamedTuple

from trainreel.engine.analysis.reasons.probe import Probe
from trainreel.engine.analysis.samples import input_titles


class InputColumn(NamedTuple):
    """A column, one value of a flat array, or a signal's channel."""

    name: str
    places: slice
    """Its part of a sample's first axis. A category has one place for each of its `categories`."""
    categories: tuple[str, ...] | None = None


def input_columns(probe: Probe) -> list[InputColumn]:
    preprocessing, splits, count = probe.preprocessing, probe.built.data.splits, probe.form.shape[0]
    first = preprocessing.inputs[0]
    if preprocessing.windows:
        arrays = {name: list(preprocessing.categories.get(name, [name])) for name in preprocessing.inputs}
    elif preprocessing.recording:
        arrays = {first: list(preprocessing.recording.channels)}
    elif not probe.form.is_flat:
        arrays = {first: [f"channel {place + 1}" for place in range(count)]}
    else:
        arrays = input_titles(splits["train"]) if splits else {first: [f"{first}[{place}]" for place in range(count)]}
    columns, start = [], 0
    for name, titles in arrays.items():
        if name in preprocessing.categories:
            columns.append(InputColumn(name, slice(start, start + len(titles)), preprocessing.categories[name]))
        else:
            columns += [InputColumn(title, slice(place, place + 1)) for place, title in enumerate(titles, start)]
        start += len(titles)
    return columns
