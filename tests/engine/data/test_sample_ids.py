from contextlib import closing

import numpy as np
import pytest
import torch
from samples import hdf5, prepared, rows_of

from trainreel.engine.data.loaders.memory import in_memory_loader
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.data.loaders.streaming import StreamingLoader
from trainreel.engine.progress import ignore_progress

CPU = torch.device("cpu")


@pytest.mark.parametrize("streamed", [False, True])
def test_a_batch_names_its_samples_by_their_place_in_the_split(streamed):
    data = prepared(hdf5(chunk=7, x=np.random.RandomState(0).randn(300, 3), y=np.arange(300) % 3))
    loader = StreamingLoader(data, 0, CPU, 80, 1) if streamed else in_memory_loader(data, 0, CPU, ignore_progress)
    with closing(loader):
        shuffled = [loader.get_batch(Span(1, True, start, start + 30)) for start in range(0, 270, 30)]
        in_order = list(loader.batches("validation", 8))
    for split, batches in (("train", shuffled), ("validation", in_order)):
        inputs, _ = rows_of(data, split)
        ids = torch.cat([batch.ids for batch in batches]).tolist()
        assert sorted(ids) == list(range(len(inputs)))
        assert (ids == sorted(ids)) == (split == "validation")
        np.testing.assert_array_equal(torch.cat([batch.tensors[0] for batch in batches]), inputs[ids])
