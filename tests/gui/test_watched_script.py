"""The real window steering a real script, which trains with `trainreel.watch` in another process."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.numpy import load_file
from samples import steps_so_far

from trainreel.engine.experiment.events import PAUSED
from trainreel.engine.experiment.reel import Reel

SCRIPT = """
import json, time, torch, trainreel

torch.manual_seed(0)
model, inputs = torch.nn.Linear(4, 1), torch.randn(8, 4)
optimizer = torch.optim.RMSprop(model.parameters(), lr=0.001, alpha=0.99, eps=1e-8, momentum=0.5)
seen = []

def note(optimizer, args, kwargs):
    group = {name: value for name, value in optimizer.param_groups[0].items() if name != "params"}
    seen.append(group | dict(run.knobs) | {"bias": model.bias.item()})

with trainreel.watch("a.reel", model, optimizer, knobs={"beta": 1.0}) as run:
    optimizer.register_step_pre_hook(note)
    while not run.stopping:
        optimizer.zero_grad()
        loss = run.knobs["beta"] * (model(inputs) - 100).square().mean()
        loss.backward()
        optimizer.step()
        run.step(loss=loss)
        if len(seen) == 2:
            run.validation(loss=loss)
        time.sleep(0.01)
with open("seen.json", "w") as file:
    json.dump(seen, file)
"""
EDITS = {
    "optimizer.learning_rate": ("lr", 0.001, 0.002),
    "optimizer.rho": ("alpha", 0.99, 0.9),
    "optimizer.epsilon": ("eps", 1e-8, 1e-6),
    "optimizer.momentum": ("momentum", 0.5, 0.25),
    "optimizer.weight_decay": ("weight_decay", 0, 0.01),
    "knobs.beta": ("beta", 1, 2),
}
"""For each setting: the script's name for it, its first value, and the value that is typed."""


@pytest.fixture
def script():
    Path("loop.py").write_text(SCRIPT)
    with subprocess.Popen([sys.executable, "loop.py"]) as process:
        yield process
        process.kill()


def test_the_window_edits_pauses_steps_rolls_back_and_stops_a_script_and_exports_its_weights(script, app):
    app.until(lambda: steps_so_far("a.reel") > 2)
    app.drop_without_waiting("a.reel")
    app.until(lambda: app.live)
    for key, (_, _, typed) in EDITS.items():
        app.type(key, typed)
    app.type("training.display_period", 3)
    app.run_on(9)
    app.press("pause")
    app.until(lambda: app.session.activity == PAUSED and app.timeline.commands)
    paused_at = app.timeline.commands[0].step
    app.press("step")
    app.until(lambda: app.steps == paused_at + 1)
    first = app.timeline
    edited_at = {edit.setting: edit.step for edit in first.edits}
    assert all(end % 3 == 0 for end in first.rows.ends[:-1] if end > edited_at["training.display_period"])
    assert first.rows.complete >= 2

    back_to = edited_at["optimizer.learning_rate"]  # an edit has a snapshot taken
    app.session.experiment.pick(back_to)
    app.click(app.window.curves.branch)
    dialog = app.dialog()
    app.until(dialog.go.isEnabled)
    assert (dialog.snapshot.currentData(), "not an exact replay" in dialog.explanation.text()) == (back_to, True)
    app.fill(dialog.changes["optimizer.learning_rate"], 0.0005)
    app.click(dialog.go)
    app.until(lambda: app.live and app.live.run.id == 2 and app.window.commands.proceed.isEnabled())
    app.press("proceed")
    app.until(lambda: app.steps > back_to)
    app.press("stop")
    app.settle()
    assert script.wait(60) == 0

    seen = json.loads(Path("seen.json").read_text())
    before, after = seen[: paused_at + 1], seen[paused_at + 1 :]
    for key, (name, original, typed) in EDITS.items():
        expected = [original] * edited_at[key] + [typed] * (len(before) - edited_at[key])
        assert [step[name] for step in before] == pytest.approx(expected, rel=1e-12, abs=0), key
    assert after[0] == seen[0] | {"lr": 0.0005, "bias": seen[back_to]["bias"]}
    assert [Reel(Path("a.reel")).run(run).outcome.steps for run in (1, 2)] == [paused_at + 1, back_to + len(after)]
    assert [note.command for note in first.commands] == ["pause", "step"]

    layers = app.window.layers
    app.window.stages.open(layers)
    app.until(lambda: layers.is_showing_content)
    assert layers.measure.currentData() == "weight_norm"
    assert list(layers.history) == Reel(Path("a.reel")).snapshot_steps(2)
    app.press("export")
    dialog = app.dialog()
    formats = dialog.format.model()
    offered = [dialog.format.itemData(row) for row in range(formats.rowCount()) if formats.item(row).isEnabled()]
    assert (offered, dialog.best.isChecked()) == ([".safetensors", ".pt", ".h5"], True)
    app.click(dialog.export)
    app.answer("best.safetensors")
    app.until(dialog.usage.isVisible)
    assert load_file("best.safetensors")["bias"].item() == seen[2]["bias"]
    dialog.reject()
