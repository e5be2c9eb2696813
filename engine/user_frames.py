"""Finding the user's own code in a traceback, or on the stack of a thread that does not come back from it."""

import sys
import time
from collections.abc import Iterable
from itertools import dropwhile
from pathlib import Path
from traceback import walk_stack, walk_tb
from types import FrameType

USER_FILE = "__trainreel_file__"
"""A global in each module of a user's model, which holds the name of its file."""

PATIENCE_SECONDS = 3.0
"""How long one call of the user's code may hold up a stop before they are offered to quit."""
UNATTENDED_SECONDS = 15.0
"""How long it may do so when nobody is there to take the offer."""

_NOT_THE_USERS = {"", "trainreel", "torch", *sys.stdlib_module_names}

Place = tuple[FrameType, int]
"""A frame, and the line that it has reached."""


def users_places(stack: Iterable[Place]) -> list[Place]:
    """Return the places, outermost first, that are in a model file or else in functions given through the API."""
    called_by_us = list(dropwhile(lambda place: _package(place[0]) != "trainreel", stack))
    in_model_file = [place for place in called_by_us if USER_FILE in place[0].f_globals]
    return in_model_file or [place for place in called_by_us if not _is_library(place[0])]


def arose_in_model_file(error: BaseException) -> bool:
    return any(USER_FILE in frame.f_globals for frame, _ in walk_tb(error.__traceback__))


def line_text(places: list[Place]) -> str:
    """Return " (line N of FILE)" for the innermost of these places, or "" if there is none."""
    if not places:
        return ""
    frame, line = places[-1]
    return f" (line {line} of {frame.f_globals.get(USER_FILE) or Path(frame.f_code.co_filename).name})"


class CallWatch:
    """Times one thread's call of the user's code, by looking at its stack now and then. Any thread may look."""

    def __init__(self, thread_id: int) -> None:
        self.line = ""
        """Where the call was at the last look, as `line_text` gives it."""
        self._thread_id = thread_id
        self._call: FrameType | None = None
        self._first_seen = 0.0

    def seconds_in_call(self) -> float:
        """Return the time since the present call was first seen, or 0 if the thread is not in the user's code."""
        innermost = sys._current_frames().get(self._thread_id)
        places = users_places(reversed(list(walk_stack(innermost)))) if innermost else []
        call = places[0][0] if places else None
        if call is not self._call:
            self._call = call
            self._first_seen = time.monotonic()
        self.line = line_text(places)
        return time.monotonic() - self._first_seen if call else 0.0


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def _is_library(frame: FrameType) -> bool:
    if hasattr(sys, "frozen"):  # a bundle has no site-packages, and no API
        return True
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(frame.f_code.co_filename).parts)
    return is_installed or _package(frame) in _NOT_THE_USERS
