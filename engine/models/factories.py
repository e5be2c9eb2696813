"""Building the model that a user's file names, and writing the Python that does the same outside Trainreel."""

import inspect
import keyword
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, is_dataclass
from functools import partial
from types import ModuleType
from typing import Any

from torch import nn

from trainreel.engine.errors import InputError, listing, suggestion
from trainreel.engine.models.code import user_errors
from trainreel.engine.models.networks import ModelSpec
from trainreel.engine.user_frames import USER_FILE

_CONFIG_PARAMETERS = ("config", "cfg", "conf", "args", "params", "hparams", "opt", "options")


@dataclass(frozen=True)
class _Config:
    """A config object that is yet to be made. Its `repr` is the call that makes it."""

    name: str
    make: Callable[..., object]
    arguments: dict[str, Any]

    def __repr__(self) -> str:
        return f"{self.name}({keywords_text(self.arguments)})"


def user_model(module: ModuleType, name: str, offered: Mapping[str, Any], given: Mapping[str, Any]) -> ModelSpec:
    """Return how to build the file's model `name`, from the `given` arguments and those `offered` that it takes."""
    members = vars(module)
    file = members[USER_FILE]
    defined = {key: value for key, value in members.items() if getattr(value, "__module__", None) == module.__name__}
    classes = [key for key, value in defined.items() if isinstance(value, type) and issubclass(value, nn.Module)]
    if not name and len(classes) != 1:
        raise InputError(f"{file} defines {listing(classes) or 'no nn.Module'}. Write model.source as {file}:NAME.")
    name = name or classes[0]
    factory: Any = members.get(name)
    if isinstance(factory, nn.Module):
        if given:
            raise InputError(
                f"{name} in {file} is already built, so model.args cannot reach it. Leave them out, or name its "
                f"class, {type(factory).__name__}, in model.source."
            )
        # Not a copy, since the file's other functions may refer to it.
        return ModelSpec(type(factory).__name__, lambda: factory, _usage(module, [name], name))
    if not callable(factory):
        raise InputError(f"{file} has no class or function {name}. {suggestion(name, defined or ['a class'])}")
    arguments = _arguments(module, name, offered, given)
    call = f"{name}({keywords_text(arguments)})"
    names = [name, *(value.name for value in arguments.values() if isinstance(value, _Config))]
    return ModelSpec(name, partial(_build, factory, arguments, call), _usage(module, names, call))


def keywords_text(arguments: Mapping[str, Any]) -> str:
    """Return the arguments of a call as Python, in which a key stays text whatever it holds."""
    if not all(map(_is_name, arguments)):
        return f"**{dict(arguments)!r}"
    return ", ".join(f"{key}={value!r}" for key, value in arguments.items())


def _arguments(module: ModuleType, name: str, offered: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return a factory's arguments. If it needs a config object, that gets those which it does not take itself."""
    members = vars(module)
    taken = inspect.signature(members[name]).parameters
    given = _matched(given, taken)
    arguments = {key: value for key, value in offered.items() if key in taken} | given
    # A decorator may supply what the signature behind it asks for.
    is_decorated = hasattr(members[name], "__wrapped__") or hasattr(members[name].__init__, "__wrapped__")
    for parameter in [] if is_decorated else _missing(taken, arguments):
        if config := _config_class(members, name, taken[parameter]):
            fields = inspect.signature(members[config]).parameters
            values = {key: value for key, value in offered.items() if key in fields}
            values |= {
                key: value for key, value in _matched(given, fields).items() if key in fields or key not in taken
            }
            _require(config, fields, values, members[USER_FILE])
            arguments = {key: value for key, value in arguments.items() if key in taken}
            arguments[parameter] = _Config(config, members[config], values)
            break
    if not is_decorated:
        _require(name, taken, arguments, members[USER_FILE])
    return arguments


def _matched(given: Mapping[str, Any], parameters: Container[str]) -> dict[str, Any]:
    """Return the arguments with `Width` renamed to `width`, if only that is a parameter. Release 0.1.0 allowed it."""

    def name_of(key: str) -> str:
        is_meant = key not in parameters and key.lower() in parameters and key.lower() not in given
        return key.lower() if is_meant else key

    return {name_of(key): value for key, value in given.items()}


def _missing(taken: Mapping[str, inspect.Parameter], arguments: Mapping[str, Any]) -> list[str]:
    named = (each for each in taken.values() if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
    return [each.name for each in named if each.default is each.empty and each.name not in arguments]


def _require(name: str, taken: Mapping[str, inspect.Parameter], arguments: Mapping[str, Any], file: str) -> None:
    if missing := _missing(taken, arguments):
        example = ", ".join(f"{key} = …" for key in missing)
        raise InputError(
            f"{name} needs {listing(missing)}. Set model.args to {{{example}}}. If that takes an object, add "
            f"`def build(): return {name}(…)` to {file}, and name build in model.source."
        )


def _config_class(members: Mapping[str, Any], factory: str, parameter: inspect.Parameter) -> str | None:
    """Return the name of a parameter's config class: by its annotation, the model's name, or being the only one."""
    classes = {key: value for key, value in members.items() if isinstance(value, type)}
    configs = [
        key
        for key, value in classes.items()
        if _is_name(key)
        and not issubclass(value, nn.Module)
        and (is_dataclass(value) or key.endswith(("Config", "Args")))
    ]
    if parameter.annotation is not parameter.empty:
        return next((key for key in configs if parameter.annotation in (key, classes[key])), None)
    if parameter.name not in _CONFIG_PARAMETERS:
        return None
    return f"{factory}Config" if f"{factory}Config" in configs else configs[0] if len(configs) == 1 else None


def _build(factory: Callable[..., object], arguments: Mapping[str, Any], call: str) -> nn.Module:
    with user_errors(f"{call}, from model.source and model.args, failed"):
        made = {key: each.make(**each.arguments) for key, each in arguments.items() if isinstance(each, _Config)}
        model = factory(**{**arguments, **made})
    if not isinstance(model, nn.Module):
        raise InputError(f"{call} gave a {type(model).__name__}. Return an nn.Module.")
    return model


def _usage(module: ModuleType, names: list[str], expression: str) -> str:
    """Return Python that takes these names from the file, and sets `model` to the expression."""
    file: str = vars(module)[USER_FILE]
    parts = file[: -len(".py")].removesuffix("/__init__").split("/")
    in_package = "/" in file
    where = f"  # from the folder that holds {parts[0]!r}" if in_package else ""
    if all(map(_is_name, [*parts, *names])) and (not in_package or module.__name__ == ".".join(parts)):
        setting = "" if expression == "model" else f"\nmodel = {expression}"
        return f"from {'.'.join(parts)} import {', '.join(names)}{where}{setting}"
    # No import statement can name my-model.py, or a package that has the name of a library.
    if in_package:
        top = module.__name__.partition(".")[0]
        lines = [
            "import importlib, sys, types",
            f"sys.modules[{top!r}] = types.ModuleType({top!r})",
            f"sys.modules[{top!r}].__path__ = [{parts[0]!r}]{where}",
        ]
        inner = module.__name__ if len(parts) > 1 else f"{top}.__init__"
        members = f"vars(importlib.import_module({inner!r}))"
    else:
        lines, members = ["import runpy"], f"runpy.run_path({file!r})"
    if len(names) == 1:
        return "\n".join([*lines, f"model = {members}[{names[0]!r}]{expression.removeprefix(names[0])}"])
    config = f"{names[1]} = members[{names[1]!r}]"
    call = f"model = members[{names[0]!r}]{expression.removeprefix(names[0])}"
    return "\n".join([*lines, f"members = {members}", config, call])


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)
