"""Reading the names of arrays, columns, files and folders for the split or the role that they suggest."""

import re
from collections.abc import Collection, Sequence

from trainreel.engine.data.description import SplitName
from trainreel.engine.errors import InputError, suggestion

SPLIT_WORDS: dict[str, SplitName] = {
    **dict.fromkeys(["train", "training", "trn", "tra"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "tst", "tes", "t10k"], "test"),
}
INPUT_WORDS = ("data", "x", "inputs", "input", "images", "image", "imgs", "features", "signals", "samples")
TARGET_WORDS = ("label", "labels", "y", "target", "targets", "class", "outputs", "output", "classes")
_GLUED = re.compile(rf"\b([xy]?)({'|'.join(SPLIT_WORDS)})([xy]?)\b")


def words_of(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def split_and_words(name: str) -> tuple[SplitName | None, tuple[str, ...]]:
    """Return the split that a name mentions, if any, and its other words: `X_train` gives ("train", ("x",))."""
    words = _GLUED.sub(r"\1 \2 \3", " ".join(words_of(name))).split()
    rest = tuple(word for word in words if word not in SPLIT_WORDS)
    splits = [SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS]
    return (splits[0], rest) if splits and rest else (None, tuple(words))


def hinted(names: Sequence[str], hints: Sequence[str]) -> tuple[str, ...]:
    """Return, as a tuple of one or none, the name that is a hint word, or else the only one that ends in one."""
    words = {name: split_and_words(name)[1] for name in names}
    for hint in hints:
        if exact := [name for name in names if words[name] == (hint,)]:
            return (exact[0],)
    for hint in hints:
        if len(found := [name for name in names if words[name][-1:] == (hint,)]) == 1:
            return (found[0],)
    return ()


def match_column(wanted: str, names: Collection[str]) -> str | None:
    """Find a column, ignoring letter case, spaces and underscores unless two columns differ in nothing else."""
    if wanted in names:
        return wanted
    alike = [name for name in names if _plain(name) == _plain(wanted)]
    return alike[0] if len(alike) == 1 else None


def find_column(wanted: str, names: Collection[str], origin: str) -> str:
    if (found := match_column(wanted, names)) is None:
        raise InputError(f"{origin} has no column {wanted}. {suggestion(wanted, names)}")
    return found


def _plain(name: str) -> str:
    return re.sub(r"[\s_]+", "", name).casefold()
