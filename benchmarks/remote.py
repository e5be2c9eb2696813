"""How long a run of a million steps takes to open through ssh, against opening its file here.

xvfb-run -s "-screen 0 1280x720x24" python benchmarks/remote.py [STEPS [ROUNDS]]

It starts a real sshd on loopback, so both ends share this machine's cores. The run is made up as in long_runs.py, in
blocks of a second. "Cold" starts with no mirror, and "warm" opens the address again. Each time ends when the curves
have been painted, and each is taken in a new process. Baselines are off: only a local file has them, and loading
PyTorch for them would slow its first paint.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import trainreel.cli.main
from trainreel.cli.remote import connect

IDLE_MILLISECONDS = 1000


def show(start: str, place: str, command: str) -> None:
    """Do what `trainreel open` does, in its order, or open from the start page. Print when that began and ended."""
    is_remote, began = place.startswith("ssh://"), []
    link = connect(place, command) if is_remote and start == "launch" else None
    from PySide6.QtCore import QTimer
    from PySide6.QtWidgets import QApplication

    from trainreel.engine.remote.address import Address
    from trainreel.gui import app
    from trainreel.gui.panels.curves import CurvesPanel
    from trainreel.gui.plots.board import Board

    def open_from_start_page(opening, session) -> None:
        def press() -> None:
            began.append(time.time())
            session.open_address(Address.parse(place), command) if is_remote else session.open(file)

        file = app.ExperimentFile(Path(place))
        QTimer.singleShot(IDLE_MILLISECONDS, press)

    def painting(board, event) -> None:
        paint(board, event)
        if board.plots and board.window().session.experiment.runs:
            print(time.time(), *began, flush=True)
            QTimer.singleShot(0, QApplication.closeAllWindows)

    CurvesPanel._request_baselines = lambda panel: None
    paint, Board.paintEvent = Board.paintEvent, painting
    if start != "launch":
        app.carry_out = open_from_start_page
    app.launch(app.Opening(link=link, path=None if is_remote else Path(place)))


def seconds(start: str, place: object, command: str) -> float:
    launched = time.time()
    line = [sys.executable, __file__, "--show", start, str(place), command]
    printed = subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True, timeout=300).stdout
    ended, *began = map(float, printed.splitlines()[0].split())
    return ended - (began[0] if began else launched)


def main(steps: str = "1000000", rounds: str = "7") -> None:
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))
    from long_runs import make_up
    from sshd import TRAINREEL, Sshd

    with TemporaryDirectory() as name:
        folder, times = Path(name), defaultdict(list)
        os.environ.update({f"XDG_{kind}_HOME": str(folder / kind) for kind in ("CONFIG", "DATA", "STATE", "CACHE")})
        trainreel.train("example:digits", folder / "model.reel", {"stop.max_steps": 1})
        long = make_up(folder / "model.reel", folder / "long.reel", int(steps), runs=1)
        print(f"{int(steps):,} steps in {long.stat().st_size / 2**20:.0f} MB")
        server = Sshd(folder)
        os.environ["PATH"] = f"{server.bin}{os.pathsep}{os.environ['PATH']}"
        server.start()
        try:
            for _ in range(int(rounds)):
                for start in ("launch", "an open window"):
                    shutil.rmtree(folder / "CACHE" / "trainreel" / "remote", ignore_errors=True)
                    for way in ("local", "cold", "warm"):
                        place = long if way == "local" else f"ssh://box{long}"
                        times[start, way].append(seconds(start, place, TRAINREEL))
        finally:
            server.stop()
    for (start, way), taken in times.items():
        ratios = [own / local for own, local in zip(taken, times[start, "local"], strict=True)]
        ratio = f", {statistics.median(ratios):.2f} of local ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"from {start}, {way}: median {statistics.median(taken):.2f} s{ratio if way != 'local' else ''}")


if __name__ == "__main__":
    show(*sys.argv[2:]) if sys.argv[1:2] == ["--show"] else main(*sys.argv[1:])
