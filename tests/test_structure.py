"""Rules about the source that import-linter and ruff cannot hold. Each is also seen to fail."""

import ast
import inspect
from pathlib import Path

import pytest

import trainreel
from trainreel.engine import summaries
from trainreel.engine.settings.tasks import TASKS

ROOT = Path(__file__).resolve().parents[1]
SOURCES = {
    path.relative_to(ROOT).as_posix(): path
    for folder in ("api", "cli", "engine", "gui", "resources")
    for path in sorted((ROOT / folder).rglob("*.py"))
}
MAY_KNOW_THE_TASK = ("engine/tasks/", "engine/data/", "engine/settings/tasks.py")
TELLTALE_FIELDS = {"classes", "vocabulary", "tokens", "verbatim", "target_columns", "class_rows"}
TASK_MODULES = {
    f"trainreel.engine.tasks.{name}" for name in ("classification", "regression", "language", "user_tensors")
}


def positional_fields(record):
    """Return the fields that a dataclass or a NamedTuple takes by position."""
    declared = " ".join(map(ast.unparse, [*record.decorator_list, *record.bases]))
    if not ("dataclass" in declared or "NamedTuple" in declared) or "kw_only=True" in declared:
        return []
    fields = []
    for statement in record.body:
        if isinstance(statement, ast.AnnAssign):
            text = ast.unparse(statement)
            if "KW_ONLY" in text:
                break
            if not any(mark in text for mark in ("ClassVar", "init=False", "kw_only=True")):
                fields.append(statement.target.id)
    return fields


def too_many_by_position(source):
    found = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef):
            names = [each.arg for each in (*node.args.posonlyargs, *node.args.args) if each.arg not in ("self", "cls")]
        else:
            names = positional_fields(node) if isinstance(node, ast.ClassDef) else []
        if len(names) > 5:
            found.append(node.name)
    return found


def asking_for_the_task(source):
    return [
        ast.unparse(node)
        for node in ast.walk(ast.parse(source))
        if (isinstance(node, ast.Constant) and node.value in TASKS)
        or (isinstance(node, ast.Attribute) and node.attr in TELLTALE_FIELDS and ast.unparse(node.value) != "self")
        or (isinstance(node, ast.ImportFrom) and node.module in TASK_MODULES)
    ]


def offenders(rule, names):
    return {name: found for name in names if (found := rule(SOURCES[name].read_text(encoding="utf-8")))}


def test_nothing_takes_more_than_five_arguments_by_position():
    assert offenders(too_many_by_position, SOURCES) == {}


def test_only_tasks_and_data_know_the_kind_of_task():
    others = [name for name in SOURCES if not name.startswith(MAY_KNOW_THE_TASK)]
    assert len(others) > 100
    assert offenders(asking_for_the_task, others) == {}


@pytest.mark.parametrize(
    ("rule", "source"),
    [
        (too_many_by_position, "def f(a, b, c, d, e, f): ..."),
        (too_many_by_position, "@dataclass\nclass C:\n" + "".join(f" {name}: int\n" for name in "abcdef")),
        (asking_for_the_task, "if task == 'regression': ..."),
        (asking_for_the_task, "if preprocessing.classes: ..."),
        (asking_for_the_task, "from trainreel.engine.tasks.language import Language"),
    ],
)
def test_a_rule_finds_what_breaks_it(rule, source):
    assert len(rule(source)) == 1


def test_public_functions_name_all_their_arguments_and_say_what_they_do():
    for name in trainreel.__all__:
        public = getattr(trainreel, name)
        assert inspect.getdoc(public)
        if inspect.isfunction(public):
            kinds = {parameter.kind for parameter in inspect.signature(public).parameters.values()}
            assert not kinds & {inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL}, name


def test_summaries_have_the_keys_that_their_types_declare(tmp_path):
    reel = tmp_path / "a.reel"
    trained = trainreel.train("example:spirals", reel, {"stop.max_steps": 3}, edits=[(1, "optimizer.rho", 0.8)])
    assert trained.keys() == summaries.RunSummary.__required_keys__
    assert trained["edits"][0].keys() == summaries.EditSummary.__required_keys__
    assert trainreel.verify(reel).keys() == summaries.VerifySummary.__required_keys__
    exported = trainreel.export_weights(reel, tmp_path / "a.safetensors")
    assert exported.keys() == summaries.ExportSummary.__required_keys__
