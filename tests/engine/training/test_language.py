import math
from pathlib import Path

import numpy as np
import pytest
import torch
from samples import prepared, prose, real
from torch import nn

from trainreel.engine import InputError, export_weights, read_metrics, train
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.models.language import StackedLSTM

TINY = {"model.hidden": [24], "training.batch_size": 4, "data.window": 16, "optimizer.learning_rate": 0.02}


@pytest.mark.parametrize("tokens", ["characters", "words"])
def test_an_lstm_learns_a_text_and_writes_it_after_each_validation(tokens):
    run = train(prose(), "a.reel", TINY | {"data.tokens": tokens, "stop.max_steps": 200})
    samples = [taken.text for taken in Reel(Path("a.reel")).run().measurements if taken.source != "machine"]
    assert run["recipe"]["optimizer"]["kind"] == "adam"
    assert run["validation"]["accuracy"] > 0.95
    assert run["validation"]["perplexity"] == pytest.approx(math.exp(run["validation"]["loss"]))
    assert all(samples)
    assert "brown fox jumps" in samples[-1]
    assert "brown fox jumps" not in samples[0]


def test_the_hidden_state_carries_across_windows_and_every_validation_token_counts():
    """With a rate of 0, training and validation losses are those of one unbroken pass in plain PyTorch."""
    settings = TINY | {"optimizer.learning_rate": 0, "stop.max_epochs": 1}
    run, data = train(prose(), "a.reel", settings), prepared(prose())
    export_weights("a.reel", "w.pt")
    scope = {}
    exec(Reel(Path("a.reel")).run().header.model.code, scope)
    (model := scope["model"]).load_state_dict(torch.load("w.pt"))

    def losses(x, y):
        logits = model.output(model.lstm(model.embedding(x))[0])
        return nn.functional.cross_entropy(logits.transpose(1, 2), y, reduction="none").detach()

    held, stream = (torch.tensor(data.tokens[split]).long() for split in ("validation", "train"))
    assert run["validation"]["loss"] == pytest.approx(losses(held[:-1, None], held[1:, None]).mean().item(), rel=1e-5)
    used = (len(stream) - 1) // 4 * 4
    by_window = losses(stream[:used].view(4, -1).T, stream[1 : used + 1].view(4, -1).T).split(16)
    np.testing.assert_allclose(read_metrics("a.reel")["loss"], [window.mean() for window in by_window], rtol=1e-5)


def test_the_last_part_of_a_text_is_the_validation_split():
    Path("t.txt").write_text("ab" * 45 + "z" * 10)
    data = prepared("t.txt")
    assert data.description.rows == {"train": 90, "validation": 10, "test": 0}
    assert {data.description.preprocessing.vocabulary[token] for token in data.tokens["validation"]} == {"z"}


def test_words_that_training_never_saw_are_unknown():
    Path("t.txt").write_text("a b " * 45 + "z " * 10)
    data = prepared("t.txt", {"data.tokens": "words"})
    assert data.description.preprocessing.vocabulary == ("<unk>", "a", "b")
    assert not data.tokens["validation"].any()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_text_reads_the_same_however_it_was_saved(encoding):
    text = "Le cœur a ses raisons que la raison ne connaît point, déjà à l'été.\n" * 9
    Path("clean.txt").write_text(text, encoding="utf-8")
    Path("other.txt").write_text(text, encoding=encoding, newline="\r\n")
    assert prepared("other.txt").description.fingerprint == prepared("clean.txt").description.fingerprint


def test_tiny_shakespeare_is_a_text_and_no_table():
    report = prepared(real("tinyshakespeare/input.txt")).description
    assert (sum(report.rows.values()), len(report.preprocessing.vocabulary)) == (1_115_394, 65)


@pytest.mark.parametrize(("lines", "words"), [(1, "too few for a window of 64"), (9, "too few for 64 streams")])
def test_a_text_too_short_for_its_window_is_refused(lines, words):
    with pytest.raises(InputError, match=words):
        train(prose(lines=lines), "a.reel", {"data.window": 64})


def test_dropout_between_layers_is_bit_for_bit_that_of_torchs_own_stack():
    stacked, own = StackedLSTM(5, 7, 3, 0.4), torch.nn.LSTM(5, 7, 3, dropout=0.4)
    own.load_state_dict(stacked.state_dict())
    states, results = torch.randn(6, 2, 5), []
    for layer in (stacked, own):
        torch.manual_seed(1)
        output, memory = layer(states, layer(states)[1])
        results.append([output, *memory, *torch.autograd.grad(output.sum(), list(layer.parameters()))])
    torch.testing.assert_close(*results, rtol=0, atol=0)
