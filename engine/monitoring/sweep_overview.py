"""A sweep's result in words, for the terminal and for notebooks: a table, and the facts that go under it."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.default_run import model_role
from trainreel.engine.monitoring.overview import table_of
from trainreel.engine.monitoring.sweep_baselines import Comparison, read_comparisons
from trainreel.engine.monitoring.sweep_notes import caution_text, is_test_untouched, spread_text, targets_text
from trainreel.engine.monitoring.sweeps import Candidate, Spread, SweepReport, run_state
from trainreel.engine.monitoring.wording import metric_title
from trainreel.engine.settings.sweeps import Values
from trainreel.engine.settings.values import spell

MOST_ROWS = 20
_MOST_REMARKS = 3
_VALUE_LETTERS = 40
_RUNS_LISTED = 3


@dataclass(frozen=True, kw_only=True)
class SweepOverview:
    """A sweep's state, table and facts, as texts that are ready to print."""

    status: str
    table: dict[str, list[str]]
    """A column of texts under each heading. A row is a candidate, the best first, or a run if nothing is varied."""
    number_columns: tuple[str, ...]
    """The headings of the columns that line up on the right."""
    left_out: str
    """What the table has no room for."""
    facts: list[tuple[str, str]]


def overview_of(report: SweepReport, reel: Reel) -> SweepOverview:
    sweep, metrics = report.sweep, report.shown_metrics
    if sweep.vary:
        rows = [_candidate_row(candidate, report, metrics) for candidate in report.ranked[:MOST_ROWS]]
        counts = Counter(candidate.state for candidate in report.ranked[MOST_ROWS:])
        left_out = f"Other candidates: {', '.join(f'{count:,} {state}' for state, count in counts.items())}."
        is_cut = bool(counts)
    else:
        numbers = [number for candidate in report.candidates for number in candidate.runs]
        rows = [_run_row(run, report, metrics) for run in reel.runs(numbers[:MOST_ROWS])]
        left_out = f"Other runs: {len(numbers) - MOST_ROWS:,}."
        is_cut = len(numbers) > MOST_ROWS
    return SweepOverview(
        status=_status(report, reel),
        table=table_of(rows),
        number_columns=("Candidate", "Run", "Steps", *map(metric_title, metrics)),
        left_out=left_out if is_cut else "",
        facts=[(name, text) for name, text in _facts(report, reel) if text],
    )


def sweep_json(report: SweepReport, reel: Reel) -> dict[str, Any]:
    """Return the object that `trainreel sweep --json` prints."""
    held_out = read_comparisons(report, reel).held_out
    return {
        "sweep": report.name,
        "kind": report.sweep.kind,
        "finished": report.is_finished,
        "metric": report.metric,
        "groups": [candidate.as_json() for candidate in report.candidates],
        "best": report.best and report.best.as_json(),
        "final": report.final,
        "model": report.model,
        "test": report.test.mean or None,
        "baselines": {name: {"mean": each.mean, "sd": each.sd} for name, each in held_out.baselines.items()},
        "caution": caution_text(report),
        "problem": report.problem,
    }


def values_text(values: Values) -> str:
    """Return settings as in "model.dropout=0.1, optimizer.kind=adam"."""
    return ", ".join(f"{key}={_short(spell(value))}" for key, value in values.items())


def _status(report: SweepReport, reel: Reel) -> str:
    if report.is_finished:
        return "It has finished."
    is_live = any(candidate.state == "running" for candidate in report.candidates) or report.final in reel.live_runs()
    done = f"{report.runs_ended:,} of {report.sweep.run_count:,} runs done"
    return f"It is training, with {done}." if is_live else f"It was stopped, with {done}."


def _candidate_row(candidate: Candidate, report: SweepReport, metrics: Sequence[str]) -> dict[str, str]:
    settings = candidate.settings
    return {
        "Candidate": str(candidate.number),
        **{key: _short(spell(settings.get(key))) for key in report.sweep.vary},
        **{metric_title(name): candidate.scores.text(name) for name in metrics},
        "State": "" if candidate.state == "done" else candidate.state,
        "Runs": _numbers_text(candidate.runs),
    }


def _run_row(run: Run, report: SweepReport, metrics: Sequence[str]) -> dict[str, str]:
    state = run_state(run)
    scores = Spread.of([run.outcome.scores.get(report.held_out, {})] if state == "done" else [])
    return {
        "Run": str(run.id),
        "Name": _short(" ".join(run.label.name.split())),
        "Steps": f"{run.outcome.steps:,}",
        **{metric_title(name): scores.text(name) for name in metrics},
        "State": "" if state == "done" else state,
    }


def _facts(report: SweepReport, reel: Reel) -> list[tuple[str, str]]:
    best, sweep = report.best, report.sweep
    values = sweep.to_repeat(best.settings) if best else {}
    flags = [f"--set {shlex.quote(f'{key}={spell(value)}')}" for key, value in values.items()]
    remarks = [f"Candidate {each.number}: {each.remark}" for each in report.ranked if each.remark and sweep.vary]
    model = reel.runs([report.model] if report.model else [])
    comparisons = read_comparisons(report, reel)
    return [
        ("Result", f"{report.headline} {targets_text(report)}".strip()),
        *_comparison_facts(comparisons.held_out, ""),
        ("Spread", spread_text(report)),
        ("Settings", " ".join(flags)),
        *(("Model", f"Run {run.id}, {model_role(report)}.") for run in model),
        ("Test", _test_text(report)),
        *_comparison_facts(comparisons.test, "test "),
        ("Caution", caution_text(report) if best else ""),
        ("Problem", report.problem if report.problem != report.headline else ""),
        *(("Note", run.outcome.verdict) for run in model),
        *(("Note", remark) for remark in remarks[:_MOST_REMARKS]),
    ]


def _comparison_facts(comparison: Comparison, split: str) -> list[tuple[str, str]]:
    lines = [f"{name}: {split}{comparison.metric_title} {text}" for name, text in comparison.scores.items()]
    return [*(("Baseline", line) for line in lines), ("Compared", comparison.verdict)]


def _test_text(report: SweepReport) -> str:
    found = report.scores_text(report.test)
    is_untouched = is_test_untouched(report) and not report.caveats
    return found and f"{found}{', on rows that nothing was chosen by' if is_untouched else ''}."


def _numbers_text(numbers: Sequence[int]) -> str:
    ordered = sorted(numbers)
    if len(ordered) > 2 and ordered[-1] - ordered[0] == len(ordered) - 1:
        return f"{ordered[0]}–{ordered[-1]}"
    return ", ".join([*map(str, ordered[:_RUNS_LISTED]), *["…"] * (len(ordered) > _RUNS_LISTED)])


def _short(text: str) -> str:
    """Cut a long text in the middle, since paths differ at their ends."""
    half = _VALUE_LETTERS // 2
    return text if len(text) <= _VALUE_LETTERS else f"{text[: half - 1]}…{text[-half:]}"
