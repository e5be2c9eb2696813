import threading
from pathlib import Path

import pytest
import torch
from samples import BUSY, npz

from trainreel.engine import train, verify
from trainreel.engine.experiment import recorder
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.training.serialization import pack, unpack
from trainreel.engine.training.snapshot import PackedSnapshot

RECIPE = BUSY | {"stop.max_steps": 24, "training.snapshot_period": 4, "training.validation_period": "off"}


@pytest.mark.parametrize(("room", "kept"), [(2**20, {0, 8, 12, 16, 20, 24}), (0, {0, 24})])
def test_training_goes_on_while_a_snapshot_is_hashed_and_written(monkeypatch, room, kept):
    whole = train(npz(), "whole.reel", RECIPE)
    has_trained_on, hash_weights = threading.Event(), PackedSnapshot.weights_sha256

    def slow_hash(snapshot):
        assert snapshot.step == 0 or has_trained_on.wait(30)
        return hash_weights(snapshot)

    def at_each_step(facts):
        if facts["step"][-1] == 24:
            has_trained_on.set()

    monkeypatch.setattr(PackedSnapshot, "weights_sha256", slow_hash)
    monkeypatch.setattr(recorder, "_QUEUED_BYTES", room)
    assert train(npz(), "a.reel", RECIPE, post_batch=at_each_step)["weights_sha256"] == whole["weights_sha256"]
    assert set(Reel(Path("a.reel")).snapshot_steps(1)) - {4} == kept
    assert verify("a.reel")["verified"]


def test_packed_state_is_a_copy_that_safetensors_reads():
    kinds = torch.bool, torch.uint8, torch.bfloat16, torch.float16, torch.float32, torch.float64, torch.int64
    state = {str(kind): torch.arange(3).to(kind) for kind in kinds} | {
        "scalar": torch.tensor(2.0),
        "empty": torch.zeros(0, 3),
        "transposed": torch.arange(6.0).view(2, 3).T,
        "channels last": torch.rand(2, 3, 4, 5).to(memory_format=torch.channels_last),
    }
    packed, expected = pack(state), {name: tensor.clone() for name, tensor in state.items()}
    for tensor in state.values():
        tensor.zero_()
    for found in (packed.unpacked(), unpack(bytes(packed.content))):
        torch.testing.assert_close(found, expected, rtol=0, atol=0)
