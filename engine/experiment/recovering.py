"""Taking a live run to another file: one that the user chose, or a new one if its own has gone."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.anchor import FileGone
from trainreel.engine.experiment.events import Moved
from trainreel.engine.experiment.lock import moving_lock
from trainreel.engine.experiment.places import places_to_recover
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.records import Note

GRACE_SECONDS = 5.0
"""How long a run that nobody attends waits for its file to be put back."""


def move(lock: ExitStack, recorder: Recorder, destination: Path) -> None:
    """Have a run go on in a copy of its experiment. `lock` holds the old file, and afterwards the new."""
    with moving_lock(lock, recorder.file.home, destination):
        recorder.move_to(destination)


def recover(recorder: Recorder, loss: FileGone, move_to: Callable[[Recorder, Path], None], step: int) -> Moved:
    """Save the whole experiment under a new name, and go on there."""
    refusal = "there is no folder that can be written."
    with suppress(OSError):
        for place in places_to_recover(recorder.file.home):
            try:
                move_to(recorder, place)
            except InputError as error:
                refusal = str(error)
                continue
            moved = Moved(place, f"{loss.fact} The experiment has been saved as {place}.")
            recorder.add(Note(step=step, text=moved.text))
            recorder.retry()
            return moved
    raise FileGone(f"{loss.fact} The experiment could not be saved elsewhere: {refusal}", way_out="")
