"""Finding the row of some results that a user names by its sample's id."""

import numpy as np

from trainreel.engine.analysis.results import Results
from trainreel.engine.data.prepare.datasets import DatasetData
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.errors import InputError
from trainreel.engine.settings.fixes import plain_id, split_prefix


def row_named(data: PreparedData, found: Results, name: str) -> int:
    """Return the row of the sample with this id. A bare id is taken to be of the results' own file or array."""
    data = data.fixed({found.split: found.fixes})  # a live run may have others by now
    split = "train" if found.pooled else found.split
    if isinstance(data, DatasetData):
        source = data.datasets[split]
        ids, numbers = data.ids.get(source.home), np.arange(source.rows) if source.chosen is None else source.chosen
    else:
        own = data.splits[split]
        ids, numbers = own.ids, np.flatnonzero(own.is_member)
    if ids is None:
        raise InputError("These samples have no ids, so none can be picked. Look at the worst or the surest.")
    home, bare = split_prefix(plain_id(name))
    named = ids.rows_of(bare) if home in ("train", ids.home) else []
    rows = np.flatnonzero(np.isin(found.pooled.rows if found.pooled else numbers, named)[: len(found.losses)])
    if not len(rows):
        raise InputError(f"The sample {name} is not among these rows. Choose other rows, or another sample.")
    return int(rows[0])
