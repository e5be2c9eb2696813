"""Training speed in the window as a share of the speed without it. It needs a display; use xvfb-run.

python benchmarks/window_speed.py [FOLDER OF FASHION-MNIST'S IDX FILES] [EPOCHS] [ROUNDS]
"""

import json
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

FASHION = "/usr/share/datasets/fashion-mnist"
MLP = ["model.kind=mlp", "model.hidden=[256,128,100]", "training.batch_size=128"]


def trainreel(*arguments: object) -> str:
    command = [sys.executable, "-m", "trainreel.cli", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def main(data: str = FASHION, epochs: str = "10", rounds: str = "5") -> None:
    settings = [part for setting in [*MLP, f"stop.max_epochs={epochs}"] for part in ("--set", setting)]
    ratios, results = [], set()
    with TemporaryDirectory() as folder:
        out = Path(folder, "speed.reel")
        for _ in range(int(rounds)):
            speeds = []
            for command in (["train"], ["open", "--start", "--exit-when-done"]):
                trainreel(*command, data, "--out", out, *settings)
                run = json.loads(trainreel("show", out, "--json"))
                out.unlink()
                speeds.append(run["samples_per_second"])
                results.add((run["weights_sha256"], run["test"]["accuracy"]))
            ratios.append(speeds[1] / speeds[0])
            print(f"terminal {speeds[0]:,.0f} samples/s, window {speeds[1]:,.0f}: {ratios[-1]:.2f}", flush=True)
    print(f"window ÷ terminal: median {statistics.median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}")
    for digest, accuracy in results:
        print(f"weights {digest}, test accuracy {accuracy:.2%}")
    if len(results) > 1:
        sys.exit("The runs did not all end with the same weights.")


if __name__ == "__main__":
    main(*sys.argv[1:])
