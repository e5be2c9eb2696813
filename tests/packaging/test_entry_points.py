"""`import trainreel` is the public API, and `python -m trainreel` the command."""

import subprocess
import sys
from importlib.metadata import version

import pytest
import typer

import trainreel
import trainreel.engine
from trainreel.cli.main import app


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120)


def test_importing_trainreel_loads_neither_torch_nor_qt():
    loaded = set(python("-c", "import sys, trainreel; print(*sys.modules)").stdout.split())
    assert "trainreel.engine" in loaded
    assert loaded & {"torch", "PySide6", "pyqtgraph"} == set()


def test_trainreel_has_the_public_names_of_its_engine():
    assert trainreel.__all__ == sorted([*trainreel.engine.__all__, "show", "watch"])
    for name in trainreel.engine.__all__:
        assert getattr(trainreel, name) is getattr(trainreel.engine, name)


@pytest.mark.parametrize("module", ["trainreel", "trainreel.cli"])
def test_running_the_module_is_the_command(module):
    assert python("-m", module, "--version").stdout.strip() == version("trainreel")
    refused = python("-m", module, "show", "missing.reel")
    assert refused.returncode == 2
    assert "no experiment file" in refused.stderr


def test_the_set_up_script_needs_a_display_only_to_open_the_window(bootstrap):
    assert typer.main.get_command(app).commands.keys() - bootstrap.HEADLESS_COMMANDS == {"open"}
