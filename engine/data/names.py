"""Names in data: the split or role that an array's, column's or file's name suggests, and a label's class name."""

import math
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.errors import InputError, suggestion
from trainreel.engine.settings.sections import plain_name

SPLIT_WORDS: dict[str, SplitName] = {
    **dict.fromkeys(["train", "training", "trn", "tra"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "tst", "tes", "t10k"], "test"),
}
INPUT_WORDS = ("data", "x", "inputs", "input", "images", "image", "imgs", "features", "signals", "samples")
TARGET_WORDS = ("label", "labels", "y", "target", "targets", "class", "outputs", "output", "classes")
_IDENTIFIERS = {"id", "uuid", "guid", "identifier", "index", "idx", "unnamed", "rownames"}
_GLUED = re.compile(rf"\b([xy]?)({'|'.join(SPLIT_WORDS)})([xy]?)\b")
LEFT_OUT = -1  # the class code of a row whose label is missing or unknown


def words_of(name: str) -> tuple[str, ...]:
    """Return a name's words in lower case: `trainImages_2` gives ("train", "images", "2")."""
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def composed(text: str) -> str:
    """Return a text in the Unicode form in which a letter and its accent are one character. macOS writes them apart."""
    return unicodedata.normalize("NFC", text)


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


def is_named_as_identifier(name: str) -> bool:
    """Say whether a column's name suggests ids or a saved index, as `patient_id` and `Unnamed: 0` do."""
    words = words_of(name)
    return bool(words) and (
        words[-1] in _IDENTIFIERS - {"index"} or (words[0] in _IDENTIFIERS and set(words[1:]) <= {"0", "level"})
    )


def match_column(wanted: str, names: Collection[str]) -> str | None:
    """Find a column, ignoring letter case, spaces and underscores unless two columns differ in nothing else."""
    if wanted in names:
        return wanted
    alike = [name for name in names if plain_name(name) == plain_name(wanted)]
    return alike[0] if len(alike) == 1 else None


def find_column(wanted: str, names: Collection[str], origin: str) -> str:
    """Return the column that `match_column` finds, or raise an `InputError` that offers the nearest name."""
    if (found := match_column(wanted, names)) is None:
        raise InputError(f"{origin} has no column {wanted}. {suggestion(wanted, names)}")
    return found


def label_name(value: object) -> str:
    """Return the class name of a stored label, which is the same for 3, 3.0 and "3". A missing label gives ""."""
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace").strip()
    if isinstance(value, float):
        if math.isnan(value):
            return ""
        return str(int(value)) if value.is_integer() else repr(value)
    return str(int(value)) if isinstance(value, bool) else str(value).strip()


def class_codes(values: Values, index: Mapping[str, int]) -> Values:
    """Return each row's class number, or `LEFT_OUT`. `values` is labels shaped (rows, 1), or is one-hot."""
    if values.shape[1] > 1:
        return np.where(np.isnan(values).any(axis=1) | ~values.any(axis=1), LEFT_OUT, values.argmax(axis=1))
    if values.dtype == object:  # sorting texts is slow
        labels = values[:, 0].tolist()
        by_value = {value: index.get(label_name(value), LEFT_OUT) for value in set(labels)}
        return np.fromiter(map(by_value.__getitem__, labels), np.int64, len(labels))
    distinct, where = np.unique(values[:, 0], return_inverse=True)
    codes: Values = np.array([index.get(label_name(value), LEFT_OUT) for value in distinct.tolist()], np.int64)
    return np.take(codes, where)


def target_codes(values: Values, index: Mapping[str, int]) -> Values:
    """Return each row's class number or, if `index` has no classes, 0. A row with no target gets `LEFT_OUT`."""
    return class_codes(values, index) if index else np.where(np.isnan(values).any(axis=1), LEFT_OUT, 0)
