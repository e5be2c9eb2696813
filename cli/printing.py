"""Results on standard output, for people or as JSON."""

import json
import sys
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainreel.engine.data.description import DataDescription
from trainreel.engine.data.wording import data_facts
from trainreel.engine.errors import listing
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.wording import device_text, edit_text, scores_text

if TYPE_CHECKING:
    from trainreel.engine.export.destination import Written
    from trainreel.engine.export.exporting import Exported
    from trainreel.engine.export.predict import Predicted
    from trainreel.engine.runs.verifying import Verdict


def print_run(run: Run, reel: Reel, as_json: bool) -> None:
    if as_json:
        return _print_json(run.as_json())
    outcome, header = run.outcome, run.header
    print(f"Run {run.id} of {reel.path.name}. {outcome.message or 'It is training.'}")
    others = [number for number in reel.run_ids() if number != run.id]
    origin = header.origin
    speed = outcome.samples_per_second
    best = outcome.best_step
    facts = [
        ("Name", run.label.name),
        ("Remarks", run.label.notes),
        ("Branch", f"of run {origin.run}, from step {origin.step:,}" if origin else ""),
        ("Model", f"{header.model.name}, {header.model.parameters:,} parameters, {header.recipe.method.title}"),
        ("Trained", f"to step {outcome.steps:,}, epoch {outcome.epochs:.4g}"),
        ("Speed", f"{speed:,.0f} samples/s on {device_text(header.plans[-1])}" if speed else ""),
        ("Best", "" if best is None else f"step {best:,}, by validation {header.recipe.stop.monitor}"),
        ("Scored", f"the weights of step {outcome.scored_step:,}" if outcome.scores else ""),
        *(
            (split.capitalize(), scores_text(scores) + (" (used for selection)" if split == "validation" else ""))
            for split, scores in outcome.scores.items()
        ),
        *(("Edit", f"step {edit.step:,}: {edit_text(edit)}") for edit in run.edits if edit.step <= outcome.steps),
        *(("Note", f"step {note.step:,}: {note.text}") for note in run.notes),
        ("Last weights", f"step {outcome.saved_step:,}, sha256 {outcome.weights_sha256}"),
        ("Other runs", listing(others)),
    ]
    return _print_facts(facts)


def print_data(description: DataDescription, streamed: bool, as_json: bool) -> None:
    if as_json:
        _print_json(description.as_json() | {"streamed": streamed})
    else:
        _print_facts([*data_facts(description, streamed), *(("Warning", warning) for warning in description.warnings)])


def print_export(exported: "Exported", as_json: bool) -> None:
    if as_json:
        _print_json(exported.as_json())
    else:
        print(f"{exported.verdict} To use it:\n\n{exported.usage}")


def print_written(written: "Written", as_json: bool) -> None:
    if as_json:
        _print_json({"run": written.run, "files": [str(written.path)], "warnings": list(written.warnings)})
    else:
        print(written.verdict)


def print_verdict(verdict: "Verdict", as_json: bool) -> None:
    if as_json:
        _print_json(asdict(verdict))
    if not (as_json and verdict.verified):
        print(verdict.message, file=sys.stdout if verdict.verified else sys.stderr)


def print_prediction(done: "Predicted", out: Path, as_json: bool) -> None:
    if as_json:
        _print_json(asdict(done))
    else:
        print(done.verdict(out))


def _print_facts(facts: list[tuple[str, str]]) -> None:
    for name, text in facts:
        if text:
            print(f"{name:<13}{text}")


def _print_json(document: Mapping[str, Any]) -> None:
    print(json.dumps(document, allow_nan=False))
