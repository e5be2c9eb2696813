"""Which commands apply now, and why the others do not."""

from PySide6.QtCore import QObject

from trainreel.engine.experiment.abilities import Ability
from trainreel.gui.actions.commands import REWIND, ROLL_BACK, Commands
from trainreel.gui.actions.menu import Command
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.live import Phase
from trainreel.gui.state.rolling_back import why_not_roll_back
from trainreel.gui.state.session import Session

_OPEN = set(Phase) - {Phase.EMPTY, Phase.LEAVING}
_RUNNING = {Phase.TRAINING, Phase.PAUSED}
_STEADY = {Phase.IDLE, *_RUNNING}
_FILE_IN_USE = "Another process is writing this experiment. Wait until its run has ended."
_FINISHED = "All of these runs have finished. To go on with one of them, select it in the list of runs."
_NEEDED = "The sweep needs this run while it goes on. Stop the sweep first."
_NOT_THE_DRAFT = "The form shows a run that Trainreel did not train. Press Set up a new run, at its top."

Reasons = dict[Command, str]


class Availability(QObject):
    """Greys each command that does not apply to the window's phase or to the selected run, and has it say why."""

    def __init__(self, commands: Commands, session: Session) -> None:
        super().__init__(commands)
        self._commands = commands
        self._session = session
        self._starters = [commands.start, commands.cross_validate, commands.search, commands.repeat]
        """The commands that train the settings in the form."""
        self._predicting = [commands.predict, commands.predict_to_file, commands.predict_keeping]
        for signal in (session.stateChanged, session.runsChanged, session.fixing.changed):
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        self._commands.rewind.setText(ROLL_BACK if _is_watched(self._session.selected) else REWIND)
        # A later reason takes the place of an earlier one.
        reasons = self._reasons_of_the_experiment() | self._reasons_of_the_run()
        for fits_phase, commands in self._by_phase():
            for command in commands:
                command.setEnabled(fits_phase and not reasons.get(command))
                command.explain(reasons.get(command, ""))

    def _by_phase(self) -> list[tuple[bool, list[Command]]]:
        """Return groups of commands, each with whether the window's phase allows it."""
        commands, session = self._commands, self._session
        phase, run, controller, experiment = session.phase, session.selected, session.controller, session.experiment
        shares_file = controller.capabilities.shares_file
        can_start = phase in _STEADY and shares_file
        can_save = can_start or phase is Phase.STALLED
        can_fetch = experiment.remote is not None and phase in _STEADY
        has_run = phase in _OPEN and run is not None
        is_live = run is not None and run.is_live
        has_sweep = controller.sweeps.own is not None or experiment.sweeps.running is not None
        is_at_rest = phase is Phase.IDLE and not has_sweep
        can_resume = is_at_rest and run is not None and not run.record.why_not("resume")
        can_resume_sweep = is_at_rest and experiment.sweep_to_continue is not None
        return [
            (phase is not Phase.LEAVING, [commands.import_logs]),
            (phase in _OPEN, [commands.save_recipe, commands.go_to_rate]),
            (phase is Phase.IDLE, [commands.load_recipe, commands.restore_defaults]),
            (can_start, self._starters),
            (can_save, [commands.save]),
            (can_save or can_fetch, [commands.save_as]),
            (can_resume or can_resume_sweep or phase is Phase.PAUSED, [commands.proceed]),
            ((can_resume and not can_resume_sweep) or phase in _RUNNING, [commands.step]),
            (phase is Phase.TRAINING, [commands.pause]),
            (controller.link is not None or has_sweep, [commands.stop]),
            (phase in _RUNNING if _is_watched(run) else can_start and has_run, [commands.rewind]),
            (can_start and has_run, [commands.rewind_before]),
            (can_resume or (can_start and is_live), [commands.try_edit]),
            (has_run and phase is Phase.IDLE, [commands.restore, commands.verify]),
            (has_run and shares_file and not is_live, [commands.delete]),
            (has_run and run is not None and run.traits.answers_rows, self._predicting),
            (has_run and run is not None and bool(run.waiting or run.fixes), [commands.list_fixes]),
            (has_run and run is not None and bool(run.wanted_fixes), [commands.save_fixes]),
            (has_run, [commands.export, commands.relabel, commands.save_run, commands.save_report]),
            (has_run, [commands.save_plots, commands.save_metrics, commands.save_events]),
        ]

    def _reasons_of_the_experiment(self) -> Reasons:
        """Return why commands do not apply to this experiment, whatever the phase."""
        commands, controller, experiment = self._commands, self._session.controller, self._session.experiment
        run, running = experiment.selected, experiment.sweeps.running
        reasons: Reasons = {}
        if experiment.external is not None:
            reasons |= dict.fromkeys([*self._starters, commands.restore_defaults], _NOT_THE_DRAFT)
            reasons[commands.save_recipe] = experiment.external.run.why_not("make_recipe")
        if run is not None and running is not None and run.sweep is running:
            if not experiment.sweeps.selected:
                reasons[commands.delete] = _NEEDED
            if run.is_training_elsewhere:
                reasons[commands.verify] = f"Run {run.id} is still training."
        writing = [*self._starters, commands.save, commands.delete, commands.load_recipe]
        if not controller.capabilities.shares_file or (running and not controller.sweeps.own):
            replaying = [commands.rewind, commands.try_edit, commands.verify]
            reasons |= dict.fromkeys([*writing, *replaying, commands.save_as], _FILE_IN_USE)
        if remote := experiment.remote:
            reasons.pop(commands.save_as, None)  # it fetches a copy
            restoring = [commands.restore, commands.restore_defaults]
            reasons |= dict.fromkeys([*writing, *restoring, commands.import_logs], remote.why_not())
        if experiment.sweeps.selected and not self._continues_another():
            reasons |= dict.fromkeys([commands.proceed, commands.step], _FINISHED)
        return reasons

    def _reasons_of_the_run(self) -> Reasons:
        """Return why commands do not apply to the kind of run that they would act on."""
        commands, run, live = self._commands, self._session.selected, self._session.experiment.live
        needs: list[tuple[OpenRun | None, Ability, list[Command]]] = [
            (None if self._continues_another() else run, "resume", [commands.proceed, commands.step]),
            (live, "steer", [commands.proceed, commands.pause, commands.step, commands.stop]),
            (run, "branch", [commands.rewind, commands.rewind_before, commands.try_edit]),
            (run, "verify", [commands.verify]),
            (run, "make_recipe", [commands.save_run, commands.restore]),
            (run, "run_model", [*self._predicting, commands.save_report, commands.save_fixes]),
            (run, "export_weights", [commands.export]),
        ]
        reasons: Reasons = {}
        for subject, ability, needing in needs:
            if subject is not None and (reason := subject.why_not(ability)):
                reasons |= dict.fromkeys(needing, reason)
        if run is not None and _is_watched(run):
            reasons[commands.rewind] = why_not_roll_back(run)
        return reasons

    def _continues_another(self) -> bool:
        """Say whether Continue would go on with the run in progress or with a sweep, and not with the selected run."""
        experiment = self._session.experiment
        continues_sweep = experiment.sweep_to_continue is not None and not experiment.remote
        return continues_sweep or self._session.controller.link is not None


def _is_watched(run: OpenRun | None) -> bool:
    return run is not None and run.record.metadata.kind == "watched"
