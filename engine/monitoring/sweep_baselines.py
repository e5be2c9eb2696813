"""How a sweep's best candidate does against the baselines: on the rows that rank it, and on any test rows."""

from dataclasses import dataclass
from typing import NamedTuple

from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.baselines import baselines_of, compared, compared_metric
from trainreel.engine.monitoring.overlap import overlap_of, separate_rows
from trainreel.engine.monitoring.sweeps import Spread, SweepReport
from trainreel.engine.monitoring.wording import metric_title


@dataclass(frozen=True)
class Comparison:
    """The baselines on some rows, and a sentence on whether the network beats them."""

    baselines: dict[str, Spread]
    verdict: str = ""

    @property
    def metric_title(self) -> str:
        return metric_title(compared_metric(self.baselines), within=True)

    @property
    def scores(self) -> dict[str, str]:
        """Each baseline's value of the metric that the verdict goes by. It is empty if none is stored."""
        metric = compared_metric(self.baselines)
        return {name: each.text(metric) for name, each in self.baselines.items()} if metric else {}


class Comparisons(NamedTuple):
    """A sweep's comparisons with the baselines, on the rows that rank its candidates and on its test rows."""

    held_out: Comparison = Comparison({})
    test: Comparison = Comparison({})


def read_comparisons(report: SweepReport, reel: Reel) -> Comparisons:
    """Return the comparisons with those baselines that the file has so far."""
    if (best := report.best) is None:
        return Comparisons()
    baselines = baselines_of(reel, best.runs, report.held_out)
    overlap = overlap_of(reel.run(best.runs[0]).header.data.preprocessing.windows) if baselines else 1
    verdict = compared(
        best.scores, baselines, separate_rows(report.held_out_rows, overlap), is_picked=report.has_rivals
    )
    tested = [report.model] if report.sweep.folds and report.model else best.runs
    if not report.test.mean:
        return Comparisons(Comparison(baselines, verdict))
    on_test = baselines_of(reel, tested, "test")
    rows = separate_rows(reel.run(tested[0]).header.data.row_counts("test"), overlap)
    return Comparisons(Comparison(baselines, verdict), Comparison(on_test, compared(report.test, on_test, rows)))
