"""Presses random commands in the real window, also while the engine is busy, and checks that no run is lost.

python benchmarks/monkey.py [ACTIONS] [SEED]

It needs the test extra, and no display. It ends with an error, and the last actions, at the first fault.
"""

import os
import sys
from collections import Counter
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

from monkeying import Monkey
from PySide6.QtWidgets import QApplication
from pytestqt.qt_compat import qt_api
from pytestqt.qtbot import QtBot

from trainreel.gui.app import Collector, prepare
from trainreel.gui.worker.files import new_unsaved_path


def print_counts(title: str, counts: Counter[str]) -> None:
    print(f"\n{title}")
    for name, count in counts.most_common():
        print(f"{count:8,}  {name}")


def main(actions: str = "3000", seed: str = "0") -> None:
    with TemporaryDirectory() as home, chdir(home):
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
        os.environ |= {f"XDG_{kind}_HOME": str(Path(home, kind)) for kind in ("CONFIG", "DATA", "STATE", "CACHE")}
        os.environ |= {"HOME": home, "WIN_PD_OVERRIDE_LOCAL_APPDATA": home}
        if not new_unsaved_path("").is_relative_to(home):
            sys.exit("The monkey discards unsaved experiments, and cannot be kept away from yours on this system.")
        qt_api.set_qt_api("pyside6")
        application = QApplication([])
        prepare(application)
        Collector(application)
        monkey = Monkey(QtBot(None), int(seed), runs_sweeps=True)
        monkey.run(int(actions))
    print_counts("Pressed", monkey.pressed)
    print_counts("The window's phase at the time", monkey.phases)
    print_counts("Refusals that the window showed", monkey.errors_shown)
    print_counts("Checked", monkey.ledger.checked)
    print(f"\n{int(actions):,} actions with seed {seed}: no fault.")


if __name__ == "__main__":
    main(*sys.argv[1:])
