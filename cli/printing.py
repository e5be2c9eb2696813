"""Results on standard output, for people or as JSON."""

import json
from collections.abc import Mapping
from typing import Any

from rich.cells import cell_len

from trainreel.engine.data.description import DataDescription
from trainreel.engine.data.wording import data_facts
from trainreel.engine.errors import escaped, listing
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.overview import NUMBER_COLUMNS, run_facts, run_status, runs_table


def print_run(run: Run, reel: Reel, as_json: bool) -> None:
    if as_json:
        print(json.dumps(run.as_json(), allow_nan=False))
        return
    outcome = run.outcome
    print(f"Run {run.id} of {reel.path.name}. {run_status(run)}")
    weights = outcome.weights_sha256 and f"step {outcome.saved_step:,}, sha256 {outcome.weights_sha256}"
    others = [number for number in reel.run_ids() if number != run.id]
    print(_facts_text([*run_facts(run), ("Last weights", weights or ""), ("Other runs", listing(others))]))


def print_runs(reel: Reel, as_json: bool) -> None:
    runs = reel.runs()
    if as_json:
        print(json.dumps({"runs": [run.as_json() for run in runs]}, allow_nan=False))
        return
    columns = [_aligned([heading, *cells], heading in NUMBER_COLUMNS) for heading, cells in runs_table(runs).items()]
    lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    print("\n".join(lines) or f"{reel.path.name} has no runs yet.")


def print_data(description: DataDescription, streamed: bool, as_json: bool) -> None:
    facts = [*data_facts(description, streamed), *(("Warning", warning) for warning in description.warnings)]
    print_result(description.as_json() | {"streamed": streamed}, _facts_text(facts), as_json)


def print_result(document: Mapping[str, Any], text: str, as_json: bool) -> None:
    print(json.dumps(document, allow_nan=False) if as_json else text)


def _facts_text(facts: list[tuple[str, str]]) -> str:
    return "\n".join(f"{name:<13}{text}" for name, text in facts if text)


def _aligned(cells: list[str], is_right: bool) -> list[str]:
    """Pad the cells to one width on a terminal, where a Chinese letter takes two places."""
    cells = [escaped(cell) for cell in cells]
    width = max(map(cell_len, cells))
    gaps = [" " * (width - cell_len(cell)) for cell in cells]
    return [gap + cell if is_right else cell + gap for cell, gap in zip(cells, gaps, strict=True)]
