"""The fields of one case that is typed in, and reading the numbers in them."""

import math
import re
from dataclasses import dataclass
from math import prod

import numpy as np

from trainreel.engine.data.description import DataDescription, Preprocessing
from trainreel.engine.data.prepare.input_form import MOST_LISTED_VALUES
from trainreel.engine.errors import InputError

MOST_FIELDS = 200
_PLAIN = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<gap>[,.' ])\d{3}((?P=gap)\d{3})*((?!(?P=gap))[.,]\d*)?")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True, kw_only=True)
class CaseField:
    """One input that can be typed in: a number, or else one of some `categories`."""

    name: str
    typical: str
    """A value to start from."""
    unit: str = ""
    span: tuple[float, float] | None = None
    """The lowest and the highest value in training, if the run stored them."""
    categories: tuple[str, ...] = ()

    def number(self, text: str) -> float:
        """Read a typed number, with either decimal sign and with or without the unit. An empty text gives NaN."""
        bare = " ".join(text.split()).replace("\N{MINUS SIGN}", "-")
        if not bare:
            return math.nan
        unit = re.escape(self.unit)
        bare = re.sub(rf"^{unit}|{unit}$", "", bare, flags=re.IGNORECASE).strip()
        if _AMBIGUOUS.fullmatch(bare):
            either = f"{bare.replace(',', '.')} or {bare.replace(',', '')}"
            raise InputError(f"For {self.name}, {bare} could be {either}. Type one of those.")
        if not _PLAIN.fullmatch(bare) and (grouped := _GROUPED.fullmatch(bare)):
            bare = bare.replace(grouped["gap"], "")
        if not _PLAIN.fullmatch(bare):
            raise InputError(
                f"{self.name} takes a number, which {text[:40]!r} is not. Leave it empty if it is missing."
            )
        return float(bare.replace(",", "."))


def case_fields(trained: DataDescription) -> list[CaseField]:
    """Return the fields of a case, in the order of the model's inputs. Images, signals and wide rows have none."""
    preprocessing = trained.preprocessing
    numeric, scaling = _numeric_names(preprocessing), preprocessing.input_scaling
    if numeric is None or len(numeric) + len(preprocessing.categories) > MOST_FIELDS:
        return []
    means = np.zeros(prod(preprocessing.stored_shape))
    if scaling.fill is not None and len(preprocessing.stored_shape) == 1:
        means[:] = scaling.fill
    ranges = trained.input_ranges if len(trained.input_ranges or ()) == len(numeric) else None
    fields = []
    for number, name in enumerate(numeric):
        held = ranges[number] if ranges else None
        typical = _rounded(means[number], *(held[:2] if held else (0, 0)))
        fields.append(CaseField(name=name, typical=typical, unit=trained.units.get(name, ""), span=held and held[:2]))
    means = means[len(numeric) :]
    for name, categories in preprocessing.categories.items():
        shares, means = np.split(means, [len(categories)])
        fields.append(CaseField(name=name, typical=categories[int(shares.argmax())], categories=categories))
    return fields


def _numeric_names(preprocessing: Preprocessing) -> list[str] | None:
    """Return a name for each number of a sample, or None if it has no such names."""
    names, shape = preprocessing.numeric_inputs, preprocessing.raw_shape
    if not preprocessing.traits.answers_rows or len(shape) != 1:
        return None
    if len(names) == shape[0]:
        return names
    is_short_array = len(names) == 1 and shape[0] <= MOST_LISTED_VALUES
    return [f"{names[0]}[{place}]" for place in range(shape[0])] if is_short_array else None


def _rounded(value: float, low: float, high: float) -> str:
    """Return a value with as many digits as matter in this range, or with more if so few would leave the range."""
    if high > low and low <= (short := round(value, 2 - math.floor(math.log10(high - low)))) <= high:
        return f"{short + 0:.12g}"
    return f"{value:.6g}"
