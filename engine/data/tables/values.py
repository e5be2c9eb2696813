"""A column of Python values, as a workbook or JSON gives them, each of which keeps its type."""

import re
from collections.abc import Sequence
from datetime import date, time
from types import NoneType

import numpy as np
import pyarrow as pa

from trainreel.engine.data.tables.cells import MISSING_NUMBER
from trainreel.engine.data.tables.typed import Nested, Numbers, Strings


def column_of_values(values: Sequence[object]) -> Numbers | Nested | Strings:
    """Return values as numbers if all are numbers or missing, as `Nested` if any is a list, and else as texts."""
    kinds = set(map(type, values))
    if kinds & {list, dict}:
        return Nested(len(values))
    texts = {value for value in values if isinstance(value, str)} if str in kinds else set()
    are_missing = all(text.strip().lower() in MISSING_NUMBER for text in texts)
    if kinds & {int, float} and kinds <= {int, float, str, NoneType} and are_missing:
        numbers = np.array([None if isinstance(value, str) else value for value in values], np.float64)
        return Numbers(numbers, lambda: pa.array(map(cell_text, values), pa.large_string()))
    return pa.array(map(_among_texts, values), pa.large_string())


def cell_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, bool):
        return str(value).upper()
    return value.isoformat() if isinstance(value, date | time) else "" if value is None else str(value)


def _among_texts(value: object) -> str:
    """Spell a value for a column that has texts too. A true number must never look like thousands there."""
    text = cell_text(value)
    return f"{text}0" if isinstance(value, float) and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text
