"""Which of the shown runs are drawn in full, and in what colours, for the curves and the list of runs."""

from trainreel.gui.plots.crowd import Cast, in_front
from trainreel.gui.state.session import Session
from trainreel.gui.state.sweeps import candidate_with

_BLUE, _ORANGE, _GREY = 1, 4, 7
"""The runs that have these colours of their own."""


def choose_cast(session: Session) -> Cast:
    """Put the live, selected, best and newest runs in front. A search, or a sweep out of view, is behind."""
    experiment = session.experiment
    shown, pools, sweep, live = experiment.shown, session.pools, experiment.sweep_in_view, experiment.live
    reports = experiment.sweeps.reports.values()
    faint = [report.name for report in reports if report.sweep.vary or (sweep and report is not sweep)]
    behind = {run.timeline for name in faint for run in experiment.runs_of(name)}
    best = experiment.runs[sweep.best.runs[0]] if sweep and sweep.sweep.vary and sweep.best else None
    favoured = [run.timeline for run in (live, experiment.selected, best) if run]
    front = in_front(shown, pools, favoured, behind) or in_front(shown, pools, shown[-1:], behind)
    return Cast(
        in_full=[timeline for timeline in shown if timeline in front],
        pools=[pool for pool in pools if pool[0] in front],
        crowd=[timeline for timeline in shown if timeline not in front],
        live=live.timeline if live else None,
        best=best.id if best else None,
        colours=borrowed_colours(session),
    )


def borrowed_colours(session: Session) -> dict[int, int]:
    """Return, for each run that is not drawn in its own colour, the run whose colour it has.

    A pool has its first run's. In a search, the best candidate is orange, the selected one blue, and the others grey.
    """
    experiment = session.experiment
    colours = {member.run.id: pool[0].run.id for pool in session.pools for member in pool}
    for name, report in experiment.sweeps.reports.items():
        if report.sweep.vary:
            selected = experiment.selected and candidate_with(report, experiment.selected.id)
            colours |= dict.fromkeys(experiment.sweeps.members(name), _GREY)
            colours |= dict.fromkeys([*(selected.runs if selected else ()), *filter(None, [report.final])], _BLUE)
            colours |= dict.fromkeys(report.best.runs if report.best else (), _ORANGE)
    return colours
