"""Which of two classes is the positive one: the class that a screening is meant to find. No torch."""

from collections.abc import Sequence

from trainreel.engine.data.names import label_name, match_column
from trainreel.engine.errors import InputError, listing

_YES = {"1", "y", "yes", "t", "true", "pos", "positive"}
_NO = {"0", "-1", "n", "no", "f", "false", "neg", "negative"}


def likely_positive(names: Sequence[str], rows: Sequence[int]) -> int | None:
    """Of two classes, return the one that says yes where the other says no, or else the rarer. Of more, return None."""
    if len(names) != 2:
        return None
    first, second = (name.casefold() for name in names)
    if first in _NO and second in _YES:
        return 1
    return 0 if (first in _YES and second in _NO) or rows[0] < rows[1] else 1


def class_number(given: object, names: Sequence[str]) -> int:
    """Return the number of the class that a user has named, which is matched as a column's name is."""
    name = label_name(given)
    if (found := match_column(name, names)) is None:
        raise InputError(f"There is no class {name!r}. Choose {listing(map(repr, names), 'or')}.")
    return names.index(found)
