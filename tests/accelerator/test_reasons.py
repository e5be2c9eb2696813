"""Importance, response curves and saliency maps of a model on the accelerator."""

from planted import LEARNS, doses, patches

from trainreel import evaluate, train


def test_columns_are_shuffled_and_set_on_the_device(device):
    assert train(doses(), "a.reel", LEARNS)["plan"]["device"] == str(device)
    found = evaluate("a.reel", importance=True)
    assert set(list(found["importance"])[:2]) == set(list(found["response_curves"])[:2]) == {"dose", "ward"}


def test_patches_are_covered_on_the_device(device):
    assert train(patches(), "a.reel", LEARNS | {"stop.max_steps": 3})["plan"]["device"] == str(device)
    surest = evaluate("a.reel", importance=True)["maps"][-1]
    assert any(map(any, surest["values"][surest["predicted"]]))
