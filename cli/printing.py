"""Results on standard output, for people or as JSON."""

import json
from collections.abc import Mapping
from typing import Any

from trainreel.engine.data.description import DataDescription
from trainreel.engine.data.wording import data_facts
from trainreel.engine.errors import listing
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.wording import device_text, edit_text, scores_text
from trainreel.engine.settings.values import spell


def print_run(run: Run, reel: Reel, as_json: bool) -> None:
    if as_json:
        print(json.dumps(run.as_json(), allow_nan=False))
        return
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
        (
            "Knobs",
            ", ".join(f"{name} {spell(value)}" for name, value in run.settings_at(run.outcome.steps).knobs.items()),
        ),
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
    print(_facts_text(facts))


def print_data(description: DataDescription, streamed: bool, as_json: bool) -> None:
    facts = [*data_facts(description, streamed), *(("Warning", warning) for warning in description.warnings)]
    print_result(description.as_json() | {"streamed": streamed}, _facts_text(facts), as_json)


def print_result(document: Mapping[str, Any], text: str, as_json: bool) -> None:
    print(json.dumps(document, allow_nan=False) if as_json else text)


def _facts_text(facts: list[tuple[str, str]]) -> str:
    return "\n".join(f"{name:<13}{text}" for name, text in facts if text)
