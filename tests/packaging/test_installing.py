import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from samples import ROOT


def test_a_built_wheel_trains_an_example_outside_the_checkout():
    for name in ("api", "cli", "docs", "gui", "engine", "resources"):
        shutil.copytree(ROOT / name, f"source/{name}")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "source")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "./source"], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", "site", *Path().glob("*.whl")], check=True)
    shutil.rmtree("source")
    # -S keeps the editable install's hook from loading, so only the wheel can provide the package.
    libraries = [str(Path("site").resolve()), *(entry for entry in sys.path if entry.endswith("site-packages"))]
    [script] = Path("site").glob("*/trainreel.exe" if os.name == "nt" else "bin/trainreel")
    # On Windows the script is a zip archive behind a launcher, which Python runs as it does any archive.
    command = [sys.executable, "-S", script, "train", "example:spirals", "--out", "a.reel", "--json"]
    finished = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONPATH": os.pathsep.join(libraries)})
    assert json.loads(finished.stdout)["epochs"] == 20
    for name in ("resources/icon.svg", "manual/index.md", "manual/images/window.png"):
        assert Path("site/trainreel", name).exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux needs system libraries")
def test_missing_libraries_that_cannot_be_installed_give_the_exact_command(bootstrap, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SystemExit, match=r"sudo apt-get install .* absent-package"):
        bootstrap.provide_qt({"libc.so.6": "libc6", "libabsent.so.9": "absent-package"})
    assert "libc6" not in bootstrap.missing_packages({"libc.so.6": "libc6"})


def test_a_checkout_without_links_is_told_how_to_get_them(bootstrap, monkeypatch):
    Path("trainreel").mkdir()
    Path("trainreel/engine").write_text("../../../engine")  # what git writes when core.symlinks is off
    monkeypatch.setattr(bootstrap, "LINKS", Path())
    with pytest.raises(SystemExit, match=r"core\.symlinks=true"):
        bootstrap.check([])


def test_pre_commit_runs_every_static_check(bootstrap):
    hooks = (ROOT / ".pre-commit-config.yaml").read_text()
    assert re.findall(r"entry: python packaging/bootstrap\.py check (\w+)", hooks) == list(bootstrap.STATIC_CHECKS)


def test_imports_that_go_the_wrong_way_break_every_contract():
    shutil.copytree(ROOT / "api", "trainreel")
    for name in ("cli", "gui", "engine", "resources"):
        shutil.copytree(ROOT / name, f"trainreel/{name}")
    shutil.copytree(ROOT / "docs", "trainreel/manual")
    shutil.copy(ROOT / "pyproject.toml", ".")
    wrong = {
        "engine/settings": "PySide6, torch, trainreel.gui.app, trainreel.engine.runs.live",
        "engine/data/tables": "trainreel.engine.data.loaders.sampler",
        "engine/training": "trainreel.engine.experiment.store",
        "gui/widgets": "trainreel.gui.window",
    }
    for folder, modules in wrong.items():
        Path(f"trainreel/{folder}/wrong.py").write_text(f"import {modules}")
    command = [shutil.which("lint-imports", path=Path(sys.executable).parent), "--no-cache"]
    assert "Contracts: 0 kept" in subprocess.run(command, capture_output=True, encoding="utf-8").stdout
