"""A user's own language model on a text, in each of the usual signatures."""

import math
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch
from samples import prepared, prose
from torch import nn
from torch.nn.functional import cross_entropy

from trainreel.engine import InputError, export_weights, read_metrics, resume, train, verify
from trainreel.engine.data.loaders.text import PADDING, text_loader
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.models.token_calls import find_calling
from trainreel.engine.optim.trained import TrainedParts
from trainreel.engine.settings import recipe as recipes
from trainreel.engine.tasks import language
from trainreel.engine.tasks.base import make_task
from trainreel.engine.tasks.user_functions import UserFunctions
from trainreel.engine.training.evaluation import Evaluator

VOCABULARY = 28
TINY = {"training.batch_size": 4, "data.window": 8, "stop.max_steps": 3, "stop.restore_best": False}
STILL = TINY | {"optimizer.learning_rate": 0}

GPT = """
from dataclasses import dataclass
import torch
from torch import nn
from torch.nn import functional as F


@dataclass
class GPTConfig:
    block_size: int = 1024
    vocab_size: int = 50304
    n_embd: int = 768


class GPT(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.wte = nn.Embedding(config.vocab_size, config.n_embd)
        self.wpe = nn.Embedding(config.block_size, config.n_embd)
        self.attention = nn.Linear(config.n_embd, 3 * config.n_embd)
        self.drop = nn.Dropout(0.1)
        self.head = nn.Linear(config.n_embd, config.vocab_size, bias=False)
        self.head.weight = self.wte.weight

    def forward(self, idx, targets=None):
        x = self.drop(self.wte(idx) + self.wpe(torch.arange(idx.size(1), device=idx.device)))
        x = x + F.scaled_dot_product_attention(*self.attention(x[:, None]).chunk(3, -1), is_causal=True)[:, 0]
        if targets is None:
            return self.head(x[:, [-1], :]), None
        logits = self.head(x)
        return logits, F.cross_entropy(logits.view(-1, logits.size(-1)), targets.view(-1), ignore_index=-1)
"""


@pytest.fixture(autouse=True)
def _short_samples(monkeypatch):
    monkeypatch.setitem(language._GENERATED_TOKENS, "characters", 40)


class Attention(nn.Module):
    def __init__(self, batch_first=True, masked=True, wrap=lambda logits: logits, outputs=VOCABULARY):
        super().__init__()
        self.embed, self.head = nn.Embedding(VOCABULARY, 8), nn.Linear(8, outputs)
        self.attend = nn.MultiheadAttention(8, 1, batch_first=batch_first)
        self.masked, self.wrap = masked, wrap

    def forward(self, tokens):
        x, length = self.embed(tokens), tokens.shape[int(self.attend.batch_first)]
        mask = torch.ones(length, length, dtype=torch.bool, device=x.device).triu(1) if self.masked else None
        return self.wrap(self.head(x + self.attend(x, x, x, attn_mask=mask)[0]))


class Recurrent(nn.Module):
    def __init__(self, kind=nn.GRU, **options):
        super().__init__()
        self.embed, self.rnn = nn.Embedding(VOCABULARY, 8), kind(8, 16, **options)
        self.head = nn.Linear(32 if self.rnn.bidirectional else 16, VOCABULARY)

    def forward(self, x, hidden=None):
        states, hidden = self.rnn(self.embed(x), hidden)
        return self.head(states), hidden


class WordModel(Recurrent):
    """As in PyTorch's examples: a first memory of its own, and flat log-probabilities."""

    def init_hidden(self, streams):
        return torch.ones(1, streams, 16)

    def forward(self, x, hidden):
        logits, hidden = super().forward(x, hidden + 0)
        return logits.view(-1, VOCABULARY).log_softmax(1), hidden


def notes(run):
    return " ".join(note["text"] for note in run["notes"])


def held_out():
    return torch.tensor(prepared(prose(lines=8)).tokens["validation"]).long()


def loss_by_windows(logits_of, tokens):
    windows = zip(tokens[:-1].split(8), tokens[1:].split(8), strict=True)
    return sum(cross_entropy(logits_of(x), y, reduction="sum").item() for x, y in windows) / (len(tokens) - 1)


@pytest.mark.parametrize(
    ("options", "layout"),
    [
        ({}, "(batch, window)"),
        ({"batch_first": False}, "(window, batch)"),
        ({"outputs": 32}, "(batch, window)"),
        ({"wrap": lambda logits: {"loss": None, "logits": logits}}, "(batch, window)"),
        ({"wrap": lambda logits: SimpleNamespace(logits=logits)}, "(batch, window)"),
        ({"wrap": lambda logits: (logits.flatten(0, 1), None)}, "(batch, window)"),
        ({"wrap": lambda logits: logits.softmax(-1)}, "(batch, window)"),
    ],
)
def test_a_model_without_memory_gets_the_axes_that_it_was_written_for(options, layout):
    model = Attention(**options)
    run = train(prose(lines=8), "a.reel", STILL, model=model)
    model.wrap, axis = lambda logits: logits, int(layout == "(window, batch)")
    expected = loss_by_windows(lambda x: model(x.unsqueeze(axis)).squeeze(axis), held_out())
    assert run["validation"]["perplexity"] == pytest.approx(math.exp(expected), rel=1e-5)
    assert f"tokens as {layout}" in notes(run)
    assert len(Reel(Path("a.reel")).run().measurements[-1].text) == 41


@pytest.mark.parametrize(
    "build", [Recurrent, lambda: Recurrent(nn.LSTM), lambda: Recurrent(nn.LSTM, batch_first=True), WordModel]
)
def test_a_memory_goes_on_from_window_to_window_and_through_a_resume(build):
    def seeded():
        torch.manual_seed(0)
        return build()

    model, tokens = seeded(), held_out()
    whole = train(prose(lines=8), "whole.reel", TINY, model=model)
    first = model.init_hidden(1) if build is WordModel else None
    logits = model(tokens[:-1].unsqueeze(int(not model.rnn.batch_first)), first)[0].view(-1, VOCABULARY)
    assert whole["validation"]["loss"] == pytest.approx(cross_entropy(logits, tokens[1:]).item(), rel=1e-5)
    train(prose(lines=8), "a.reel", TINY | {"stop.max_steps": 2}, model=seeded())
    assert resume("a.reel", {"stop.max_steps": 3}, model=build())["weights_sha256"] == whole["weights_sha256"]


def test_a_model_with_memory_exports_its_own_probabilities():
    model, tokens = WordModel(), held_out()[:24].view(3, 8)
    train(prose(lines=8), "a.reel", TINY, model=model)
    export_weights("a.reel", "a.pt2", model=model)
    with Path("a.pt2").open("rb") as file:
        exported = torch.export.load(file).module()
    expected = model(tokens.T, model.init_hidden(3))[0].exp().view(8, 3, -1).transpose(0, 1)
    torch.testing.assert_close(exported(tokens), expected)


def test_a_gpt_file_is_sized_by_its_config_resumes_and_exports_every_position():
    Path("gpt.py").write_text(GPT)
    settings = TINY | {"model.source": "gpt.py:GPT", "model.args": {"n_embd": 8}}
    whole = train(prose(lines=8), "whole.reel", settings)
    train(prose(lines=8), "a.reel", settings | {"stop.max_steps": 2})
    assert resume("a.reel", {"stop.max_steps": 3})["weights_sha256"] == whole["weights_sha256"]
    export_weights("a.reel", "a.onnx")
    export_weights("a.reel", "a.pt")
    tokens = held_out()[:24].view(3, 8)
    exec(GPT, scope := {"__name__": __name__})
    model = scope["GPT"](scope["GPTConfig"](8, VOCABULARY, 8)).eval()
    model.load_state_dict(torch.load("a.pt"))
    [answers] = onnxruntime.InferenceSession("a.onnx").run(None, {"input": tokens.numpy()})
    np.testing.assert_allclose(answers, model(tokens, tokens)[0].softmax(-1).detach(), atol=1e-5)


def test_generated_text_goes_on_from_the_whole_window():
    Path("t.txt").write_text("aab" * 300)  # the token after an "a" depends on the one before it

    class Pairs(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Parameter(30 * torch.tensor([[0.0, 1], [1, 0], [1, 0], [1, 0]]))

        def forward(self, x):
            return self.table[2 * nn.functional.pad(x, (1, 0), value=1)[:, :-1] + x]

    train("t.txt", "a.reel", STILL, model=Pairs())
    assert Reel(Path("a.reel")).run().measurements[-1].text == ("aab" * 14)[:41]


def mixing(logits):
    return logits + logits.mean((0, 1))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"masked": False}, "depends on later tokens.*causal mask"),
        ({"masked": False, "batch_first": False}, "depends on later tokens"),
        ({"wrap": mixing}, "depends on the others"),
        ({"wrap": lambda logits: logits[:, -1]}, "gives 3×28 values for 3×8 tokens"),
        ({"outputs": 20}, "gives 20 logits.*vocabulary is 28"),
        ({"wrap": lambda logits: logits.bdoy}, r"bdoy.*line \d+ of test_own_language_model.py"),
    ],
)
def test_what_cannot_be_a_language_model_is_refused_with_its_cause(options, words):
    with pytest.raises(InputError, match=words):
        train(prose(lines=8), "a.reel", TINY, model=Attention(**options))


def test_a_model_with_memory_that_sees_ahead_still_trains_and_is_told_so():
    assert "depends on later tokens" in notes(
        train(prose(lines=8), "a.reel", TINY, model=Recurrent(bidirectional=True))
    )


def test_weights_that_start_at_zero_hide_nothing_from_the_check_and_stay_zero():
    model = Attention(batch_first=False)
    nn.init.zeros_(model.head.weight)
    found = find_calling(model, 8, VOCABULARY, torch.device("cpu"))
    assert (found.calling.layout, found.fault) == ("(window, batch)", "")
    assert model.training
    assert not model.head.weight.any()


def test_a_run_by_the_first_rules_keeps_its_axes(monkeypatch):
    shapes = set()

    class Bigram(nn.Embedding):
        def forward(self, x, targets=None):
            shapes.add(tuple(x.shape))
            return super().forward(x), None

    with monkeypatch.context() as patch:
        patch.setattr(recipes, "NEWEST_CODE_RULES", 1)
        train(prose(lines=8), "a.reel", TINY, model=Bigram(VOCABULARY, VOCABULARY))
    assert verify("a.reel", model=Bigram(VOCABULARY, VOCABULARY))["verified"]
    assert (8, 4) in shapes
    assert (4, 8) not in shapes
    assert len(read_metrics("a.reel")["perplexity"]) == 3


def test_a_users_step_gets_whole_int64_windows_and_every_token_weighs_the_same():
    prose("t.txt", lines=120)
    data = prepared("t.txt", {"data.window": 64, "data.validation_fraction": 0.4})
    model = nn.Embedding(VOCABULARY, VOCABULARY)

    def step(model, batch):
        assert all(side.dtype == torch.int64 and side.is_contiguous() for side in batch)
        tokens, following = batch
        assert torch.equal(tokens[:, 1:], following[:, :-1])
        return cross_entropy(model(tokens).flatten(0, 1), following.view(-1), ignore_index=-1)

    task = make_task(data.description, recipes.Recipe(), UserFunctions(training_step=step))
    loader = text_loader(data, 4, 64, task.device)
    assert (loader.splits["validation"][1] == PADDING).any()
    evaluator = Evaluator(TrainedParts(model), task, loader, 64, begin_batch=int)
    found = evaluator.evaluate("validation", lambda *_: None, keep=task.sample_losses)
    tokens = torch.tensor(data.tokens["validation"]).long()
    expected = cross_entropy(model(tokens[:-1]), tokens[1:]).item()
    assert found.metrics == pytest.approx({"loss": expected, "perplexity": math.exp(expected)}, rel=1e-5)
    assert np.average(found.kept[0], weights=found.kept[1]) == pytest.approx(expected, rel=1e-5)
