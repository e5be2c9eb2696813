"""The errors that the engine raises on purpose, and their wording."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from traceback import walk_tb

from trainreel.engine.user_frames import line_text, users_places

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""What a terminal obeys rather than shows, but for tabs and line ends. The last two ranges reverse the text."""
_OUT_OF_MEMORY = (
    "out of memory",  # CUDA, and MPS at its limit
    "can't allocate memory",  # the CPU on Linux and macOS
    "not enough memory",  # the CPU on Windows
    "std::bad_alloc",
    "bad allocation",  # the same, on Windows
    "Invalid buffer size",  # MPS, for one tensor that is too large
    "_ALLOC_FAILED",  # cuBLAS and cuDNN
    "_ALLOCATION_FAILED",  # cuDNN 9
)


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause and the way out."""


class DataMoved(InputError):
    """A stored run's data is no longer at the path that its recipe gives."""

    def __init__(self, setting: str, location: str) -> None:
        super().__init__(f"The run's data is no longer at {location}. Set {setting} to where it is now.")
        self.setting = setting
        self.location = location


class DataChanged(InputError):
    """A stored run's data no longer has the fingerprint that the run recorded."""

    def __init__(self, run: int) -> None:
        super().__init__(
            f"The data has changed since run {run} began, so its steps can be neither replayed nor continued. "
            "Restore the data, or start a new run on it."
        )


class Unfit(InputError):
    """A user's object has a name that Trainreel looks for, such as `loss`, but cannot be used as that."""

    def __init__(self, name: str, reason: str, advice: str) -> None:
        super().__init__(f"{name} cannot be used, since {reason}. {advice}")
        self.name = name
        self.note = f"{name} is left alone, since {reason}. To have it used: {advice[0].lower()}{advice[1:]}"
        """What to say instead if a model file has it, and trains without it."""


class CheckFailed(Exception):
    """The input was sound, but a check of the result did not hold."""


class NotCompiled(Exception):
    """The step cannot be compiled, and has to run eagerly. The message is the reason, as a phrase."""


class Cancelled(Exception):
    """The user stopped a long job before it had finished."""


@contextmanager
def as_input_error(problem: str, advice: str, *kinds: type[Exception]) -> Iterator[None]:
    """Turn these kinds of error in the block into an `InputError` that reads "problem: error. advice"."""
    try:
        yield
    except InputError:
        raise
    except kinds as error:
        raise InputError(f"{problem}: {error}. {advice}") from error


def listing(names: Iterable[object], last: str = "and", most: int = 12) -> str:
    """Join names as in `a, b and c`, cut short if there are more than `most`."""
    items = [str(name).replace("\n", "\\n") for name in names]
    if len(items) > most:
        return f"{', '.join(items[:most])} and {len(items) - most:,} more"
    return f" {last} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def escaped(text: str) -> str:
    """Return text that is safe to show in a terminal. Control characters are spelt as in JSON, which stays valid."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name or, failing that, lists them."""
    names = {option.lower(): option for option in known}
    nearest = get_close_matches(name.lower(), names, n=1)
    return f"Did you mean {names[nearest[0]]}?" if nearest else f"Choose from {listing(names.values(), 'or')}."


def byte_size(count: float) -> str:
    return f"{count / 2**30:,.1f} GB" if count >= 2**30 else f"{count / 2**20:,.1f} MB"


def shape_text(shape: Iterable[int]) -> str:
    return "×".join(map(str, shape)) or "1"


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether memory ran out. Most of torch's allocators raise a plain RuntimeError, so only the text tells."""
    return isinstance(error, MemoryError) or any(words in str(error) for words in _OUT_OF_MEMORY)


def first_line(error: BaseException) -> str:
    """Return the start of a library's message, as a phrase."""
    return str(error).strip().partition("\n")[0][:300].rstrip(".") or type(error).__name__


def explain(error: BaseException) -> str:
    """Return the message to show the user for any error, expected or not."""
    if isinstance(error, InputError | CheckFailed):
        return str(error)
    if is_out_of_memory(error):
        return "Memory ran out. Lower training.batch_size or data.memory_mb, or use a smaller model."
    if isinstance(error, SystemExit):
        return f"The code called sys.exit({'' if error.code is None else repr(error.code)}){user_line(error)}"
    return f"{type(error).__name__}{f': {error}' if str(error) else ''}{user_line(error)}"


def user_line(error: BaseException) -> str:
    """Return " (line N of FILE)" if the error arose in the user's code, and otherwise ""."""
    return line_text(users_places(walk_tb(error.__traceback__)))
