"""Labels, masks and target images, on the accelerator."""

import pytest
import torch
from samples import npz, rebuilt_run
from torch import nn
from torch.nn.functional import cross_entropy

from trainreel.engine import train
from trainreel.engine.analysis.results import results
from trainreel.engine.progress import ignore_progress

FAST = {"optimizer.kind": "adam", "optimizer.learning_rate": 0.02, "stop.max_steps": 4, "data.validation_fraction": 0}
IMAGES = torch.rand(20, 1, 8, 8, generator=torch.Generator().manual_seed(0))


def test_an_augmented_mask_trains_and_is_scored_as_on_the_cpu(device):
    model, masks = nn.Conv2d(1, 3, 1), (IMAGES[:, 0] * 2.99).long()
    settings = FAST | {"data.task": "segmentation", "data.augment": ["flip", "rotate"]}
    run = train((IMAGES, masks), "a.reel", settings, model=model)
    assert run["plan"]["device"].startswith(device.type)
    assert run["train"]["loss"] == pytest.approx(cross_entropy(model(IMAGES), masks).item(), rel=1e-4)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("target", [IMAGES[:, 0, 0] > 0.5, IMAGES[:, 0]])
def test_labels_and_images_from_a_file_have_results(target, compiled):
    run = train(npz(x=IMAGES, y=target), "a.reel", FAST | {"model.kind": "mlp", "training.compile": compiled})
    with rebuilt_run() as built:
        found = results(built, "train", 0, ignore_progress)
    assert found.losses.mean() == pytest.approx(run["train"]["loss"], rel=1e-4)
