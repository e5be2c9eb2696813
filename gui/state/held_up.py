"""Words for what the user has sent to another machine, and what still waits for the link."""

from trainreel.engine.errors import listing
from trainreel.engine.experiment.following import Request
from trainreel.engine.experiment.records import Label
from trainreel.engine.settings.catalog import find_setting
from trainreel.gui.state.experiment import Experiment

_BUTTONS = {"pause": "Pause", "proceed": "Continue", "step": "Step", "stop": "Stop", "roll_back": "Roll back"}


def held_up(experiment: Experiment) -> str:
    """Return a phrase such as "Pause and the edit of Momentum", or "" if nothing waits."""
    names = dict.fromkeys(map(_name, experiment.remote.held_up())) if experiment.remote else {}
    return listing(names) if names else ""


def _name(sent: Request | Label) -> str:
    if isinstance(sent, Label):
        return "a run's name and notes"
    return f"the edit of {find_setting(sent.setting).label}" if sent.command == "edit" else _BUTTONS[sent.command]
