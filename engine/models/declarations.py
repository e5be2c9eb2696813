"""What a model file declares, as far as its text shows. Nothing is run, so a form can show it before any run."""

import ast
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from trainreel.engine.experiment.records import Code
from trainreel.engine.settings.knobs import MAX_KNOBS, is_knob, knob_key


@dataclass(frozen=True, kw_only=True)
class Declared:
    """What a user's code is expected to give a run. Only a run can tell for certain."""

    knobs: Mapping[str, float] = field(default_factory=dict)
    """The knobs' starting values, by key."""
    has_optimizer: bool = False
    has_data: bool = False
    has_loader: bool = False
    """Whether its own data comes in a DataLoader, which then sets the batch size."""

    def over(self, other: Self) -> Self:
        """Return both declarations merged. These knobs replace the other's, as an argument replaces a file's."""
        return type(self)(
            knobs=self.knobs or other.knobs,
            has_optimizer=self.has_optimizer or other.has_optimizer,
            has_data=self.has_data or other.has_data,
            has_loader=self.has_loader or other.has_loader,
        )


def declared_in(code: Code) -> Declared:
    try:
        trees = {name: ast.parse(text) for name, text in code.files.items()}
    except (SyntaxError, ValueError, RecursionError):  # a run will say what is wrong
        return Declared()
    top = dict(_bound_names(trees[code.entry])) if code.entry in trees else {}
    nodes = [node for tree in trees.values() for node in ast.walk(tree)]
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    is_lightning = any(_last_name(base) == "LightningModule" for each in classes for base in each.bases)
    methods = {node.name for each in classes for node in each.body if isinstance(node, ast.FunctionDef)}
    hooks = methods if is_lightning else set()
    makes_loader = any(isinstance(node, ast.Call) and _last_name(node.func) == "DataLoader" for node in nodes)
    has_data = "datasets" in top or "train_dataloader" in hooks
    return Declared(
        knobs=_literal_knobs(top.get("knobs")),
        has_optimizer="configure_optimizers" in {*top, *hooks},
        has_data=has_data,
        has_loader=has_data and makes_loader,
    )


def knobs_by_key(knobs: Any) -> dict[str, float]:
    """Return a user's dict of knobs by their keys, or nothing if a run would not take it."""
    if not isinstance(knobs, Mapping) or len(knobs) > MAX_KNOBS:
        return {}
    with suppress(TypeError, ValueError, AttributeError, OverflowError):
        found = {knob_key(name): float(value) for name, value in knobs.items() if not isinstance(value, bool | str)}
        if len(found) == len(knobs) and all(map(is_knob, found)) and all(map(math.isfinite, found.values())):
            return found
    return {}


def _bound_names(tree: ast.Module) -> Iterator[tuple[str, ast.expr | None]]:
    """Yield each name that the top level defines, imports or assigns, with the value if it is assigned."""
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            yield node.name, None
        elif isinstance(node, ast.ImportFrom):
            yield from ((alias.asname or alias.name, None) for alias in node.names)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            yield from ((target.id, node.value) for target in targets if isinstance(target, ast.Name))


def _literal_knobs(value: ast.expr | None) -> dict[str, float]:
    """Read `{"beta": 1.0}` or `dict(beta=1.0)`. Knobs that are computed are known only once a run has begun."""
    with suppress(TypeError, ValueError, RecursionError):
        if isinstance(value, ast.Call) and _last_name(value.func) == "dict" and not value.args:
            return knobs_by_key({keyword.arg: ast.literal_eval(keyword.value) for keyword in value.keywords})
        if value is not None:
            return knobs_by_key(ast.literal_eval(value))
    return {}


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""
