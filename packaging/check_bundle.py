"""Tries a built bundle with no Python on its PATH: the window trains an example, and the model is exported as ONNX.

python packaging/check_bundle.py [dist/trainreel]

It needs a display; on Linux, use xvfb-run.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory


def main(bundle: str = "dist/trainreel") -> None:
    program = Path(bundle, "trainreel.exe" if os.name == "nt" else "trainreel").resolve()
    for part in ("index.md", "images/window.png"):
        if not any(Path(bundle).rglob(f"trainreel/manual/{part}")):
            sys.exit(f"The bundle lacks the manual's {part}.")
    with TemporaryDirectory() as folder:
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "VIRTUAL"))}
        environment |= {"PATH": folder, "WIN_PD_OVERRIDE_LOCAL_APPDATA": folder}
        environment |= {f"XDG_{kind}_HOME": folder for kind in ("CONFIG", "DATA", "CACHE", "STATE")}

        def run(*arguments: str) -> str:
            return subprocess.check_output([program, *arguments], cwd=folder, env=environment, text=True, timeout=300)

        run("open", "example:digits", "--out", "digits.reel", "--start", "--exit-when-done")
        accuracy = json.loads(run("show", "digits.reel", "--json"))["validation"]["accuracy"]
        difference = json.loads(run("export", "digits.reel", "digits.onnx", "--json"))["largest_difference"]
        for out in ("digits.pt2", "digits.html", "digits.tfevents"):
            run("export", "digits.reel", out)
        Path(folder, "table.csv").write_text("größe;art\n" + "1,5;a\n2,5;b\n3,5;a\n" * 9, encoding="utf-8")
        run("train", "table.csv", "--out", "table.reel", "--set", "training.compile=true")
        run("verify", "table.reel")
    print(
        f"The window trained the digits to {accuracy:.1%}, and the ONNX file differs from the app by {difference:.1g}."
    )
    sys.exit(not (accuracy > 0.9 and difference < 1e-4))


if __name__ == "__main__":
    main(*sys.argv[1:])
