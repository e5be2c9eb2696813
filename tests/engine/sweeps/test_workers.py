"""Real worker processes. Each costs seconds, so a test checks several things."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from thread_worker import use_thread_worker

import trainreel
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.settings.plan import Plan
from trainreel.engine.settings.recipe_files import save_recipe
from trainreel.engine.settings.sweeps import Sweep
from trainreel.engine.sweeps.crew import fitting_workers
from trainreel.engine.sweeps.sweeper import Sweeper

REEL = Reel(Path("a.reel"))
SCRIPT = """
import json, sys
from pathlib import Path
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.sweep_overview import sweep_json
from trainreel.engine.settings.sweeps import Sweep
from trainreel.engine.sweeps.sweeper import Sweeper

sweep = Sweep.model_validate_json(Path("sweep.json").read_text())
report = Sweeper(Path("a.reel"), lambda event: None, jobs=json.loads(sys.argv[1]), trust_code=True).start(sweep)
if report:
    print(json.dumps(sweep_json(report, Reel(Path("a.reel"))) | {"torch": "torch" in sys.modules}))
"""
MODEL = """
import os, signal
from pathlib import Path
from torch import nn

class Net(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(3, 8), nn.Dropout(0.2), nn.Linear(8, 3))
        self.calls = 0
        Path(f"{os.getpid()}.worker").touch()
        print("what a model prints is no message")

    def forward(self, x):
        self.calls += self.training
        if self.calls == 9 and Path("die").exists():
            try:
                Path("die").unlink()
            except FileNotFoundError:
                pass
            else:
                os.kill(os.getpid(), signal.SIGKILL)
        return super().forward(x)
"""


def script(sweep, jobs):
    Path("sweep.json").write_text(sweep.model_dump_json())
    Path("script.py").write_text(SCRIPT)
    return ["script.py", json.dumps(jobs)]


def assert_as_alone(sweep):
    runs = REEL.runs()
    assert len(runs) == sweep.run_count
    for run in runs:
        settings = {"training.seed": run.header.recipe.training.seed, "training.max_steps_per_second": "off"}
        save_recipe(sweep.recipe, Path("alone.toml"))
        alone = trainreel.train("alone.toml", "alone.reel", settings, trust_code=True)
        assert (run.outcome.weights_sha256, run.header.plans[0].threads) == (
            alone["weights_sha256"],
            alone["plan"]["threads"],
        )


def until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.skipif(os.name == "nt", reason="the model kills its process with a POSIX signal")
def test_a_dead_worker_fails_its_run_alone_and_a_killed_sweep_resumes(table, monkeypatch):
    Path("net.py").write_text(MODEL)
    Path("die").touch()
    recipe = table({"training.max_steps_per_second": 10}).changed({"model.source": Path("net.py:Net").absolute()})
    sweep = Sweep.read(recipe, seeds=4)
    with subprocess.Popen([sys.executable, *script(sweep, 2)], stdout=subprocess.PIPE) as process:
        try:
            until(lambda: REEL.path.exists() and len(REEL.run_ids()) == 4 and any(map(has_failed, REEL.runs())))
            workers = psutil.Process(process.pid).children()
        finally:
            process.kill()
    until(lambda: all(map(has_ended, workers)))
    (failed,) = filter(has_failed, REEL.runs())
    assert "worker process was killed" in failed.outcome.message
    assert REEL.run(4).outcome.stop_reason == "interrupted"
    assert len(list(Path().glob("*.worker"))) >= 2
    use_thread_worker(monkeypatch)
    assert Sweeper(REEL.path, lambda event: None, trust_code=True).start(sweep).best.scores.count == 4
    assert_as_alone(sweep)


def has_failed(run):
    return run.outcome.stop_reason == "failed"


@pytest.mark.skipif(os.name == "nt", reason="Windows has no loopback interface by name to keep the ranks on")
def test_two_ranks_give_the_weights_of_runs_alone_also_where_those_take_several_threads(table):
    wide = {"model.hidden": [900, 900], "training.batch_size": 72, "stop.max_epochs": 4}
    sweep = Sweep.read(table(wide | {"training.max_steps_per_second": 5}), seeds=2)
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *meeting, *script(sweep, None)]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=400, env=os.environ | loopback)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["finished"]
    assert_as_alone(sweep)


@pytest.mark.parametrize(
    ("device", "threads", "memory", "fitting"),
    [("cpu", 1, 1, 8), ("cpu", 3, 1, 2), ("cpu", 16, 1, 1), ("cpu", 1, 20, 4), ("cuda", 1, 1, 2), ("cuda:1", 1, 1, 1)],
)
def test_there_is_a_worker_for_each_core_or_gpu_that_memory_allows(monkeypatch, device, threads, memory, fitting):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(8), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=100))
    header = SimpleNamespace(plans=[Plan.model_construct(device=device, threads=threads)])
    assert fitting_workers(SimpleNamespace(header=header, gpus=2, memory=memory)) == fitting
