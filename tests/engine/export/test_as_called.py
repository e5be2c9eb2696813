"""Exports that take the arguments which a user's own step gave the model."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from called_models import Gpt, MaskedMean, PackedGru, Siamese, Vae, ragged
from torch import nn
from torch.utils.data import TensorDataset

from trainreel.cli.main import main
from trainreel.engine import InputError, export_weights, train
from trainreel.engine.errors import CheckFailed
from trainreel.engine.export import runnable
from trainreel.engine.export.as_called import CalledNetwork
from trainreel.engine.models.calls import describe_call, main_call, watching_calls


def export(model, step, name):
    """Export a model as `step(rows)` calls it, and run the lines that use the file."""
    described = []
    for rows in (2, 3, 5):
        with watching_calls(model.eval()) as calls:
            step(rows)
        described.append(describe_call(main_call(model, calls)))
    written = runnable.write_checked(CalledNetwork(model, described).ways(), Path(name), Path(name), lambda way: "{}")
    exec(written.usage, {})
    return written


def test_a_vae_gives_its_three_outputs_and_is_said_to_draw_noise():
    model, images = Vae(), torch.rand(7, 1, 4, 4)
    written = export(model, lambda rows: model(torch.rand(rows, 1, 4, 4)), "m.onnx")
    session = onnxruntime.InferenceSession("m.onnx")
    first, second = (session.run(["output_0", "output_1", "output_2"], {"input": images.numpy()}) for _ in range(2))
    assert [values.shape for values in first] == [(7, 1, 4, 4), (7, 2), (7, 2)]
    np.testing.assert_allclose(first[1], model(images)[1].detach(), atol=1e-5)
    assert not np.array_equal(first[0], second[0])
    assert "draws random numbers" in written.notes[0]


def test_a_file_that_scales_its_noise_wrongly_fails_the_check():
    class Louder(nn.Linear):
        def forward(self, x):
            return super().forward(x) + torch.randn(x.shape) * (2 if torch.compiler.is_exporting() else 1)

    model = Louder(2, 2)
    with pytest.raises(CheckFailed):
        export(model, lambda rows: model(torch.rand(rows, 2)), "m.pt2")


def test_dropout_that_stays_on_is_checked_by_its_seed_or_refused():
    class Uncertain(nn.Linear):
        def forward(self, x):
            return nn.functional.dropout(super().forward(x))

    model = Uncertain(2, 9)
    assert export(model, lambda rows: model(torch.rand(rows, 2)), "m.pt2").difference == 0
    with pytest.raises(InputError, match=r"training=self\.training"):
        export(model, lambda rows: model(torch.rand(rows, 2)), "m.onnx")


def test_a_gpt_with_tied_weights_takes_a_shorter_prompt_and_no_targets():
    model, prompt = Gpt(), torch.tensor([[3, 1, 4]])
    written = export(model, lambda rows: model(*torch.randint(11, (2, rows, 8))), "m.pt2")
    torch.testing.assert_close(torch.export.load("m.pt2").module()(prompt), model(prompt)[0])
    assert written.notes == ["The file is the model without its argument targets."]


def test_a_label_that_the_output_depends_on_stays_an_input():
    class Conditioned(nn.Embedding):
        def forward(self, x, labels=None):
            return x if labels is None else x + super().forward(labels)

    model, x, labels = Conditioned(3, 2), torch.rand(4, 2), torch.tensor([2, 0, 1, 1])
    export(model, lambda rows: model(torch.rand(rows, 2), labels=torch.arange(rows) % 3), "m.pt2")
    torch.testing.assert_close(torch.export.load("m.pt2").module()(x, labels), model(x, labels))


def test_inputs_are_named_by_their_parameters_and_outputs_by_their_keys():
    model, (a, b) = Siamese(), torch.rand(2, 6, 4)
    export(model, lambda rows: model(torch.rand(rows, 4), b=torch.rand(rows, 4), squared=True), "m.onnx")
    got = onnxruntime.InferenceSession("m.onnx").run(["distance", "linear"], {"a": a.numpy(), "b": b.numpy()})
    for values, expected in zip(got, model(a, b, squared=True).values(), strict=True):
        np.testing.assert_allclose(values, expected.detach(), atol=1e-5)


def test_a_dict_goes_in_without_its_label_and_its_texts():
    model = MaskedMean()

    def batch(rows):
        tokens = ragged(rows)[0]
        return {"tokens": tokens, "mask": tokens > 0}

    export(model, lambda rows: model(batch(rows) | {"label": torch.arange(rows), "file": ["a"] * rows}), "m.pt2")
    longer = batch(9)
    torch.testing.assert_close(torch.export.load("m.pt2").module()(longer), model(longer))


def test_packed_sequences_export_as_onnx_and_are_refused_as_pt2():
    model, (tokens, lengths) = PackedGru(), ragged(9)
    export(model, lambda rows: model(*ragged(rows)), "m.onnx")
    [got] = onnxruntime.InferenceSession("m.onnx").run(None, {"tokens": tokens.numpy(), "lengths": lengths.numpy()})
    np.testing.assert_allclose(got, model(tokens, lengths).detach(), atol=1e-5)
    with pytest.raises(InputError, match=r"packed sequences\. Export \.onnx"):
        export(model, lambda rows: model(*ragged(rows)), "m.pt2")


def test_batches_that_all_had_one_size_still_give_a_file_for_any():
    model, rows = nn.Linear(2, 3), torch.rand(9, 2)
    export(model, lambda _: model(torch.rand(4, 2)), "m.pt2")
    torch.testing.assert_close(torch.export.load("m.pt2").module()(rows), model(rows))


def test_a_python_number_that_changes_with_the_batch_is_refused():
    model = Siamese()
    with pytest.raises(InputError, match="argument squared changes from batch to batch"):
        export(model, lambda rows: model(*torch.rand(2, rows, 4), rows), "m.pt2")


def test_a_run_with_its_own_step_exports_as_that_calls_the_model_and_predicts_from_no_file(capsys):
    model, (a, b) = Siamese(), torch.rand(2, 30, 4)
    pairs = TensorDataset(a, b, torch.rand(30))

    def step(model, batch):
        return (model(batch[0], batch[1])["distance"] - batch[2]).square().mean()

    train(pairs, "a.reel", {"stop.max_steps": 2, "stop.restore_best": False}, model=model, training_step=step)
    for name in ("m.pt2", "m.safetensors"):
        assert export_weights("a.reel", name, model=Siamese())["largest_difference"] == 0
    torch.testing.assert_close(torch.export.load("m.pt2").module()(a, b), model(a, b))
    assert main(["predict", "a.reel", "new.csv", "--out", "p.csv"]) != 0
    assert "own code knows how data reaches its model" in capsys.readouterr().err


def test_a_run_whose_step_never_calls_forward_exports_only_its_weights():
    def step(model, batch):
        return model["decoder"](model["encoder"](batch[0])).square().mean()

    model = nn.ModuleDict({"encoder": nn.Linear(4, 2), "decoder": nn.Linear(2, 4)})
    train(TensorDataset(torch.rand(30, 4)), "a.reel", {"stop.max_steps": 2}, model=model, training_step=step)
    with pytest.raises(InputError, match="never calls the model's forward"):
        export_weights("a.reel", "m.onnx", model=model)
    assert export_weights("a.reel", "m.safetensors", model=model)["files"] == ["m.safetensors"]
