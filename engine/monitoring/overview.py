"""Runs of every kind in words, for the terminal and for notebooks: the facts of one, and a table of several."""

import math
from collections.abc import Sequence
from datetime import datetime

from trainreel.engine.data.description import SplitName
from trainreel.engine.data.wording import split_title
from trainreel.engine.experiment.calibration import was_calibrated
from trainreel.engine.experiment.records import ExternalHeader, Header, Run
from trainreel.engine.monitoring.headline import BEFORE_CALIBRATION, HeadlineRule, choice_text
from trainreel.engine.monitoring.wording import device_text, edit_text, scores_text
from trainreel.engine.settings.values import spell

NUMBER_COLUMNS = ("Run", "Sweep", "Steps", "Epochs")
"""The columns of `runs_table` that line up on the right."""
_NAME_LETTERS = 40


def run_status(run: Run) -> str:
    """Return a sentence that says why the run ended, or what it is doing."""
    outcome = run.outcome
    if outcome.stop_reason is not None:
        return outcome.message or "It has ended."
    return "It is paused." if outcome.paused else "It is training."


def ended_by(run: Run) -> str:
    """Return a word for why the run ended, if it has. A log does not say whether its training is over."""
    return "imported" if run.metadata.kind == "imported" else run.outcome.stop_reason or ""


def run_facts(run: Run) -> list[tuple[str, str]]:
    """Return what there is to say about a run, as names and texts. A name may come several times."""
    outcome, header, origin = run.outcome, run.metadata, run.metadata.origin
    settings = run.settings_at(outcome.steps)
    speed, best = outcome.samples_per_second, outcome.best_step
    epoch = f", epoch {outcome.epochs:.4g}" if math.isfinite(outcome.epochs) else ""
    if isinstance(header, Header):
        source = []
        model = f"{header.model.name}, {header.model.parameters:,} parameters, {header.recipe.method.title}"
        device = device_text(header.plans[-1])
    else:
        source = [(header.kind.capitalize(), header.source)]
        model, device = _external_model(header), header.device
    is_log = header.kind == "imported"
    facts = [
        ("Score", _score_text(run)),
        ("Name", run.label.name),
        ("Remarks", run.label.notes),
        *source,
        ("Branch", f"of run {origin.run}, from step {origin.step:,}" if origin else ""),
        ("Sweep", _place_text(run)),
        ("Model", model),
        ("Knobs", ", ".join(f"{name} {spell(value)}" for name, value in settings.knobs.items())),
        ("Logged", f"{_rows(run)}{epoch}") if is_log else ("Trained", f"to step {outcome.steps:,}{epoch}"),
        ("Speed", f"{speed:,.0f} samples/s on {device}" if speed else ""),
        ("Best", "" if best is None or is_log else f"step {best:,}, by validation {settings.stop.monitor}"),
        ("Scored", f"the weights of step {outcome.scored_step:,}" if outcome.scores and not is_log else ""),
        *(
            (split_title(split, settings.data).capitalize(), f"{scores_text(scores)}{_use_of(split, run)}")
            for split, scores in outcome.scores.items()
        ),
        ("Caution", HeadlineRule.of(header).caveat(outcome.scores.get("train", {}))),
        *(("Caution", finding.account) for finding in (header.data.flattering if isinstance(header, Header) else ())),
        *(("Edit", f"step {edit.step:,}: {edit_text(edit)}") for edit in run.edits if edit.step <= outcome.steps),
        *(("Note", note.text if is_log else f"step {note.step:,}: {note.text}") for note in run.notes),
    ]
    return [(name, text) for name, text in facts if text]


def runs_table(runs: Sequence[Run]) -> dict[str, list[str]]:
    """Return a column of texts under each heading, with a row for each run. A column with no text is left out."""
    sweeps = list(dict.fromkeys(run.metadata.group for run in runs if run.metadata.group))
    return table_of([_row(run, sweeps) for run in runs])


def table_of(rows: Sequence[dict[str, str]]) -> dict[str, list[str]]:
    """Return rows with the same headings as columns, without any column that has no text."""
    columns = {heading: [row[heading] for row in rows] for heading in (rows[0] if rows else ())}
    return {heading: cells for heading, cells in columns.items() if any(cells)}


def _row(run: Run, sweeps: list[str]) -> dict[str, str]:
    outcome, header, origin = run.outcome, run.metadata, run.metadata.origin
    name = " ".join(run.label.name.split())
    live = "paused" if outcome.paused else "training"
    rule = HeadlineRule.of(header)
    final = outcome.scores.get("validation")
    on_fold = outcome.scores.get("test") if run.place and run.place.fold else None
    latest = next((taken.values for taken in reversed(run.measurements) if taken.source == "validation"), {})
    return {
        "Run": str(run.id),
        "Name": name if len(name) <= _NAME_LETTERS else f"{name[: _NAME_LETTERS - 1]}…",
        "Sweep": str(sweeps.index(header.group) + 1) if header.group else "",
        "Kind": "" if isinstance(header, Header) else header.kind,
        "State": ended_by(run) or live,
        "Steps": _rows(run) if header.kind == "imported" else f"{outcome.steps:,}",
        "Epochs": f"{outcome.epochs:,.1f}" if math.isfinite(outcome.epochs) else "",
        "Validation": rule.text(final) if final else f"{rule.text(latest)} (latest)" if latest else "",
        "On its fold": rule.text(on_fold) if on_fold else "",
        "Scored with": "; ".join(rows.text(split) for split, rows in outcome.fixed.items() if split != "train"),
        "Branch of": f"{origin.run} at {origin.step:,}" if origin else "",
        "Started": _local_time(header.started),
    }


def _place_text(run: Run) -> str:
    if (place := run.place) is None:
        return ""
    part = "final model" if place.final else f"fold {place.fold}" if place.fold else ""
    return ", ".join(filter(None, [f"candidate {place.candidate}", f"seed {place.seed}", part]))


def _use_of(split: SplitName, run: Run) -> str:
    """Return what a split's rows had a say in, and any fixes.

    What a user's own loop did with its test rows is not known.
    """
    fixed = run.outcome.fixed.get(split)
    with_fixes = f"with {fixed.text(split)}" if fixed else ""
    if split == "validation":
        return f" (used for selection{with_fixes and ', '}{with_fixes})"
    if with_fixes:
        return f" ({'held out, ' if split == 'test' else ''}{with_fixes})"
    return " (held out: this run chose nothing by it)" if split == "test" and isinstance(run.metadata, Header) else ""


def _rows(run: Run) -> str:
    return f"{run.outcome.steps:,} row{'s' * (run.outcome.steps != 1)}"


def _score_text(run: Run) -> str:
    """Return the headline on each split that the model did not learn from or, with none, on the training rows."""
    rule, settings, scores = HeadlineRule.of(run.metadata), run.metadata.recipe.data, run.outcome.scores
    splits = [split for split in scores if split != "train" or len(scores) == 1]
    each = [f"{split_title(split, settings)} {text}" for split in splits if (text := rule.text(scores[split]))]
    choice = choice_text(run)
    calibration = BEFORE_CALIBRATION if was_calibrated(run) else ""
    fixed = f"with {run.outcome.fixed['test'].text('test')}" if run.outcome.test_caveat else ""
    about = ", ".join(filter(None, [choice and f"weights {choice}", calibration, fixed]))
    return "; ".join(each) + (f" ({about})" if each and about else "")


def _external_model(header: ExternalHeader) -> str:
    model = f"{header.model.name}, {header.model.parameters:,} parameters" if header.model else ""
    return ", ".join(filter(None, [model, header.optimizer]))


def _local_time(started: str) -> str:
    try:
        return f"{datetime.fromisoformat(started).astimezone():%Y-%m-%d %H:%M}"
    except (ValueError, OverflowError, OSError):  # a log may hold any time at all
        return started
