"""Every setting and schedule by name: looking them up, reading schedules, and the manual's page of them."""

from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from typing import Any, cast

from pydantic import ValidationError

from trainreel.engine.errors import InputError, listing, suggestion
from trainreel.engine.settings.declare import Section
from trainreel.engine.settings.knobs import is_knob, knob_setting
from trainreel.engine.settings.optimizer import OPTIMIZERS, OptimizerSettings
from trainreel.engine.settings.schedules import SCHEDULES, Schedule
from trainreel.engine.settings.sections import (
    DataSettings,
    ModelSettings,
    SampleSettings,
    StopSettings,
    TrainingSettings,
)
from trainreel.engine.settings.values import Setting, spell, toml_value

MAX_SCHEDULES = 32

SECTIONS: dict[str, type[Section]] = {
    "data": DataSettings,
    "samples": SampleSettings,
    "model": ModelSettings,
    "optimizer": OptimizerSettings,
    "training": TrainingSettings,
    "stop": StopSettings,
}
SETTINGS = {
    f"{section}.{name}": Setting(f"{section}.{name}", field, **cast("dict[str, Any]", field.json_schema_extra))
    for section, model in SECTIONS.items()
    for name, field in model.model_fields.items()
}
PATH_KEYS = ("data.path", "data.validation_path", "data.test_path")

_INTRODUCTION = """# Settings

`trainreel settings` prints this page. A key is the same in a recipe, after `--set` and in the Python API.
Settings marked ● are live: they can change during a run, and on `resume`.
"""


def find_setting(key: str) -> Setting:
    """Return the setting with this dotted key, or raise `InputError` with the nearest key."""
    plain = key.strip().lower().replace("-", "_")
    if plain in SETTINGS:
        return SETTINGS[plain]
    if is_knob(plain):
        return knob_setting(plain)
    if plain in SECTIONS:
        example = next(key for key in SETTINGS if key.startswith(plain))
        raise InputError(f"{plain} is a section, not a setting. Write keys in full, such as {example}.")
    keys = [*SETTINGS, "schedules"]
    name = plain.rpartition(".")[2]
    name = {"lr": "learning_rate", "eps": "epsilon"}.get(name, name)
    same_name = [known for known in keys if known.endswith((f".{name}", f".max_{name}"))]
    nearest = get_close_matches(plain, same_name or keys, n=1, cutoff=0)
    raise InputError(f"There is no setting {key[:80]}. Did you mean {nearest[0]}?")


def live_setting(key: str) -> Setting:
    if key == "schedules" or not find_setting(key).live:
        raise InputError(f"{key} cannot change during a run. Start a new run to change it.")
    return find_setting(key)


@cache
def schedule_arguments(kind: str) -> dict[str, Setting]:
    fields = SCHEDULES[kind].model_fields
    return {name: Setting(name, field) for name, field in fields.items() if name != "kind"}


def read_schedules(given: Any) -> tuple[Schedule, ...]:
    value = toml_value(given) if isinstance(given, str) else given
    items = value if isinstance(value, list | tuple) else [value]
    if len(items) > MAX_SCHEDULES:
        raise InputError(f"There are {len(items):,} schedules. Use at most {MAX_SCHEDULES}.")
    schedules = []
    for number, item in enumerate(items, 1):
        try:
            schedules.append(item if isinstance(item, Schedule) else read_schedule(item))
        except InputError as error:
            raise InputError(f"Schedule {number}: {error}") from error
    return tuple(schedules)


def read_schedule(given: Any) -> Schedule:
    if not isinstance(given, Mapping):
        raise InputError(f'got {spell(given)[:80]}; write it as {{kind = "exponential", rate = 0.9}}.')
    written = {str(name).lower(): value for name, value in given.items() if value is not None}
    kind = str(written.pop("kind", "")).lower()
    if kind not in SCHEDULES:
        problem = f"there is no kind {kind}" if kind else "it needs a kind"
        raise InputError(f"{problem}. {suggestion(kind, SCHEDULES)}")
    arguments = schedule_arguments(kind)
    if unknown := [name for name in written if name not in arguments]:
        raise InputError(f"{kind} takes no {unknown[0]}. {suggestion(unknown[0], arguments)}")
    if missing := [name for name in arguments if arguments[name].field.is_required() and name not in written]:
        raise InputError(f"{kind} needs {listing(missing)}.")
    if f"optimizer.{written.get('setting')}" in SETTINGS:
        written["setting"] = f"optimizer.{written['setting']}"
    try:
        return SCHEDULES[kind](kind=kind, **{name: arguments[name].read(value) for name, value in written.items()})
    except ValidationError as error:
        raise InputError(f"{error.errors()[0]['ctx']['error']}.") from error


def reference_page() -> str:
    blocks = [_INTRODUCTION]
    for section in SECTIONS:
        rows = [_row(setting) for key, setting in SETTINGS.items() if key.startswith(f"{section}.")]
        blocks.append(_table(section, ["Key", "Default", "Values", "Meaning"], rows))
    blocks.append(_table("knobs", ["Key", "Default", "Values", "Meaning"], [_row(knob_setting("knobs.NAME"))]))
    defaults = [
        [f"`{kind}`", ", ".join(f"{name} {spell(value)}" for name, value in method.defaults.items()) or "none"]
        for kind, method in OPTIMIZERS.items()
    ]
    blocks.append(_table("What each optimizer uses", ["Kind", "Settings and their defaults"], defaults))
    kinds = [[f"`{kind}`", _arguments(kind), schedule.__doc__ or ""] for kind, schedule in SCHEDULES.items()]
    blocks.append(_table("schedules", ["Kind", "Arguments, besides `setting` and `every`", "Effect"], kinds))
    return "\n".join(blocks)


def _row(setting: Setting) -> list[str]:
    default = setting.unset or spell(setting.field.default)
    return [f"`{setting.key}`{' ●' if setting.live else ''}", default, setting.allowed, setting.help]


def _arguments(kind: str) -> str:
    fields = {name: argument.field for name, argument in schedule_arguments(kind).items()}
    del fields["setting"], fields["every"]  # every kind has these
    return ", ".join(
        f"`{name}`" if field.is_required() else f"`{name}` ({spell(field.default) or 'optional'})"
        for name, field in fields.items()
    )


def _table(title: str, heads: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (heads, ["---"] * len(heads), *rows)]
    return "\n".join([f"## {title}", "", *lines, ""])
