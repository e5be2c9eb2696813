"""The row of new data that a typed case stands for."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.description import DataDescription
from trainreel.engine.data.missing import with_missing
from trainreel.engine.data.prepare.case_fields import case_fields
from trainreel.engine.data.prepare.columns import as_trained
from trainreel.engine.data.prepare.new_data import NewData
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Array, Column, Shard, Source, Texts, in_memory_array
from trainreel.engine.errors import InputError

_ORIGIN = "this case"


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


def _category(text: str) -> Array:
    cells = Texts(np.array([text], object), np.zeros(1, np.int32))
    return replace(cells.array(), column=Column(holds="text", texts=lambda: cells, written=lambda: cells))
