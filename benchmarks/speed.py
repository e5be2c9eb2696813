"""Trainreel's speed beside a plain PyTorch loop, Lightning and Keras, and with its window open.

pip install ".[benchmark]"
xvfb-run -s "-screen 0 1280x720x24" python benchmarks/speed.py

Each contender has a process of its own. They take turns, in a new order each round, and each ratio is between two
turns of one round. A contender that cannot start, for want of a package or a display, is left out.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from contenders import CONTENDERS, EARLIER
from workloads import WORKLOADS

PEERS = ("plain", "torch.compile", "lightning", "keras 1", "keras 32")
Round = dict[str, dict[str, Any]]


class Contender:
    def __init__(self, name: str, workload: str, device: str, cleanup: ExitStack) -> None:
        self._errors = cleanup.enter_context(TemporaryFile("w+"))  # noqa: SIM115
        command = [sys.executable, str(Path(__file__).with_name("contenders.py")), name, workload, device]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        self._process = cleanup.enter_context(subprocess.Popen(command, text=True, bufsize=1, **pipes))

    def train(self, epochs: int) -> dict[str, Any]:
        print(epochs, file=self._process.stdin)
        if answer := self._process.stdout.readline():
            return json.loads(answer)
        self._errors.seek(0)
        raise RuntimeError(self._errors.read().strip().rpartition("\n")[2])


def mode_of(contender: str) -> str:
    """Return the contender that trains in the same way, but with no window."""
    return contender.removesuffix(" window").removesuffix(" first")


def measure(workload: str, names: list[str], device: str, rounds: int, seconds: float) -> list[Round]:
    contenders, epochs, chance = {}, {}, random.Random(0)
    with ExitStack() as cleanup:
        for name in names:
            contender = Contender(name, workload, device, cleanup)
            try:
                contender.train(1)
                own = max(round(seconds * contender.train(1)["speed"] / WORKLOADS[workload].rows), 1)
            except RuntimeError as error:
                print(f"  {name} is left out: {error}")
            else:
                contenders[name], epochs[name] = contender, epochs.get(mode_of(name), own)
        # A mode and its window stay next to each other, since the machine's speed drifts.
        modes = dict.fromkeys(mode_of(name) for name in contenders)
        groups = [[name for name in contenders if mode_of(name) == mode] for mode in modes]
        orders = [
            [name for group in chance.sample(groups, len(groups)) for name in chance.sample(group, len(group))]
            for _ in range(rounds)
        ]
        return [{name: contenders[name].train(epochs[name]) for name in order} for order in orders]


def report(rounds: list[Round]) -> None:
    def line(title: str, values: list[float], style: str) -> None:
        print(
            f"  {title:<34}{statistics.median(values):>9{style}}   {min(values):{style}} to {max(values):{style}}",
            flush=True,
        )

    speeds = {name: [one[name]["speed"] for one in rounds] for name in CONTENDERS if name in rounds[0]}
    for name, values in speeds.items():
        line(f"{name}, samples/s", values, ",.0f")
    if "products" in speeds:
        line("products, GFLOP/s", [one["products"]["gflops"] for one in rounds], ",.0f")
    best, peer = (
        max((name for name in names if name in speeds), key=lambda name: statistics.median(speeds[name]), default="")
        for names in (("eager", "compiled"), PEERS)
    )
    pairs = [("eager", "plain"), ("compiled", "plain"), (best, peer), (best, "products")]
    pairs += [(mode, f"earlier {mode}") for mode in ("eager", "compiled")]
    for over, under in dict.fromkeys([*pairs, *((name, mode_of(name)) for name in CONTENDERS if "window" in name)]):
        if over in speeds and under in speeds:
            line(
                f"{over} ÷ {under}",
                [one / other for one, other in zip(speeds[over], speeds[under], strict=True)],
                ".2f",
            )
            if over.endswith("window"):
                line("  frames a second", [one[over]["frames"] for one in rounds], ".1f")
                if len({one[name]["weights"] for one in rounds for name in (over, under)}) > 1:
                    sys.exit("These runs did not all end with the same weights.")
    print(f"  The best mode is {best}, and the fastest peer is {peer or 'missing'}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=3, help="of each turn, in whole epochs")
    parser.add_argument("--earlier", default="", metavar="FOLDER", help="a checkout of another commit, to compare with")
    given = parser.parse_args()
    os.environ[EARLIER] = given.earlier
    for workload in given.workloads or [name for name in WORKLOADS if given.device == "cuda" or name != "resnet18"]:
        print(f"{workload} on {given.device}: the median and the range of {given.rounds} rounds", flush=True)
        report(measure(workload, given.contenders, given.device, given.rounds, given.seconds))


if __name__ == "__main__":
    main()
