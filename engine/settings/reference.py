"""The reference page of the settings, made from their declarations."""

from trainreel.engine.settings.catalog import SECTIONS, SETTINGS, schedule_arguments
from trainreel.engine.settings.optimizer import OPTIMIZERS
from trainreel.engine.settings.schedules import SCHEDULES
from trainreel.engine.settings.values import Setting, spell

_INTRODUCTION = """# Settings

`trainreel settings` prints this page. A key is the same in a recipe, after `--set` and in the Python API.
Settings marked ● are live: they can change during a run, and on `resume`.
"""


def reference_page() -> str:
    blocks = [_INTRODUCTION]
    for section in SECTIONS:
        rows = [_row(setting) for key, setting in SETTINGS.items() if key.startswith(f"{section}.")]
        blocks.append(_table(section, ["Key", "Default", "Values", "Meaning"], rows))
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
