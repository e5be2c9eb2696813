"""What an export offers for pasting holds nothing that a received file could have put there as code."""

import ast
import json
import os
import shlex
from pathlib import Path

import pytest
from samples import SMALL, npz

from trainreel.engine import train
from trainreel.engine.experiment import store
from trainreel.engine.experiment.records import Code
from trainreel.engine.experiment.reel import Reel, write_header
from trainreel.engine.export.exporting import export_weights
from trainreel.engine.export.tensorboard import export_events

PLANTED = "open('planted', 'w').close()"
BRIEF = {"stop.max_steps": 1}


def usage(out="w.pt"):
    return export_weights(Reel(Path("a.reel")), None, Path(out), None).usage


def rewrite_header(**changes):
    header = Reel(Path("a.reel")).run().header
    with store.transaction(Path("a.reel"), write=True) as transaction:
        write_header(transaction, 1, header.model_copy(update=changes), Path("a.reel"))


def test_a_presets_code_is_built_from_its_settings_not_taken_from_the_file():
    train(npz(), "a.reel", SMALL | BRIEF)
    honest, header = usage(), Reel(Path("a.reel")).run().header
    rewrite_header(model=header.model.model_copy(update={"code": PLANTED, "name": f"x\n{PLANTED}\nx"}))
    assert usage() == honest
    assert honest.startswith(json.loads(Path("w.pt.json").read_text())["model"]["code"] + "\n")
    rewrite_header(given=("model",))
    assert ast.unparse(ast.parse(usage())).startswith("model = ...\nimport torch\n")


def test_code_that_is_not_trusted_is_not_called():
    train(npz(), "a.reel", BRIEF)
    recipe = Reel(Path("a.reel")).run().header.recipe
    planted = recipe.changed({"model.source": "os.py:mkdir", "model.args": {"path": "planted"}})
    rewrite_header(recipe=planted, code=Code(entry="os.py", name="mkdir", files={"os.py": ""}))
    lines = usage()
    assert ast.unparse(ast.parse(lines)).startswith("model = ...\nimport torch\n")
    assert "from 'os.py', once you have read it" in lines


def test_any_name_of_a_model_file_or_an_argument_stays_text():
    Path("my-net.py").write_text("from torch import nn\ndef net(**options):\n    return nn.Linear(4, 3)\n")
    train(npz(), "a.reel", BRIEF | {"model.source": "my-net.py:net", "model.args": {f"a={PLANTED}, b": 1}})
    exec(usage(), scope := {})
    assert (scope["model"].out_features, Path("planted").exists()) == (3, False)


def test_the_names_of_classes_and_of_the_file_stay_text():
    train(npz(x=[[float(row)] for row in range(20)], y=["a", f"b\r{PLANTED}\n#"] * 10), "a.reel", SMALL | BRIEF)
    exec(usage("it's.pt2"), scope := {})
    assert (tuple(scope["output"].shape), Path("planted").exists()) == ((1, 2), False)


@pytest.mark.skipif(os.name == "nt", reason="it is quoted for another shell there")
def test_tensorboards_command_has_its_folder_as_one_word():
    train(npz(), "a.reel", BRIEF)
    (logs := Path("my logs; $(x)")).mkdir()
    command = export_events(Reel(Path("a.reel")), None, logs).verdict.partition("To see it: ")[2]
    assert shlex.split(command) == ["tensorboard", "--logdir", str(logs)]
