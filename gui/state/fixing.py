"""Excluding and relabelling samples, with undo. A fix waits with its run until the run has taken it as an edit."""

from functools import partial

from PySide6.QtCore import QObject, Signal

from trainreel.engine.errors import InputError
from trainreel.engine.monitoring.fixes import why_not_excluded
from trainreel.engine.settings.fixes import FIX_KEYS, Fixes
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.settings.values import spell
from trainreel.gui.state.controller import RunController
from trainreel.gui.state.draft import rows_named_by
from trainreel.gui.state.experiment import CLOSED, Experiment, OpenRun
from trainreel.gui.state.history import History, Step
from trainreel.gui.state.live import Phase, RunLink
from trainreel.gui.state.messages import Message
from trainreel.gui.worker.fixes import Fix, FixesById, with_changes


class FixController(QObject):
    """Changes the fixes of the open experiment's runs, and has the next run's follow those of the selected one."""

    changed = Signal()
    """Another run is selected, or its fixes, or those that wait for it, are others."""
    listWanted = Signal(object)
    """The user wants to see the fixes of this run or, for None, those of the form."""
    savingWanted = Signal(object)

    def __init__(self, controller: RunController, history: History, parent: QObject) -> None:
        super().__init__(parent)
        self.history = history
        self._controller = controller
        self._experiment: Experiment | None = None
        self._sent: tuple[RunLink, FixesById] | None = None
        self._wanted = Fixes()
        """The selected run's, when it was last looked at."""
        self._state: object = None
        for signal in (controller.phaseChanged, controller.marked):
            signal.connect(self._catch_up)

    def adopt(self, experiment: Experiment) -> None:
        self._experiment, self._sent = experiment, None
        self._wanted = experiment.selected.wanted_fixes if experiment.selected else Fixes()
        experiment.runsChanged.connect(self._catch_up)
        experiment.draft.fixesDropped.connect(self._offer_dropped)
        self._catch_up()

    def fix(self, run: OpenRun, changes: FixesById, verb: str) -> None:
        """Change how these samples stand, as one step that can be undone. Raise `InputError` if the run cannot."""
        if reason := why_not_fixed(run):
            raise InputError(reason)
        wanted = run.wanted_fixes
        changes = {id_: fix for id_, fix in changes.items() if fix != Fix.of(id_, wanted)}
        for key, value in with_changes(wanted, changes).changes_from(wanted).items():
            Edit.read(0, key, value)
        if changes:
            before = {id_: Fix.of(id_, wanted) for id_ in changes}
            title = f"{verb} {len(changes):,} sample{'s' * (len(changes) > 1)}"
            self.history.push(_FixStep(title, self, run, before, changes))
            self.add_waiting(run, changes)

    def add_waiting(self, run: OpenRun, changes: FixesById) -> None:
        if not why_not_fixed(run):
            run.keep_waiting({**run.waiting, **changes})
            self._drop_those_in_force(run)
            self._catch_up()

    def _catch_up(self) -> None:
        experiment, link = self._experiment, self._controller.link
        if experiment is None or experiment.is_closed:
            return
        if link is not None and link.run is not None and link.run.waiting:
            self._send_waiting(link, link.run)
        run = experiment.selected
        if run is not None:
            self._drop_those_in_force(run)
        state = run and (run, run.timeline.settings.samples, run.waiting, run.is_live)
        if state != self._state:
            self._state = state
            self._follow_in_draft(experiment)
            self.changed.emit()

    def _drop_those_in_force(self, run: OpenRun) -> None:
        if run.waiting and not run.is_live:  # a live run may yet take an edit that is on its way
            fixes = run.fixes
            run.keep_waiting({id_: fix for id_, fix in run.waiting.items() if fix != Fix.of(id_, fixes)})

    def _send_waiting(self, link: RunLink, run: OpenRun) -> None:
        """Send what waits, once the run has answered what was sent before. What it has refused waits no longer."""
        is_answered = not any(change.setting in FIX_KEYS for change in link.pending)
        if not (link.capabilities.takes_edits and link.phase in (Phase.TRAINING, Phase.PAUSED) and is_answered):
            return
        edits = run.waiting_edits
        if edits and self._sent != (link, run.waiting):
            self._sent = link, run.waiting
            for key, value in edits.items():
                link.edit(key, value)
            return
        refused, self._sent = run.waiting if edits else None, None
        run.keep_waiting({})
        last = self.history.command(self.history.index() - 1)
        if isinstance(last, _FixStep) and last.after == refused:
            last.setObsolete(True)
            self.history.undo()  # which only drops it

    def _follow_in_draft(self, experiment: Experiment) -> None:
        """Give the next run the selected run's fixes, unless the user has chosen otherwise or its data is other."""
        run, draft, before = experiment.selected, experiment.draft, self._wanted
        if run is None or run.external:
            return
        self._wanted = run.wanted_fixes
        if draft.recipe.fixes == before and rows_named_by(draft.recipe) == rows_named_by(run.timeline.settings):
            draft.take_fixes(self._wanted)

    def _offer_dropped(self, fixes: Fixes) -> None:
        if (experiment := self._experiment) is not None:
            text = f"The fixes ({fixes_text(fixes)}) were made for other data, so a new run will not take them over."
            keep = "Take them over anyway", partial(experiment.draft.set, fixes.as_settings())
            experiment.messenger.post(Message(text, offer=keep))


class _FixStep(Step):
    """One change to some samples of a run. Undoing it selects that run, and leaves all other samples as they are."""

    def __init__(self, title: str, fixing: FixController, run: OpenRun, before: FixesById, after: FixesById) -> None:
        super().__init__(title, fixing.history)
        self.before, self.after = before, after
        self._fixing = fixing
        self._run = run

    def apply(self, *, forward: bool) -> None:
        run, experiment = self._run, self._run.experiment
        if experiment.runs.get(run.id) is not run:
            self.setObsolete(True)
            raise InputError(f"Run {run.id} has been deleted.")
        if reason := why_not_fixed(run):
            raise InputError(reason)
        if experiment.selected is not run:
            experiment.select(run)
        self._fixing.add_waiting(run, self.after if forward else self.before)


def why_not_fixed(run: OpenRun) -> str:
    """Return why the run's fixes cannot be changed from this window, or "" if they can."""
    experiment = run.experiment
    if experiment.is_closed or experiment.runs.get(run.id) is not run:
        return CLOSED
    return why_not_excluded(run.record) or (experiment.remote.why_not() if experiment.remote else "")


def fix_text(fix: Fix) -> str:
    """Return a phrase such as "relabelled as cat"."""
    if fix.is_excluded:
        return "excluded"
    return "restored" if fix.label is None else f"relabelled as {spell(fix.label)}"


def fixes_text(fixes: Fixes) -> str:
    """Return a phrase such as "12 excluded, 3 relabelled"."""
    return _counts_text(len(fixes.excluded), len(fixes.labels.keys() - fixes.excluded), 0)


def changes_text(changes: FixesById) -> str:
    """Return a phrase such as "12 excluded, 1 restored"."""
    excluded = sum(fix.is_excluded for fix in changes.values())
    restored = sum(fix == Fix() for fix in changes.values())
    return _counts_text(excluded, len(changes) - excluded - restored, restored)


def _counts_text(excluded: int, relabelled: int, restored: int) -> str:
    counts = {"excluded": excluded, "relabelled": relabelled, "restored": restored}
    return ", ".join(f"{count:,} {action}" for action, count in counts.items() if count) or "none"
