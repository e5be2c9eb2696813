"""Model files as their authors keep them: inside packages, as scripts, and with config objects."""

import argparse
import inspect
import shutil
import sys
import threading
from pathlib import Path
from types import ModuleType

import cloudpickle
import pytest
import torch
from samples import notes_on_training, npz

from trainreel.cli.main import main
from trainreel.engine import InputError, export_weights, resume, train
from trainreel.engine.experiment.records import Code
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.models.code import gather_code, has_changed, running_code
from trainreel.engine.models.factories import user_model
from trainreel.engine.user_frames import USER_FILE

NET = """
from torch import nn

class Net(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(4, WIDTH), nn.Linear(WIDTH, 3))
"""
FEW = {"training.batch_size": 8, "stop.max_steps": 2}
PLAIN = f"WIDTH = 5\n{NET}"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def own_modules():
    return [name for name in sys.modules if name.partition(".")[0] in ("pkg", "pkg_sizes", "users_torch", "my-repo_1")]


def width_of(source, code=None):
    with running_code(code or gather_code(source), source) as module:
        return module.WIDTH


@pytest.fixture(autouse=True)
def _own_imports(monkeypatch):
    """Whatever a test imports from its own folder is forgotten afterwards."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "path_importer_cache", {})
    yield
    for name in own_modules():
        del sys.modules[name]


INITS = {"pkg/__init__.py": "from .models.net import Net", "pkg/models/__init__.py": "from .net import *"}
PACKAGES = {
    "up": {"pkg/models/net.py": "from ..layers import WIDTH", "pkg/layers.py": "WIDTH = 5"},
    "beside": {"pkg/net.py": "from .blocks import *", "pkg/blocks.py": "WIDTH = 5"},
    "by name": {"pkg/models/net.py": "from pkg.layers import WIDTH", "pkg/layers.py": "WIDTH = 5"},
    "inits": {"pkg/models/net.py": "from ..layers import WIDTH", "pkg/layers.py": "WIDTH = 5", **INITS},
    "next door": {"pkg/net.py": "from pkg_sizes import WIDTH", "pkg/__init__.py": "", "pkg_sizes.py": "WIDTH = 5"},
    "file of its name": {"pkg/net.py": "from pkg.a import WIDTH", "pkg/pkg.py": "", "pkg/a.py": "WIDTH = 5"},
    "library's name": {"torch/net.py": "from .a import WIDTH", "torch/a.py": "WIDTH = 5", "torch/__init__.py": ""},
    "no identifier": {"my-repo.1/net.py": "from .blocks import WIDTH", "my-repo.1/blocks.py": "WIDTH = 5"},
}


@pytest.mark.parametrize("files", PACKAGES.values(), ids=list(PACKAGES))
def test_a_model_in_a_package_is_stored_whole_and_its_usage_builds_it(files, monkeypatch):
    entry = next(iter(files))
    write({f"repo/{name}": text + (NET if name == entry else "") for name, text in files.items()})
    settings = FEW | {"model.source": f"repo/{entry}"}
    whole = train(npz(), "whole.reel", settings)
    train("data.npz", "a.reel", settings | {"stop.max_steps": 1})
    header = Reel(Path("a.reel")).run().header
    assert not has_changed(header.code, f"repo/{entry}")
    shutil.move("repo", "gone")
    assert resume("a.reel", {"stop.max_steps": 2})["weights_sha256"] == whole["weights_sha256"]
    assert export_weights("a.reel", "w.pt")["largest_difference"] == 0
    assert not own_modules()
    monkeypatch.chdir("gone")
    sys.path.append(str(Path.cwd()))
    exec(header.model.code, scope := {})
    scope["model"].load_state_dict(torch.load("../w.pt"))


@pytest.mark.parametrize(
    "imports",
    [
        "from blocks import WIDTH",
        "try:\n from .blocks import WIDTH\nexcept ImportError:\n from blocks import WIDTH",
        "from blocks import WIDTH\nif __name__ == '__main__':\n from ..other import run",
    ],
)
def test_a_file_that_needs_no_package_is_stored_from_its_own_folder(imports):
    write({"pkg/net.py": imports, "pkg/blocks.py": "WIDTH = 5", "pkg/__init__.py": "raise ValueError"})
    expected = Code(entry="net.py", name="", files={"net.py": imports, "blocks.py": "WIDTH = 5"})
    assert gather_code("pkg/net.py") == expected
    assert width_of("pkg/net.py") == 5


def test_code_that_was_stored_without_its_package_has_not_changed():
    write({"pkg/net.py": "from pkg.layers import WIDTH", "pkg/layers.py": "WIDTH = 5"})
    stored = Code(entry="net.py", name="", files={"net.py": "from pkg.layers import WIDTH"})
    sys.path.append(str(Path.cwd()))
    assert not has_changed(stored, "pkg/net.py")
    assert width_of("pkg/net.py", stored) == 5


@pytest.mark.parametrize(
    ("imports", "width"),
    [("from .layers import WIDTH", 5), ("from pkg.layers import WIDTH", 9), ("from pkg.new import WIDTH", 6)],
)
def test_an_installed_package_of_the_same_name_serves_only_what_it_has_and_is_put_back(imports, width):
    write({"pkg/net.py": imports, "pkg/layers.py": "WIDTH = 5", "pkg/new.py": "WIDTH = 6"})
    write({"site/pkg/__init__.py": "", "site/pkg/layers.py": "WIDTH = 9"})
    sys.path.append(str(Path("site").resolve()))
    import pkg.layers

    assert width_of("pkg/net.py") == width
    assert sys.modules["pkg.layers"] is pkg.layers


def test_a_neighbour_within_a_package_hides_no_library():
    net = "import yaml_like, filelock\nfrom .filelock import WIDTH\nfilelock.FileLock"
    write({"pkg/net.py": net, "pkg/filelock.py": "WIDTH = 5", "pkg/yaml_like.py": ""})
    assert width_of("pkg/net.py") == 5


def test_a_files_classes_keep_their_source_and_are_pickled_whole():
    config = (
        "from __future__ import annotations\nimport dataclasses\n@dataclasses.dataclass\nclass C:\n size: int = 5\n"
    )
    write({"pkg/net.py": "from .config import C\ndef size(): return C().size", "pkg/config.py": config})
    code = gather_code("pkg/net.py")
    shutil.rmtree("pkg")
    with running_code(code, "pkg/net.py") as module:
        pickled = cloudpickle.dumps((module.C(7), module.size))
        assert inspect.getsource(module.size).startswith("def size")
    config, size = cloudpickle.loads(pickled)
    assert (config.size, size()) == (7, 5)
    assert not cloudpickle.list_registry_pickle_by_value()


PARSER = "import argparse, sys; p = argparse.ArgumentParser(); p.add_argument('--output', default=5)\n"
STEP = "import torch; w = torch.ones(1, requires_grad=True); o = torch.optim.SGD([w], 0.1)\n"
COMMAND = ["trainreel", "train", "data.npz", "--out", "a.reel", "--set", "model.source=net.py"]


def replaced():
    parser = argparse.ArgumentParser
    return sys.argv, parser.error, parser.parse_args, torch.autograd.backward, torch.optim.Optimizer.__init__


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (PARSER + "args = p.parse_args()", "reads the command line"),
        (PARSER + "p.add_argument('data'); p.parse_known_args()", "reads the command line"),
        ("import sys\nWIDTH = int(sys.argv[1])", "reads the command line"),
        ("import sys\nif len(sys.argv) < 2: sys.exit(1)", "reads the command line"),
        ("import typer\ntyper.run(lambda: None)", "reads the command line"),
        (STEP + "while True: w.sum().backward(); o.step()", "trains"),
        (STEP + "while True: w.sum().backward()", "trains"),
    ],
)
def test_a_script_gets_one_message_with_its_line(script, words, monkeypatch, capsys):
    write({"net.py": script + NET})
    npz()
    monkeypatch.setattr(sys, "argv", COMMAND[:])
    before = replaced()
    assert main(COMMAND[1:]) == 2
    said = " ".join("".join(capsys.readouterr()).split())
    assert f"net.py {words} when it is imported (line 2 of net.py)" in said
    assert '`if __name__ == "__main__":`' in said
    assert "usage" not in said.lower()
    assert all(now is then for now, then in zip(replaced(), before, strict=True))
    assert sys.argv == COMMAND


@pytest.mark.parametrize(
    ("script", "argv"),
    [
        (PARSER + "WIDTH = p.parse_known_args()[0].output", COMMAND),
        (PARSER + "WIDTH = p.parse_args([]).output", COMMAND),
        (PARSER + "sys.argv = ['']; WIDTH = p.parse_args().output", COMMAND),
        (PARSER + "del sys.argv[1:]; WIDTH = p.parse_args().output", COMMAND),
        (PARSER + "try: p.parse_args()\nexcept SystemExit: WIDTH = 5", COMMAND),
        (PARSER + "WIDTH = p.parse_args().output", ["trainreel"]),
        (PARSER + "WIDTH = int(p.parse_args().output) + 1", ["mine.py", "--output", "4"]),
        (STEP + "w.sum().backward(); o.step(); WIDTH = 5", COMMAND),
    ],
)
def test_a_file_that_only_looks_like_a_script_runs_without_our_flags(script, argv, monkeypatch):
    write({"net.py": script})
    monkeypatch.setattr(sys, "argv", argv[:])
    assert width_of("net.py") == 5
    assert sys.argv == argv


@pytest.mark.parametrize("argv", [COMMAND, ["other.py", "--unknown"]])
def test_stored_code_is_never_refused_as_a_script(argv, monkeypatch):
    script = PARSER + STEP + "for _ in range(20): w.sum().backward(); o.step()\nWIDTH = p.parse_args().output"
    monkeypatch.setattr(sys, "argv", argv)
    assert width_of("net.py", Code(entry="net.py", name="", files={"net.py": script})) == 5


def test_other_threads_train_and_see_the_command_line_during_an_import(monkeypatch):
    seen = []

    def elsewhere():
        exec(STEP + "for _ in range(20): w.sum().backward(); o.step()", {})
        seen.extend(sys.argv)

    monkeypatch.setattr(sys, "argv", COMMAND)
    monkeypatch.setattr(sys, "other_thread", threading.Thread(target=elsewhere), raising=False)
    write({"net.py": "import sys\nsys.other_thread.start(); sys.other_thread.join(); WIDTH = len(sys.argv)"})
    assert width_of("net.py") == 1
    assert seen == COMMAND


def test_a_model_that_the_file_has_built_trains_and_resumes():
    write({"net.py": PLAIN + "model = Net()"})
    settings = FEW | {"model.source": "net.py:model"}
    whole = train(npz(), "whole.reel", settings)
    train("data.npz", "a.reel", settings | {"stop.max_steps": 1})
    resumed = resume("a.reel", {"stop.max_steps": 2})
    assert (resumed["weights_sha256"], notes_on_training(resumed)) == (whole["weights_sha256"], [])
    assert Reel(Path("a.reel")).run().header.model.code == "from net import model"
    with pytest.raises(InputError, match=r"already built.*name its class, Net"):
        train("data.npz", "b.reel", settings | {"model.args": {"width": 2}})


CONFIGURED = """
from dataclasses import dataclass
from torch import nn

@dataclass
class Sizes:
    outputs: int
    width: int

class Net(nn.Sequential):
    def __init__(self, config):
        super().__init__(nn.Linear(4, config.width), nn.Linear(config.width, config.outputs))
"""


def test_a_config_object_is_filled_from_the_data_and_the_arguments():
    write({"net.py": CONFIGURED})
    train(npz(), "a.reel", FEW | {"model.source": "net.py", "model.args": {"width": 7}})
    usage = Reel(Path("a.reel")).run().header.model.code
    assert usage == "from net import Net, Sizes\nmodel = Net(config=Sizes(outputs=3, width=7))"


@pytest.mark.parametrize(
    ("parameters", "given", "call"),
    [
        ("width", {"Width": 7}, "Net(width=7)"),
        ("width=1, Width=1", {"Width": 7}, "Net(Width=7)"),
        ("config", {"Width": 7}, "Net(config=NetConfig(width=7))"),
    ],
)
def test_an_argument_in_capitals_reaches_a_lower_case_parameter_unless_it_has_its_own(parameters, given, call):
    module = ModuleType("net")
    vars(module)[USER_FILE] = "net.py"
    exec(f"class NetConfig:\n def __init__(self, width): ...\ndef Net({parameters}): ...", vars(module))
    assert user_model(module, "Net", {}, given).code.endswith(call)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CONFIGURED, r"Sizes needs width. Set model.args to \{width = …\}"),
        (CONFIGURED.replace("@dataclass", ""), r"Net needs config.*def build\(\): return Net"),
    ],
)
def test_a_missing_argument_is_named_with_what_to_add(text, words):
    write({"net.py": text})
    with pytest.raises(InputError, match=words):
        train(npz(), "a.reel", FEW | {"model.source": "net.py"})
