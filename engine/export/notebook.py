"""Summaries that show as tables in a notebook. In all else they are the dict and the list that a script gets."""

from collections.abc import Sequence
from typing import Any, cast

from trainreel.engine.errors import InputError, listing
from trainreel.engine.experiment.metrics import MetricHistory, Series
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.charts import metric_chart, page_templates
from trainreel.engine.monitoring import overview, wording
from trainreel.engine.monitoring.headline import HeadlineRule
from trainreel.engine.monitoring.notebook import notebook_shell
from trainreel.engine.monitoring.sweep_overview import overview_of, sweep_json
from trainreel.engine.monitoring.sweeps import SweepReport
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.summaries import RunSummary, SweepSummary

_MOST_CHARTS = 4
_MOST_LOG_LINES = 6


def summary_of(run: Run, reel: Reel) -> RunSummary:
    """Return a run's summary. A script gets no subclass of dict, which YAML and `torch.load` would refuse."""
    return cast(RunSummary, ShownSummary(run, reel) if notebook_shell() else run.as_json())


def summaries_of(runs: Sequence[Run], reel: Reel) -> list[RunSummary]:
    summaries = [summary_of(run, reel) for run in runs]
    return ShownRuns(summaries) if notebook_shell() else summaries


def sweep_summary_of(report: SweepReport, reel: Reel) -> SweepSummary:
    return cast(SweepSummary, ShownSweep(report, reel) if notebook_shell() else sweep_json(report, reel))


class _ShownDict(dict[str, Any]):
    """A dict that shows as HTML."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle is a plain dict, which loads without Trainreel."""
        return dict, (dict(self),)


class ShownSweep(_ShownDict):
    """A sweep's result."""

    def __init__(self, report: SweepReport, reel: Reel) -> None:
        super().__init__(sweep_json(report, reel))
        self._title = f"{reel.path.name}: {report.title}"
        self._overview = overview_of(report, reel)

    def _repr_html_(self) -> str:
        return _render("sweep", title=self._title, overview=self._overview)


class ShownSummary(_ShownDict):
    """A run's summary. Its curves are read from the file only when it is shown."""

    def __init__(self, run: Run, reel: Reel) -> None:
        super().__init__(run.as_json())
        self._run = run
        self._reel = Reel(reel.path.resolve())

    def _repr_html_(self) -> str:
        facts = overview.run_facts(self._run)
        log = [fact for fact in facts if fact[0] in ("Edit", "Note")]
        charts, left_out, problem = [], [], ""
        try:
            timeline = self._timeline()
            names = _metrics_by_interest(timeline)
            charts, left_out = [metric_chart(timeline, name) for name in names[:_MOST_CHARTS]], names[_MOST_CHARTS:]
        except InputError as error:
            problem = f"The curves cannot be shown. {error}"
        return _render(
            "summary",
            title=f"{self._reel.path.name}: {self._run.title}",
            status=overview.run_status(self._run),
            facts=[fact for fact in facts if fact not in log and fact[0] != "Name"] + log[-_MOST_LOG_LINES:],
            earlier=max(len(log) - _MOST_LOG_LINES, 0),
            charts=charts,
            remark=problem or (f"Not drawn: {listing(left_out)}." if left_out else ""),
        )

    def _timeline(self) -> Timeline:
        """Return the run's steps as far as the summary goes, which a live or resumed run has passed since."""
        run, reel = self._run, self._reel
        if reel.run(run.id).metadata.started != run.metadata.started:
            raise InputError(f"Another experiment has taken the place of {reel.path.name}.")
        return Timeline(run, MetricHistory([reel.history(run.id).steps.between(0, run.outcome.steps)]))


class ShownRuns(list[Any]):
    """The summaries of an experiment's runs. The table follows the list, if it is sorted or cut down in place."""

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def _repr_html_(self) -> str | None:
        """Return None, for the plain text, if there is no run or the user has put something else in the list."""
        runs = [summary._run for summary in self if isinstance(summary, ShownSummary)]
        if not runs or len(runs) < len(self):
            return None
        return _render("runs", columns=overview.runs_table(runs), numbers=overview.NUMBER_COLUMNS)


def _metrics_by_interest(timeline: Timeline) -> list[str]:
    """Return the metrics worth a chart: the loss, the main score, the other measured ones, and settings that moved."""
    steps = timeline.steps.metrics
    names = [name for name in dict.fromkeys([*timeline.measured, *steps]) if name != "step"]
    constant = [name for name in steps if wording.is_setting(name) and _is_constant(steps[name])]
    headline = HeadlineRule.of(timeline.run.metadata).metric(names)
    names = [name for name in names if name not in constant]
    return sorted(names, key=lambda name: (name != "loss", name != headline, wording.is_setting(name)))


def _is_constant(series: Series) -> bool:
    values = series.values[series.weights > 0]
    return bool((values == values[:1]).all())


def _render(macro: str, **values: object) -> str:
    return str(getattr(page_templates().get_template("notebook.html").module, macro)(**values))
