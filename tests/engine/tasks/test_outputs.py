"""Finding what a model's last layer gives, and never repeating its sigmoid or softmax."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from trainreel.engine.tasks.outputs import kind_of_output
from trainreel.engine.tasks.probabilities import class_loss, yes_or_no_losses

ENDINGS = {
    "small logits": (lambda z: z[:, :1].abs() / 100, "logits"),
    "a linear layer": (lambda z: z.view(-1, 3), "logits"),
    "a gate": (lambda z: (z * z.sigmoid()).abs() / 100, "logits"),
    "a stretched sigmoid": (lambda z: 10 * z.sigmoid(), "logits"),
    "relu": (lambda z: z.relu() / 100, "logits"),
    "sigmoid": (lambda z: z[:, :1].sigmoid(), "probabilities"),
    "a squeezed and clamped sigmoid": (lambda z: z[:, :1].sigmoid().squeeze().clamp(1e-6, 1 - 1e-6), "probabilities"),
    "a sigmoid by hand": (lambda z: 1 / (1 + (-z).exp()), "probabilities"),
    "a mean of sigmoids": (lambda z: z.sigmoid().mean(1), "probabilities"),
    "softmax": (lambda z: z.softmax(1).double(), "probabilities"),
    "one column of a softmax": (lambda z: z.softmax(1)[:, 1], "probabilities"),
    "a softmax by hand": (lambda z: z.exp() / z.exp().sum(1, keepdim=True), "probabilities"),
    "a softmax without its graph": (lambda z: z.softmax(1).detach(), "probabilities"),
    "log_softmax": (lambda z: z.log_softmax(1), "log_probabilities"),
    "logsigmoid": (functional.logsigmoid, "log_probabilities"),
    "the log of a softmax": (lambda z: (z.softmax(1) + 1e-9).log(), "log_probabilities"),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_the_kind_of_an_output_is_found_from_how_it_was_made(name):
    torch.manual_seed(0)
    ending, kind = ENDINGS[name]
    assert kind_of_output(ending(nn.Linear(4, 3)(torch.randn(5, 4)))) == kind


def test_each_kind_of_output_has_the_loss_of_its_logits():
    logits, classes = torch.tensor([[0.5, -1.0, 2.0], [1.0, 0.0, -3.0]]), torch.tensor([2, 1])
    marks = functional.one_hot(classes)
    for kind, exclusive, each in (
        ("probabilities", logits.softmax(1), logits.sigmoid()),
        ("log_probabilities", logits.log_softmax(1), functional.logsigmoid(logits)),
    ):
        torch.testing.assert_close(class_loss(exclusive, classes, kind), functional.cross_entropy(logits, classes))
        expected = functional.binary_cross_entropy_with_logits(logits, marks.float())
        torch.testing.assert_close(yes_or_no_losses(each, marks, kind).mean(), expected)


def test_a_probability_that_has_rounded_to_zero_or_one_keeps_the_gradient_finite():
    logits = torch.tensor([[200.0, -200.0]], requires_grad=True)
    loss = class_loss(logits.softmax(1), torch.tensor([1]), "probabilities")
    loss = loss + yes_or_no_losses(logits.sigmoid(), torch.tensor([[0, 1]]), "probabilities").sum()
    assert loss.isfinite()
    assert torch.autograd.grad(loss, logits)[0].isfinite().all()
