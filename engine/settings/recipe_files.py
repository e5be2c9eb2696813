"""Recipes as TOML or JSON files, and the recipe that a command's SOURCE stands for."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from trainreel.engine.errors import InputError, suggestion
from trainreel.engine.files import read_text, replacing
from trainreel.engine.settings.catalog import PATH_KEYS, SECTIONS
from trainreel.engine.settings.fixes import RELABEL
from trainreel.engine.settings.plan import Plan
from trainreel.engine.settings.recipe import Edit, Recipe
from trainreel.engine.settings.sections import ModelSettings
from trainreel.resources import EXAMPLE_RECIPES

VERSION = 1
MAX_BYTES = 16 * 2**20
RECIPE_SUFFIXES = (".toml", ".json")
EXAMPLE_PREFIX = "example:"
EXAMPLES = {
    "digits": "Tell 1,797 handwritten digits apart. Ten classes.",
    "diabetes": "Predict a disease's progress from ten measurements. Regression.",
    "spirals": "Untangle three spirals. It crawls until you give it momentum.",
}


def recipe_for(source: str | Path | None, changes: Mapping[str, Any]) -> Recipe:
    """Return the recipe for a recipe file, data, `file.py:name` or `example:NAME`, with the changes made.

    Paths in `changes` are relative to the working directory.
    """
    if source is None:
        recipe = Recipe()
    elif name := example_name(str(source)):
        recipe = load_recipe(EXAMPLE_RECIPES / f"{name}.toml")
    elif Recipe().changed({"model.source": source}).model.is_code:
        recipe = Recipe().changed({"model.source": source})
    elif Path(source).suffix.lower() in RECIPE_SUFFIXES and not _holds_rows(Path(source)):
        recipe = load_recipe(Path(source))
    else:
        recipe = Recipe().changed({"data.path": source})
    return anchored(recipe.changed(changes), Path.cwd())


def names_own_data(source: str | Path, recipe: Recipe) -> bool:
    """Return whether the source that gave this recipe is the user's data, rather than a recipe, code or an example."""
    return data_paths(recipe).get("data.path") == os.path.normpath(Path.cwd() / Path(source).expanduser())


def preferring_tuned(recipe: Recipe) -> Recipe:
    """Return the recipe with the tuned preset, unless it names one. The window starts a person's own data so."""
    return recipe if recipe.is_set("training.preset") else recipe.changed({"training.preset": "tuned"})


def names_code(source: str, changes: Mapping[str, Any]) -> bool:
    """Return whether the user named the model's source directly, rather than through a recipe file."""
    return ModelSettings(source=source or None).is_code or any(key.strip().lower() == "model.source" for key in changes)


def example_name(location: str) -> str | None:
    """Return the name in `example:NAME`, or None for any other location. An unknown name raises `InputError`."""
    if not location.lower().startswith(EXAMPLE_PREFIX):
        return None
    name = location[len(EXAMPLE_PREFIX) :].lower()
    if name not in EXAMPLES:
        raise InputError(f"There is no example {name}. {suggestion(name, EXAMPLES)}")
    return name


def data_paths(recipe: Recipe) -> dict[str, str]:
    """Return the data settings that name a file or folder, by key."""
    return {key: recipe[key] for key in PATH_KEYS if recipe[key] and not example_name(recipe[key])}


def file_paths(recipe: Recipe) -> dict[str, str]:
    """Return all settings that name a file or folder, by key. `model.source` keeps its `:name`."""
    model = {"model.weights": recipe.model.weights, "model.source": recipe.model.is_code and recipe.model.source}
    return data_paths(recipe) | {key: path for key, path in model.items() if path}


def split_source(source: str) -> tuple[Path, str]:
    """Split `file.py:name` into the file and the name, which may be empty."""
    path, _, name = source.rpartition(":")
    return (Path(path), name) if path.lower().endswith(".py") else (Path(source), "")


def anchored(recipe: Recipe, folder: Path) -> Recipe:
    """Return the recipe with its relative paths made absolute, starting from `folder`."""
    paths = {key: Path(path).expanduser() for key, path in file_paths(recipe).items()}
    return recipe.changed({key: os.path.normpath(folder / path) for key, path in paths.items()})


def relative_paths(recipe: Recipe, folder: Path) -> dict[str, str]:
    """Return the recipe's paths as seen from `folder`. One on another drive stays absolute."""
    folder = folder.resolve()
    paths = {key: Path(path) for key, path in file_paths(recipe).items()}
    return {
        key: Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()
        for key, path in paths.items()
    }


def load_recipe(path: Path) -> Recipe:
    """Read a TOML or JSON recipe. Its relative paths start from the file's folder."""
    text = read_text(path, MAX_BYTES, is_prose=False)
    is_json = path.suffix.lower() == ".json"
    try:
        document = _with_dicts(json.loads(text, object_pairs_hook=tuple)) if is_json else tomllib.loads(text)
        recipe = _from_document(document)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error
    except (ValueError, RecursionError) as error:
        language = "JSON" if is_json else "TOML"
        raise InputError(f"{path.name} is not valid {language}: {error}. Correct it and try again.") from error
    # A recipe written on Windows should find its data elsewhere too.
    portable = {key: location.replace("\\", "/") for key, location in file_paths(recipe).items()}
    return anchored(recipe.changed(portable), path.resolve().parent)


def save_recipe(recipe: Recipe, path: Path) -> None:
    if path.suffix.lower() not in RECIPE_SUFFIXES:
        raise InputError(f"A recipe is saved as .toml or .json, which {path.name} is not. Change the suffix.")
    with replacing(path) as scratch:
        scratch.write_text(recipe_text(recipe, path), encoding="utf-8")


def recipe_text(recipe: Recipe, path: Path) -> str:
    """Return the TOML or JSON that a recipe file at `path` would hold, with paths relative to it.

    It has only the settings that are set, so that a preset or a DataLoader can still give the others.
    """
    portable = recipe.changed(relative_paths(recipe, path.parent)).model_dump(mode="json", exclude_none=True)
    for section in SECTIONS:
        portable[section] = {n: value for n, value in portable[section].items() if recipe.is_set(f"{section}.{n}")}
    document = {"version": VERSION} | {name: entry for name, entry in portable.items() if entry}
    if recipe.training.preset == "tuned" and recipe.is_set("schedules"):
        document["schedules"] = portable["schedules"]  # an empty list keeps the preset's away
    is_json = path.suffix.lower() == ".json"
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n" if is_json else tomli_w.dumps(document)


def _holds_rows(path: Path) -> bool:
    """Return whether a file begins as a table in JSON does, and as no recipe can."""
    if path.suffix.lower() != ".json" or not os.access(path, os.R_OK) or not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(2**16).replace(b"\0", b"")  # without its zero bytes, UTF-16 can be searched too
    names_a_section = re.search(rb'(?i)"(%b)(\.\w+"\s*:|"\s*:\s*\{(?!\s*"\d))' % "|".join(SECTIONS).encode(), head)
    starts_a_list = re.match(rb"[^\[{]*\[\s*[\[{]", head)
    has_rows = re.search(rb'\}\s*\n\s*\{|"\d+"\s*:|"(?!edits"|schedules")[^"]*"\s*:\s*\[', head)
    return bool(starts_a_list or (has_rows and not names_a_section))


def _from_document(document: Any) -> Recipe:
    if not isinstance(document, dict):
        raise InputError("this is not a recipe, which holds sections such as data and optimizer.")
    entries = _unique_keys(list(document.items()))
    version = entries.pop("version", VERSION)
    if str(version) not in ("1", "1.0"):
        raise InputError(f"this is a version {version} recipe, and this Trainreel reads {VERSION}. Upgrade it.")
    edits = entries.pop("edits", [])
    if not isinstance(edits, list) or any(
        not isinstance(edit, dict) or set(edit) != {"step", "setting", "value"} for edit in edits
    ):
        raise InputError("edits must be a list of {step, setting, value}.")
    plan = _read_plan(entries.pop("plan")) if "plan" in entries else None
    pairs = []
    for name, entry in entries.items():
        if name in SECTIONS and not isinstance(entry, dict):
            raise InputError(f"{name} is a section. Write the settings inside it, under [{name}].")
        is_section = isinstance(entry, dict) and "." not in name and name != "schedules"
        pairs += [(f"{name}.{key}", value) for key, value in entry.items()] if is_section else [(name, entry)]
    return Recipe(plan=plan).changed(_unique_keys(pairs)).scripted(Edit.read(**edit, branching=True) for edit in edits)


def _read_plan(written: Any) -> Plan:
    try:
        return Plan.model_validate(written)
    except ValidationError as error:
        [first, *_] = error.errors()
        place = ".".join(["plan", *map(str, first["loc"])])
        raise InputError(f"{place} is not as Trainreel wrote it ({first['msg']}). Take the plan out.") from error


def _with_dicts(value: Any, *, keeps_case: bool = False) -> Any:
    """Return JSON, whose objects were read as tuples of pairs, with dicts.

    Keys go into lower case, but for those that are the user's own: samples' ids, and the model's arguments.
    """
    if isinstance(value, list):
        return [_with_dicts(item, keeps_case=keeps_case) for item in value]
    if not isinstance(value, tuple):
        return value
    entries = _unique_keys(list(value), keeps_case=keeps_case)
    is_relabelling_edit = str(entries.get("setting")).lower() == RELABEL
    users_own = ("value",) if is_relabelling_edit else ("relabel", RELABEL, "args", "model.args")
    return {key: _with_dicts(entry, keeps_case=keeps_case or key in users_own) for key, entry in entries.items()}


def _unique_keys(pairs: list[tuple[str, Any]], *, keeps_case: bool = False) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for written, value in pairs:
        key = written if keeps_case else written.lower()
        if key in found:
            raise InputError(f"{written} is given twice. Keep one.")
        found[key] = value
    return found
