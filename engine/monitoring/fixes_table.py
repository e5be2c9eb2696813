"""Fixes as a CSV table, with a row for each: writing one, and reading one or an experiment back as settings."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from trainreel.engine.errors import InputError, as_input_error
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel, is_experiment
from trainreel.engine.files import read_text
from trainreel.engine.monitoring.default_run import run_to_read
from trainreel.engine.monitoring.fixes import fixes_at
from trainreel.engine.settings.fixes import EXCLUDE, FIX_KEYS, RELABEL, Fixes, read_exclude, read_id, read_relabel
from trainreel.engine.settings.sections import plain_name
from trainreel.engine.settings.values import spell

_MAX_BYTES = 64 * 2**20
_ACTIONS = {"exclude": EXCLUDE, "excluded": EXCLUDE, "relabel": RELABEL, "relabelled": RELABEL, "relabeled": RELABEL}


class FixRow(NamedTuple):
    """One fix of one sample, as far as the run's record tells."""

    id: str
    action: str
    new_label: str
    step: int | None
    """The step since which it has been in force, or None if it has yet to apply."""


def fix_rows(run: Run, fixes: Fixes) -> list[FixRow]:
    """Return a row for each of these fixes, which are the run's or are meant for it."""
    excluded = _steps_since(run, EXCLUDE)
    relabelled = _steps_since(run, RELABEL)
    rows = []
    for id_ in fixes.ids:
        if id_ in fixes.excluded:
            rows.append(FixRow(id_, "exclude", "", excluded.get(id_)))
        if id_ in fixes.labels:
            rows.append(FixRow(id_, "relabel", spell(fixes.labels[id_]), relabelled.get((id_, fixes.labels[id_]))))
    return rows


def _steps_since(run: Run, key: str) -> dict[Any, int]:
    """Return the step from which each id, or each pair of an id and its label, has been in a setting's value."""
    edits = [(edit.step, edit.value) for edit in run.edits if edit.setting == key and edit.step <= run.outcome.steps]
    since: dict[Any, int] = {}
    for step, value in dict([(0, run.header.recipe[key] or ()), *edits]).items():
        entries = value.items() if isinstance(value, Mapping) else map(str, value)
        since = {entry: since.get(entry, step) for entry in entries}
    return since


def read_fixes(path: Path, run: int | None = None) -> dict[str, Any]:
    """Return the values of both settings from a table of fixes, or from the latest fixes of an experiment's run."""
    if is_experiment(str(path)):
        reel = Reel(path)
        return fixes_at(reel.run(run_to_read(reel, run))).as_settings()
    if run is not None:
        raise InputError(f"{path.name} is no experiment, so it has no runs. Leave the run out.")
    given: dict[str, dict[str, str]] = {key: {} for key in FIX_KEYS}
    with as_input_error(f"{path.name} is not a CSV table", "Save it as one.", csv.Error):
        for line, cells in _records(path):
            try:
                _add_fix(given, cells)
            except InputError as error:
                raise InputError(f"Line {line:,} of {path.name}: {error}") from error
    return {EXCLUDE: read_exclude(list(given[EXCLUDE])), RELABEL: read_relabel(given[RELABEL])}


def old_labels(path: Path) -> dict[str, str]:
    """Return by id the labels that the data had when a table of fixes was written, as far as it has them."""
    records = (cells for _, cells in _records(path))
    return {_id_in(cells, EXCLUDE): cells["oldlabel"] for cells in records if cells.get("oldlabel")}


def _records(path: Path) -> Iterable[tuple[int, dict[str, str]]]:
    """Yield each row that is not empty, with its line. It may have a title, or another separator."""
    text = read_text(path, _MAX_BYTES, is_prose=False).lstrip("\ufeff")
    header = next((line for line in text.splitlines() if "action" in line.lower()), "")
    reader = csv.reader(io.StringIO(text), delimiter=max(",;\t", key=header.count))
    rows = ([plain_name(name) for name in cells] for cells in reader)
    if (names := next((cells for cells in rows if {"id", "action"} <= set(cells)), None)) is None:
        raise InputError(
            f"{path.name} is no table of fixes, which has the columns id, action and new_label. "
            "Write one with: trainreel export X.reel fixes.csv"
        )
    for cells in reader:
        if any(map(str.strip, cells)):
            yield reader.line_num, {name: _as_written(cell.strip()) for name, cell in zip(names, cells, strict=False)}


def _id_in(cells: Mapping[str, str], key: str) -> str:
    """Return a row's id, which a spreadsheet may have written as 12.0."""
    return read_id(re.sub(r"^(\d+)\.0$", r"\1", cells.get("id", "")), key)


def _as_written(cell: str) -> str:
    """Take off the apostrophe that keeps a spreadsheet from reading a cell as a formula."""
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell


def _add_fix(given: dict[str, dict[str, str]], cells: Mapping[str, str]) -> None:
    action, label = cells.get("action", ""), cells.get("newlabel", "")
    if (key := _ACTIONS.get(action.lower())) is None:
        raise InputError(f"the action is {action[:40] or 'empty'}. Write exclude or relabel.")
    id_ = _id_in(cells, key)
    if key == RELABEL and not label:
        raise InputError(f"{id_} is to be relabelled, but its new_label is empty. Fill it in.")
    if given[key].setdefault(id_, label) != label and key == RELABEL:
        raise InputError(f"{id_} has the new label {given[key][id_]} on an earlier line. Keep one.")
