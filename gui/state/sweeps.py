"""The sweeps of an open experiment, as its runs show them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.records import Group, Run
from trainreel.engine.monitoring.sweeps import Candidate, SweepReport, report_of
from trainreel.engine.settings.catalog import find_setting
from trainreel.gui.worker.sweeping import StoredSweeps


@dataclass(frozen=True)
class _Source:
    """What a report was made from."""

    group: Group | None
    runs: list[Run]

    def is_same_as(self, other: "_Source") -> bool:
        """A run's record is replaced whenever it changes, so comparing their contents would only cost time."""
        return list(map(id, self.runs)) == list(map(id, other.runs)) and self.group == other.group


class Sweeps:
    """A report on each sweep that has runs, in the order in which they began. One is made anew only if it changes."""

    def __init__(self) -> None:
        self.reports: dict[str, SweepReport] = {}
        self.stored = StoredSweeps()
        self.selected: str | None = None
        """The sweep that is selected as a whole. The selected run then only stands for it."""
        self._sources: dict[str, _Source] = {}

    @property
    def running(self) -> SweepReport | None:
        """The sweep that this window or another process is running."""
        return self.reports.get(self.stored.running or "")

    def of(self, run: Run | None) -> SweepReport | None:
        """Return the sweep that a run belongs to."""
        return self.reports.get(run.metadata.group or "") if run else None

    def members(self, name: str) -> list[int]:
        return [run.id for run in self._sources[name].runs] if name in self._sources else []

    def renew(self, runs: Iterable[Run]) -> None:
        grouped: dict[str, list[Run]] = defaultdict(list)
        for run in runs:
            if run.metadata.group and run.metadata.kind == "trained":
                grouped[run.metadata.group].append(run)
        sources = {name: _Source(self.stored.groups.get(name), members) for name, members in grouped.items()}
        reports = {}
        for name, source in sources.items():
            if name in self.reports and source.is_same_as(self._sources[name]):
                reports[name] = self.reports[name]
            elif source.group is not None or not source.runs[0].metadata.place:  # format 1 stored no group
                with suppress(InputError):  # its runs are still listed, one by one
                    reports[name] = report_of(name, source.group, source.runs)
        self.reports, self._sources = reports, sources
        if self.selected not in reports:
            self.selected = None

    def representative(self, name: str) -> int:
        """Return the run that stands for a sweep: the one to export or, until there is one, one of the best."""
        report = self.reports[name]
        return report.model or (report.best.runs if report.best else self.members(name))[0]


def candidate_with(report: SweepReport, run: int) -> Candidate | None:
    """Return the candidate that a run belongs to. The final run belongs to the best."""
    return report.best if run == report.final else next((each for each in report.candidates if run in each.runs), None)


def progress_text(report: SweepReport) -> str:
    return f"{report.runs_ended:,} of {report.sweep.run_count:,} runs"


def setting_titles(keys: Iterable[str]) -> dict[str, str]:
    """Return these settings' labels, by key. Any that two of them share gets its section too."""
    labels = {key: "Schedules" if key == "schedules" else find_setting(key).label for key in keys}
    counts = Counter(labels.values())
    return {key: f"{label} ({key.partition('.')[0]})" if counts[label] > 1 else label for key, label in labels.items()}
