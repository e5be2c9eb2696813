"""One case that is typed in: the fields that it has, and the row of new data that their texts stand for."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.description import DataDescription, Preprocessing
from trainreel.engine.data.missing import with_missing
from trainreel.engine.data.prepare.columns import as_trained
from trainreel.engine.data.prepare.new_data import NewData
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Array, Column, Shard, Source, Texts, in_memory_array
from trainreel.engine.errors import InputError

MOST_FIELDS = 200
_MOST_VALUES = 40
"""Of one array. A longer one is a signal."""
_ORIGIN = "this case"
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
        """Read a typed number, with either decimal sign and with or without the unit. Nothing is NaN."""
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
        typical = _rounded(means[number], held.high - held.low if held else 0)
        fields.append(CaseField(name=name, typical=typical, unit=trained.units.get(name, ""), span=held and held[:2]))
    means = means[len(numeric) :]
    for name, categories in preprocessing.categories.items():
        shares, means = np.split(means, [len(categories)])
        fields.append(CaseField(name=name, typical=categories[int(shares.argmax())], categories=categories))
    return fields


def typed_case(trained: DataDescription, texts: Mapping[str, str], settings: Reading) -> NewData:
    """Return the row that has these texts in its fields. A field that is empty is missing."""
    preprocessing, fields = trained.preprocessing, case_fields(trained)
    numbers = {field.name: field.number(texts[field.name]) for field in fields if not field.categories}
    if preprocessing.input_scaling.fill is None and (empty := [n for n, each in numbers.items() if math.isnan(each)]):
        raise InputError(f"This model takes no missing values. Fill in {empty[0]}.")
    arrays = {name: in_memory_array(np.array([value])) for name, value in numbers.items()}
    if not preprocessing.is_table and len(preprocessing.inputs) == 1:
        arrays = {preprocessing.inputs[0]: in_memory_array(np.array([[*numbers.values()]]))}
    arrays |= {name: _category(texts[name].strip()) for name in preprocessing.categories}
    source = with_missing(Source([Shard(_ORIGIN, arrays)], is_table=preprocessing.is_table), settings)
    source = as_trained(source, preprocessing.inputs, preprocessing.categories)
    return NewData(_ORIGIN, settings, ConcatArrays(source.shards, preprocessing.inputs, ()), [])


def _numeric_names(preprocessing: Preprocessing) -> list[str] | None:
    """Return a name for each number of a sample, or None if it has no such names."""
    names, shape = (
        [name for name in preprocessing.inputs if name not in preprocessing.categories],
        preprocessing.raw_shape,
    )
    if not preprocessing.traits.answers_rows or len(shape) != 1:
        return None
    if len(names) == shape[0]:
        return names
    return (
        [f"{names[0]}[{place}]" for place in range(shape[0])] if len(names) == 1 and shape[0] <= _MOST_VALUES else None
    )


def _rounded(value: float, width: float) -> str:
    """Return a value with as many digits as matter in a range of this width."""
    return f"{round(value, 2 - math.floor(math.log10(width))) + 0:.12g}" if width > 0 else f"{value:.6g}"


def _category(text: str) -> Array:
    cells = Texts(np.array([text], object), np.zeros(1, np.int32))
    return replace(cells.array(), column=Column(holds="text", texts=lambda: cells, written=lambda: cells))
