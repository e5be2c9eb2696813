"""Stopping a model file that turns out to be a script: one that parses arguments, or trains, as it is imported.

All that is replaced here acts as before on any other thread, and is put back when the import ends.
"""

import sys
import threading
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from pathlib import Path
from traceback import walk_stack
from typing import Any

import torch

from trainreel.engine.errors import InputError, user_line
from trainreel.engine.user_frames import USER_FILE, Place, line_text

_SELF_TEST = {"optimizer steps": 2, "backward passes": 10}
"""The most that a file may take as a test of its own model. More is training."""
_COMMAND_RUNNERS = {"click", "fire", "typer"}
"""Libraries that read the command line in order to run a command."""
_GUARD = 'under `if __name__ == "__main__":`'
_ONE_AT_A_TIME = threading.RLock()
"""Two imports that overlapped would put back each other's replacements."""


class _ParsesArguments(SystemExit):
    """A parser's exit, without its usage text. A file that catches the exit to use its defaults can still do so."""


class _Trains(BaseException):
    """Ends a training loop. It is no `Exception`, which a loop may catch in order to skip a batch."""


@contextmanager
def guarding_import(entry: str, *, is_new: bool) -> Iterator[None]:
    """Hide Trainreel's command line from the import in the block, and refuse a script if its code `is_new`."""
    arguments, training = _ArgumentWatch(is_new=is_new), _TrainingWatch()
    with _ONE_AT_A_TIME, ExitStack() as undo:
        arguments.start(undo)
        if is_new:
            training.start(undo)
        try:
            yield
        except (Exception, SystemExit, _Trains) as error:
            if not training.line:
                if line := arguments.line_to_blame(error):
                    raise InputError(
                        f"{entry} reads the command line when it is imported{line}. Put that part {_GUARD}, and give "
                        "the model its values as arguments, which model.args sets."
                    ) from error
                raise
    if training.line:
        raise InputError(
            f"{entry} trains when it is imported{training.line}. Put that part {_GUARD}, since Trainreel runs the "
            "loop. Give the model its values as arguments, which model.args sets."
        )


class _TrainingWatch:
    """Counts this thread's backward passes and optimizer steps, and stops it once they are more than a self-test."""

    def __init__(self) -> None:
        self.line = ""
        """The line at which the import was stopped, or "" if it was not."""
        self._counts: Counter[str] = Counter()

    def start(self, undo: ExitStack) -> None:
        def backward(original: Callable[..., None], *args: Any, **kwargs: Any) -> None:
            self._count("backward passes")
            original(*args, **kwargs)

        def create(original: Callable[..., None], optimizer: torch.optim.Optimizer, *args: Any, **kwargs: Any) -> None:
            original(optimizer, *args, **kwargs)
            undo.enter_context(optimizer.register_step_pre_hook(lambda *_: self._count("optimizer steps")))

        _wrap(undo, torch.autograd, "backward", backward)
        _wrap(undo, torch.optim.Optimizer, "__init__", create)

    def _count(self, what: str) -> None:
        self._counts[what] += 1
        if self._counts[what] > _SELF_TEST[what] and (line := self.line or _importing_line()):
            self.line = line
            raise _Trains


class _ArgumentWatch:
    """Gives this thread a `sys.argv` of its own, without Trainreel's flags, and notes where it is read."""

    def __init__(self, *, is_new: bool) -> None:
        self._is_new = is_new
        self._thread: int | None = threading.get_ident()
        self._real = sys.argv
        self._hides_flags = len(sys.argv) > 1 and _is_trainreels(sys.argv)
        self._shown = sys.argv[:1] if self._hides_flags else sys.argv[:]
        self._lines: list[str] = []

    def start(self, undo: ExitStack) -> None:
        undo.callback(setattr, self, "_thread", None)
        undo.callback(setattr, sys, "argv", self._real)
        sys.argv = _CommandLine(self._real, self._list_for)
        _wrap(undo, ArgumentParser, "error", self._fail)
        _wrap(undo, ArgumentParser, "parse_args", self._parse_all)

    def line_to_blame(self, error: BaseException) -> str:
        """Return the line that read the command line, if that is why the import failed. Otherwise return ""."""
        line = user_line(error)
        if isinstance(error, _ParsesArguments) or line in self._lines:
            return line
        return self._lines[-1] if self._lines and isinstance(error, SystemExit) else ""

    def _list_for(self, method: str, args: tuple[Any, ...]) -> list[str]:
        if threading.get_ident() != self._thread:
            return self._real
        if method in _CHANGING:
            self._hides_flags = False  # the file has set the arguments that it wants
        elif args != (0,):
            reader = next(frame for frame, _ in _stack() if frame.f_globals is not globals())
            package = str(reader.f_globals.get("__name__")).partition(".")[0]
            if self._is_new and package in _COMMAND_RUNNERS:
                raise _ParsesArguments(2)
            if USER_FILE in reader.f_globals or package in ("optparse", "docopt", "absl"):
                self._lines.append(_importing_line())
            if not self._is_new and method == "__getitem__" and isinstance(args[0], int):
                return self._real  # stored code may index what it was shown when it first ran
        return self._shown

    def _parse_all(
        self, original: Callable[..., Any], parser: ArgumentParser, args: Any = None, namespace: Any = None
    ) -> Any:
        reads_command_line = args is None and isinstance(sys.argv, _CommandLine)
        if reads_command_line and self._is_new and self._hides_flags:
            raise _ParsesArguments(2)
        try:
            return original(parser, args, namespace)
        except _ParsesArguments:
            if self._is_new or not reads_command_line:
                raise
            return original(parser, [], namespace)  # stored code, under another program than the one that trained it

    def _fail(self, original: Callable[..., None], parser: ArgumentParser, message: str) -> None:
        raise _ParsesArguments(2)


class _CommandLine(list[str]):
    """Stands in for `sys.argv`. Each of its methods acts on the list that `choose` gives for that call."""

    def __init__(self, real: list[str], choose: Callable[[str, tuple[Any, ...]], list[str]]) -> None:
        super().__init__(real)
        self.choose = choose

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self[:],)


def _passed_on(name: str) -> Callable[..., Any]:
    return lambda self, *args: getattr(self.choose(name, args), name)(*args)


_CHANGING = ("__setitem__", "__delitem__", "__iadd__", "append", "clear", "extend", "insert", "pop", "remove")
_READING = ("__getitem__", "__len__", "__iter__", "__contains__", "__add__", "__eq__", "copy", "count", "index")
for _name in (*_CHANGING, *_READING):
    setattr(_CommandLine, _name, _passed_on(_name))


def _wrap(undo: ExitStack, owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Until `undo` closes, send this thread's calls of a function to `wrapper`, with the function itself first."""
    original, threads = getattr(owner, name), {threading.get_ident()}

    @wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs) if threading.get_ident() in threads else original(*args, **kwargs)

    undo.callback(threads.clear)  # a module may have kept the replacement under a name of its own
    undo.callback(setattr, owner, name, original)
    setattr(owner, name, replacement)


def _is_trainreels(argv: list[str]) -> bool:
    """Say whether the process is the `trainreel` command, and not a program of the user's that calls the API."""
    started = getattr(getattr(sys.modules.get("__main__"), "__spec__", None), "name", "")
    return started.partition(".")[0] == "trainreel" or Path(argv[0]).stem.lower() == "trainreel"


def _stack() -> list[Place]:
    """Return this thread's frames, innermost first."""
    return list(walk_stack(sys._getframe()))


def _importing_line() -> str:
    """Return " (line N of FILE)" for the innermost of the user's lines that is running."""
    return line_text([place for place in reversed(_stack()) if USER_FILE in place[0].f_globals])
