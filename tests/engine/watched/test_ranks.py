"""Under DDP, rank 0 records, and every rank obeys at one step."""

import json
import os
import socket
import sys
from pathlib import Path

import psutil
import pytest
from loops import REEL, edit, send, wait_until
from samples import ROOT

import trainreel
from trainreel.engine.experiment.following import Request
from trainreel.engine.experiment.reel import Reel

RATE = "optimizer.learning_rate"


@pytest.fixture
def script():
    if sys.platform != "linux":
        pytest.skip("the script forks its second rank")
    with socket.create_server(("127.0.0.1", 0)) as free:
        command = [sys.executable, ROOT / "tests" / "support" / "watched_ranks.py", str(free.getsockname()[1])]
    process = psutil.Popen(command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    yield process
    if process.poll() is None:
        for member in (*process.children(), process):
            member.kill()
        process.wait()


def test_edits_a_pause_a_roll_back_and_a_stop_reach_both_ranks_at_one_step(script):
    wait_until(lambda: REEL.path.exists() and REEL.live_runs() and REEL.run().outcome.steps > 20, 120)
    send(edit(RATE, 0.5))
    [bad] = wait_until(lambda: REEL.run().edits)
    wait_until(lambda: REEL.run().outcome.steps > bad.step)
    send("pause")
    wait_until(lambda: REEL.run().outcome.paused)
    send(Request(command="roll_back", step=bad.step, changes={RATE: 0.001}))
    wait_until(lambda: REEL.live_runs() == [2])
    send("step")
    wait_until(lambda: REEL.run().outcome.saved_step == bad.step + 1)
    send("proceed")
    wait_until(lambda: REEL.run().outcome.steps > bad.step + 1)
    send("stop")

    alone = Reel(Path("alone.reel"))
    wait_until(lambda: alone.path.exists() and alone.live_runs())
    send(edit(RATE, 0.5), reel=alone)
    [refusal] = wait_until(lambda: alone.run().notes)
    Path("done").touch()
    assert script.wait(60) == 0
    assert "Call it on every rank" in refusal.text
    assert not alone.run().edits

    first, second = (json.loads(Path(f"{rank}.json").read_text()) for rank in (0, 1))
    assert first == second
    old, new = (trainreel.read_summary("run.reel", run=number)["steps"] for number in (1, 2))
    assert first["rates"] == [0.01] * bad.step + [0.5] * (old - bad.step) + [0.001] * (new - bad.step)
    assert REEL.run().metadata.ranks == 2
