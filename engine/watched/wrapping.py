"""Hearing of calls to a method of one of torch's classes that offers no hook, for as long as a loop is watched."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any

Around = Callable[[Any, Callable[[], Any]], Any]
"""Takes the object and its call, makes the call, and returns the result."""


@contextmanager
def wrapped(owner: type, name: str, around: Around) -> Iterator[None]:
    """Have `around` make each call of a class's own method.

    The class is changed rather than its objects, since a user's checkpoint holds whatever those have.
    """
    original = vars(owner)[name]
    is_wanted = True

    @wraps(original)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        call = partial(original, self, *args, **kwargs)
        return around(self, call) if is_wanted else call()

    setattr(owner, name, wrapper)
    try:
        yield
    finally:
        is_wanted = False
        if vars(owner)[name] is wrapper:  # otherwise another wrapper holds this one, which now only passes calls on
            setattr(owner, name, original)
