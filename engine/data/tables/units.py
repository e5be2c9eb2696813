"""Amounts such as $1,800, 12% or 3.5 kg, which are numbers once the unit that they share is taken off."""

import re
import unicodedata
from dataclasses import replace

import pyarrow.compute as pc

from trainreel.engine.data.tables.cells import Cells

_CURRENCY_CODES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|Rs\\.?|kr\\.?"
_AMOUNT = re.compile(
    rf"\(?[-+−]?\s*(?P<before>{_CURRENCY_CODES}|[A-Z]{{0,2}}[^\w\s.,+−(-])?\s*[-+−(]?"
    r"[.,]?\d([\d.,'’\s]*\d)?(e[-+]?\d+)?\s*(?P<after>(?:[^\W\d_]|[^\w\s.,:;+*?!#<>)-])[^\s\d,)]{0,11}[23]?)?\)?"
)
_SPACES = "[ \u00a0\u202f]*"
_NO_UNITS = {"st", "nd", "rd", "th", "s"}  # 1st and 1990s, where no space comes before them


def without_unit(cells: Cells) -> tuple[Cells, str] | None:
    """Return the cells as plain numbers and their unit, if every cell that has a value has the same one."""
    if not cells.present.any():
        return None
    first = cells.texts[int(cells.present.argmax())].as_py()
    match = _AMOUNT.fullmatch(first) if len(first) < 60 else None
    if match is None or bool(match["before"]) == bool(match["after"]):
        return None
    unit = match["before"] or match["after"]
    if match["before"] and not (re.fullmatch(_CURRENCY_CODES, unit) or _is_currency_sign(unit) or unit == "%"):
        return None
    if unit in _NO_UNITS and re.fullmatch(rf"\d+{unit}", first) and (unit != "s" or first.endswith("0s")):
        return None
    marked = f"{_SPACES}\\Q{unit}\\E{_SPACES}"
    pattern = f"^([-+−(]?){marked}()" if match["before"] else rf"(){marked}(\)?)$"
    bare = pc.replace_substring_regex(cells.texts, pattern, r"\1\2")
    bare = pc.replace_substring_regex(bare, r"^\((.*)\)$", r"-\1")  # as accountants write a loss
    amounts = replace(cells, texts=bare)
    if unit in "$£¥" and not amounts.signs and not amounts.matching(r"\.").any():  # $1,800 is no fraction
        amounts = replace(cells, texts=pc.replace_substring(bare, ",", ""))
    is_amount = (cells.matching(pattern) & (amounts.readable["."] | amounts.readable[","])) | ~amounts.present
    return (amounts, unit) if is_amount.all() and not amounts.matching(r"^0\d").any() else None


def _is_currency_sign(unit: str) -> bool:
    return unicodedata.category(unit[-1]) == "Sc"
