"""The real window steering Lightning's and Hugging Face's trainers, which train in another process."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from samples import ROOT, steps_so_far

from trainreel.engine import read_metrics, read_summary

SCRIPT = """
import json, pathlib, time
import huggingface_loop, lightning_loop, lightning, transformers, trainreel.huggingface, trainreel.lightning

rates = {"lightning": [], "huggingface": []}

def spy(library, optimizer):
    def note(*_):
        rates[library].append(optimizer.param_groups[0]["lr"])
        time.sleep(0.01)
    optimizer.register_step_pre_hook(note)

class LightningSpy(lightning.Callback):
    def on_train_start(self, trainer, module):
        spy("lightning", trainer.optimizers[0])

class HuggingFaceSpy(transformers.TrainerCallback):
    def on_train_begin(self, *_, optimizer, **given):
        spy("huggingface", optimizer.optimizer)

callback = trainreel.lightning.WatchCallback("lightning.reel")
lightning_loop.fit(lightning_loop.Classifier(), callback, LightningSpy(), max_epochs=-1, enable_checkpointing=False)
callback = trainreel.huggingface.WatchCallback("huggingface.reel")
huggingface_loop.make_trainer(huggingface_loop.Classifier(), callback, HuggingFaceSpy(), max_steps=50_000).train()
pathlib.Path("rates.json").write_text(json.dumps(rates))
"""
SCHEDULES = {"lightning": lambda step: 0.1 * 0.99**step, "huggingface": lambda step: 0.1 * (1 - step / 50_000)}
"""The rate that each script's scheduler gives after a number of steps."""


@pytest.fixture
def script():
    """One process serves both libraries, since importing them takes longer than all the rest."""
    path = os.pathsep.join([str(ROOT / "tests" / "support"), os.environ.get("PYTHONPATH", "")])
    with subprocess.Popen([sys.executable, "-c", SCRIPT], env=os.environ | {"PYTHONPATH": path}) as process:
        yield process
        process.kill()


def edit_and_stop(app, file):
    app.drop_without_waiting(file)
    app.until(lambda: app.live)
    app.type("optimizer.learning_rate", 0.003)
    app.run_on(8)
    app.press("stop")
    app.settle()


def test_a_typed_rate_is_in_the_optimizer_from_the_logged_step_and_the_schedule_goes_on_from_it(script, launch, qtbot):
    for file in (f"{library}.reel" for library in SCHEDULES):
        qtbot.waitUntil(lambda file=file: script.poll() is not None or steps_so_far(file) > 2, timeout=300_000)
        edit_and_stop(launch(), file)
    assert script.wait(60) == 0
    for library, used in json.loads(Path("rates.json").read_text()).items():
        summary, own = read_summary(f"{library}.reel"), SCHEDULES[library]
        [edit] = summary["edits"]
        at = edit["step"]
        assert (summary["stop_reason"], used[at]) == ("stopped", 0.003)
        assert len(used) >= at + 3
        expected = [own(step) * (1 if step < at else 0.003 / own(at)) for step in range(len(used))]
        assert used == pytest.approx(expected, rel=1e-9, abs=0)
        assert read_metrics(f"{library}.reel")["learning_rate"].tolist() == used
