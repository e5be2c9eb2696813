"""Results on standard output, for people or as JSON."""

import json
from collections.abc import Container, Mapping
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from trainreel.engine.data.description import DataDescription
from trainreel.engine.data.wording import data_facts
from trainreel.engine.errors import escaped, listing
from trainreel.engine.experiment.calibration import stored_calibration, why_outdated
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.overview import NUMBER_COLUMNS, run_facts, run_status, runs_table
from trainreel.engine.monitoring.sweep_overview import overview_of, sweep_json
from trainreel.engine.monitoring.sweeps import SweepReport

if TYPE_CHECKING:
    from trainreel.engine.runs.foreseeing import Foreseen

_TITLE_WIDTH = 13


def print_run(run: Run, reel: Reel, as_json: bool) -> None:
    if as_json:
        print(json.dumps(run.as_json(), allow_nan=False))
        return
    outcome = run.outcome
    print(f"Run {run.id} of {reel.path.name}. {run_status(run)}")
    weights = outcome.weights_sha256 and f"step {outcome.saved_step:,}, sha256 {outcome.weights_sha256}"
    others = [number for number in reel.run_ids() if number != run.id]
    outdated = why_outdated(stored_calibration(reel, run.id), outcome.scored_step) if outcome.scores else ""
    calibration = ("Calibration", outdated and f"{outdated} Calibrate the run again.")
    print(_facts_text([*run_facts(run), calibration, ("Last weights", weights or ""), ("Other runs", listing(others))]))


def print_runs(reel: Reel, as_json: bool) -> None:
    runs = reel.runs()
    if as_json:
        print(json.dumps({"runs": [run.as_json() for run in runs]}, allow_nan=False))
        return
    print(_table_text(runs_table(runs), NUMBER_COLUMNS) or f"{reel.path.name} has no runs yet.")


def print_sweep(report: SweepReport, reel: Reel, as_json: bool) -> None:
    if as_json:
        print(json.dumps(sweep_json(report, reel), allow_nan=False))
        return
    overview = overview_of(report, reel)
    table = "\n".join(filter(None, [_table_text(overview.table, overview.number_columns), overview.left_out]))
    heading = f"{report.title}, in {reel.path.name}. {overview.status}"
    print("\n\n".join(filter(None, [heading, table, _facts_text(overview.facts)])))


def print_data(description: DataDescription, streamed: bool, tuned: "Foreseen | None", as_json: bool) -> None:
    facts = [*data_facts(description, streamed), *(("Warning", warning) for warning in description.warnings)]
    document = description.as_json() | {"streamed": streamed} | (tuned.as_json() if tuned else {})
    print_result(document, _facts_text([*facts, *(tuned.facts() if tuned else ())]), as_json)


def print_result(document: Mapping[str, Any], text: str, as_json: bool) -> None:
    print(json.dumps(document, allow_nan=False) if as_json else text)


def print_facts(document: Mapping[str, Any], heading: str, facts: list[tuple[str, str]], as_json: bool) -> None:
    print_result(document, f"{heading}\n{_facts_text(facts)}", as_json)


def _facts_text(facts: list[tuple[str, str]]) -> str:
    width = max([_TITLE_WIDTH, *(len(name) + 1 for name, text in facts if text)])
    return "\n".join(f"{name:<{width}}{text}" for name, text in facts if text)


def _table_text(table: Mapping[str, list[str]], number_columns: Container[str]) -> str:
    columns = [_aligned([heading, *cells], heading in number_columns) for heading, cells in table.items()]
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _aligned(cells: list[str], is_right: bool) -> list[str]:
    """Pad the cells to one width on a terminal, where a Chinese letter takes two places."""
    cells = [escaped(cell) for cell in cells]
    width = max(map(cell_len, cells))
    gaps = [" " * (width - cell_len(cell)) for cell in cells]
    return [gap + cell if is_right else cell + gap for cell, gap in zip(cells, gaps, strict=True)]
