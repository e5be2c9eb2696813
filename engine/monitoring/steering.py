"""Steering a run that another process trains: sending it commands, and waiting until they have taken effect."""

import time
from collections.abc import Callable, Sequence

from trainreel.engine.errors import listing
from trainreel.engine.experiment import mailbox
from trainreel.engine.experiment.following import Follower, Request
from trainreel.engine.experiment.lock import is_held
from trainreel.engine.experiment.records import Note, Origin, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.orders import Command, Ending, Orders, Steered, check_orders, choose_run
from trainreel.engine.monitoring.sweeps import read_sweep
from trainreel.engine.monitoring.wording import edit_text
from trainreel.engine.settings.fixes import FIX_KEYS
from trainreel.engine.settings.recipe import Edit

_VERBS = {"pause": "pause", "proceed": "go on", "step": "take a step", "stop": "stop"}
_POLL_SECONDS = 0.05
PATIENCE_SECONDS = 3.0
"""A wait that lasts this long is explained."""
STOPPING_SECONDS = 10.0
"""How long a watched loop that has been told to stop is waited for. It may never look at `run.stopping`."""


class _CutShort(Exception):
    """What is left of the orders is not sent."""

    def __init__(self, ending: Ending, problem: str) -> None:
        self.ending = ending
        self.problem = problem


def steer(reel: Reel, number: int | None, orders: Orders, say: Callable[[str], None]) -> Steered:
    """Carry out the orders on a live run, by default the only one. `say` is told what a long wait is for.

    What can be seen to be wrong raises `InputError` before anything is sent. A pause comes first, so that edits land
    at its step. Any other command is sent only once the edits have applied, so that no run goes on without them.
    """
    edits = orders.edits()
    member = _wait_for_start(reel, say)
    if orders == Orders(command="stop") and member and number in (None, *reel.live_runs()):
        return _stop_sweep(reel, member, say)
    run = choose_run(reel, number)
    check_orders(reel, run, orders)
    pilot = _Pilot(reel, Follower(reel, run.id), say)
    result = pilot.result
    last_command = None if orders.command == "pause" else orders.command
    try:
        if orders.command == "pause":
            pilot.command("pause")
        if orders.roll_back is not None:
            pilot.roll_back(orders.roll_back, edits)
        elif edits:
            pilot.edit(edits)
        if last_command:
            pilot.command(last_command)
    except _CutShort as cut:
        result.ending, result.problem = cut.ending, cut.problem
        if cut.ending == "refused" and last_command:
            result.problem += f" So the run was not told to {_VERBS[last_command]}."
    except KeyboardInterrupt:
        result.ending, result.problem = "interrupted", "Nothing more was sent."
    result.run = reel.run(result.run.id)
    return result


def _wait_for_start(reel: Reel, say: Callable[[str], None]) -> Run | None:
    """Wait while a process holds the file and has no live run, as when it reads its data.

    If that process trains a sweep, return one of the sweep's runs.
    """
    polls, live = _Polls(say), None
    while is_held(reel.path) and not (live := reel.path.exists() and reel.training()):
        polls.wait(f"Waiting for the process that holds {reel.path.name} to start its run.")
    run = reel.run(live) if live else None
    return run if run and run.metadata.group and run.metadata.kind == "trained" else None


def _stop_sweep(reel: Reel, member: Run, say: Callable[[str], None]) -> Steered:
    """Stop the sweep that this run belongs to, and wait until its process has let go of the file.

    A stop that any run takes is a stop for all. A short run may end before it looks, so each new one is told too.
    """
    name, polls = member.metadata.group, _Polls(say)
    result, told = Steered(run=member), set[int]()
    try:
        while is_held(reel.path):
            untold = reel.runs(set(reel.live_runs()) - told)
            if any(run.metadata.group != name for run in untold):
                break  # its process has gone on to something else
            for run in untold:
                told.add(run.id)
                mailbox.send_if_live(reel.path, run.id, [Request(command="stop")])
            polls.wait("Waiting for the sweep to stop. Its runs are saving and scoring their weights.")
    except KeyboardInterrupt:
        result.ending, result.problem = "interrupted", "The sweep has the command to stop, and may still do so."
    else:
        report = read_sweep(reel, name)
        done = f"{report.runs_ended:,} of {report.sweep.run_count:,} runs done"
        result.effects.append(f"The sweep has {'finished' if report.is_finished else f'stopped, with {done}'}.")
    result.run = reel.run(member.id)
    return result


class _Polls:
    """The pauses between looks at the file, during one wait."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._began = time.monotonic()
        self._said = ""

    def wait(self, explanation: str) -> None:
        if explanation != self._said and time.monotonic() - self._began >= PATIENCE_SECONDS:
            self._said = explanation
            self._say(f"{explanation} Ctrl+C stops waiting.")
        time.sleep(_POLL_SECONDS)


class _Pilot:
    """Sends one order at a time, and gathers what comes of each in `result`."""

    def __init__(self, reel: Reel, follower: Follower, say: Callable[[str], None]) -> None:
        self.result = Steered(run=follower.run)
        self._reel = reel
        self._follower = follower
        self._say = say
        self._logged: list[Edit | Note] = []
        """What the run has logged since the present order was sent."""
        self._is_live = True

    def edit(self, edits: Sequence[Edit]) -> None:
        result, requests = self.result, [_request(edit) for edit in edits]

        def is_answered() -> bool:
            # A script or an extension may edit the same setting meanwhile, so the value must match too.
            # Only fixes may come back otherwise than they were sent, with their ids as the data spells them.
            fixes = [edit.setting for edit in edits if edit.setting in FIX_KEYS]
            made = [item for item in self._logged if isinstance(item, Edit)]
            logged = {item.setting: item for item in made if item.setting in fixes or _request(item) in requests}
            result.edits = list(logged.values())
            result.refused = self._refusals([edit.setting for edit in edits])
            return {edit.setting for edit in edits} == {*result.refused, *logged}

        try:
            self._carry_out(requests, f"change {listing(edit.setting for edit in edits)}", is_answered)
        finally:
            self._tell_edits()
            notes = [item for item in self._logged if isinstance(item, Note)]
            result.effects += [f"Note: {note.text}" for note in notes if not (note.refused or note.command)]
        self._end_if_refused()

    def command(self, command: Command) -> None:
        follower, before = self._follower, self._follower.outcome.steps
        told_at: float | None = None

        def has_obeyed() -> bool:
            nonlocal told_at
            outcome, is_watched = follower.outcome, follower.run.metadata.kind == "watched"
            # Only a watched loop logs its commands. Its `paused` may be stored before its last step is.
            logged = [item.step for item in self._logged if isinstance(item, Note) and item.command == command]
            if command == "stop" and not self._is_live:
                return outcome.stop_reason not in (None, "interrupted", "failed")
            if is_watched and not logged:
                return False
            if command == "stop":
                told_at = told_at or time.monotonic()
                return is_watched and time.monotonic() - told_at >= STOPPING_SECONDS
            if command == "step":
                return outcome.steps > max([before, *logged]) and (outcome.paused or not self._is_live)
            return self._is_live and outcome.paused if command == "pause" else not outcome.paused

        self._carry_out([Request(command=command)], _VERBS[command], has_obeyed)
        number, steps = follower.run.id, follower.outcome.steps
        if not self._is_live:
            effect = f"Run {number} has ended. {self._reel.run(number).outcome.message}".strip()
        elif command == "stop":
            effect = f"Run {number} has been told to stop, and ends when its script acts on run.stopping."
        else:
            effect = f"Run {number} goes on." if command == "proceed" else f"Run {number} is paused at step {steps:,}."
        self.result.effects.append(effect)

    def roll_back(self, step: int, edits: Sequence[Edit]) -> None:
        """Roll a watched loop back. Later orders go to the new run that this makes."""
        result, reel, old = self.result, self._reel, self._follower.run.id
        newest = max(reel.run_ids())
        changes = {edit.setting: _request(edit).value for edit in edits}

        def is_answered() -> bool:
            result.refused = self._refusals(["roll_back"])
            # The new run is stored before the old one ends.
            later = [] if self._is_live else [reel.run(number) for number in reel.run_ids() if number > newest]
            for run in later:
                if run.metadata.origin == Origin(run=old, step=step):
                    result.run = run
            return bool(result.refused) or result.run.id != old

        def has_begun() -> bool:
            run = result.run = reel.run(result.run.id)
            result.edits = [edit for edit in run.edits if edit.step == step and edit.setting in changes]
            is_noted = any(note.command == "roll_back" and note.step == step for note in run.notes)
            return run.outcome.stop_reason is not None or (is_noted and len(result.edits) >= len(changes))

        request = Request(command="roll_back", step=step, changes=changes)
        self._carry_out([request], f"roll back to step {step:,}", is_answered)
        self._end_if_refused()
        polls = _Polls(self._say)
        while not has_begun():
            polls.wait(f"Waiting for the loop to load the snapshot, as run {result.run.id}.")
        self._follower = Follower(reel, result.run.id)
        result.effects += [
            f"Run {old} was rolled back to step {step:,}, and its loop goes on as run {result.run.id}.",
            "Its data order goes on too, so this is not an exact replay.",
        ]
        self._tell_edits()

    def _carry_out(self, requests: list[Request], action: str, has_happened: Callable[[], bool]) -> None:
        """Send the requests, and wait until the run has taken them and `has_happened`. `action` is a verb phrase."""
        follower, number = self._follower, self._follower.run.id
        self._look()
        self._logged.clear()
        polls = _Polls(self._say)
        try:
            was_sent = mailbox.send_if_live(self._reel.path, number, requests)
            while True:
                is_taken = was_sent and not any(request in requests for request in follower.waiting())
                self._look()
                # A run that ends by itself has done what a stop would have.
                if (is_taken or (requests[0].command == "stop" and not self._is_live)) and has_happened():
                    return
                if not self._is_live:
                    message = self._reel.run(number).outcome.message
                    raise _CutShort("ended", f"Run {number} ended before it could {action}. {message}")
                polls.wait(self._delay(action, is_taken))
        except KeyboardInterrupt:
            if mailbox.withdraw(self._reel.path, number, requests):
                raise _CutShort("interrupted", f"The command to {action} was withdrawn.") from None
            raise _CutShort("interrupted", f"Run {number} has the command to {action}, and may still do so.") from None

    def _look(self) -> None:
        self._is_live = self._follower.is_training  # asked first, so that its last news is not missed
        self._logged += [item for item in self._follower.news() if isinstance(item, Edit | Note)]

    def _delay(self, action: str, is_taken: bool) -> str:
        run = self._follower.run
        if run.metadata.kind == "watched":
            when = "Its script obeys when it next calls run.step()"
            when += ", and must then act on run.stopping." if action == "stop" else "."
        elif is_taken and action == "stop":
            when = "It is saving and scoring its weights."
        else:
            when = "It obeys between steps, so not during a validation."
        return f"Waiting for run {run.id} to {action}. {when}"

    def _tell_edits(self) -> None:
        result = self.result
        result.effects += [f"Run {result.run.id}, step {edit.step:,}: {edit_text(edit)}." for edit in result.edits]

    def _refusals(self, keys: Sequence[str]) -> dict[str, str]:
        return {item.refused: item.text for item in self._logged if isinstance(item, Note) and item.refused in keys}

    def _end_if_refused(self) -> None:
        if self.result.refused:
            raise _CutShort("refused", " ".join(self.result.refused.values()))


def _request(edit: Edit) -> Request:
    """Return the request for an edit, as it reads back from the file: a tuple is then a list."""
    return Request(command="edit", setting=edit.setting, value=edit.model_dump(mode="json")["value"])
