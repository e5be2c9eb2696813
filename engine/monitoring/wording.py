"""Metrics, devices, durations and edits in words, the same in the window and in the terminal."""

import math
from typing import Any

from trainreel.engine.experiment.records import Note, Scores
from trainreel.engine.settings.catalog import SETTINGS, find_setting
from trainreel.engine.settings.fixes import EXCLUDE, FIX_KEYS
from trainreel.engine.settings.knobs import is_knob
from trainreel.engine.settings.labels import choice_title
from trainreel.engine.settings.plan import Plan
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.settings.schedules import Schedule
from trainreel.engine.settings.values import spell

_OF_MACHINE = "\0"
"""Begins the name by which a viewer knows a reading of the machine's load, so that no metric of a user's has it."""
LOAD_TITLES = {
    f"{_OF_MACHINE}processor": "Processor use",
    f"{_OF_MACHINE}memory_gb": "Memory in use (GB)",
    f"{_OF_MACHINE}gpu": "GPU use",
    f"{_OF_MACHINE}gpu_memory_gb": "GPU memory in use (GB)",
    f"{_OF_MACHINE}data_wait": "Time waiting for data",
}
"""The readings of the machine's load, in the order of their plots."""
LOAD_SHARES = {name for name in LOAD_TITLES if not name.endswith("_gb")}
PERCENTAGES = {"accuracy", "balanced_accuracy", "micro_f1", "mean_iou", *LOAD_SHARES}
"""The metrics that are shown in per cent."""
FAIR_TO_RARE_CLASSES = ("balanced_accuracy", "micro_f1", "mean_iou")
"""Where one of these is measured, it says more than the accuracy."""

_SETTINGS = {"learning_rate", "rho", "epsilon", "momentum", "weight_decay", "clip_norm", "lambda"}
_TITLES = {"rmse": "RMSE", "micro_f1": "Micro F1", "mean_iou": "Mean IoU", "brier_score": "Brier score"}
_TITLES |= {"lambda": "Damping λ"} | LOAD_TITLES
_COMMANDS = {"proceed": "continue", "step": "single step", "roll_back": "roll back"}
_BUILT_IN = {"loss", "accuracy", "balanced_accuracy", "calibration_error", "perplexity", "gradient_norm"}
_BUILT_IN |= _SETTINGS - _TITLES.keys()


def is_setting(name: str) -> bool:
    """Say whether a recorded value is a setting, not a measurement. It is then drawn step by step, never averaged."""
    return name in _SETTINGS or is_knob(name)


def load_name(stored: str) -> str:
    """Return the name by which a viewer knows one of the values in a `Measurement` of the machine."""
    return _OF_MACHINE + stored


def metric_title(name: str, *, within: bool = False) -> str:
    """Return a metric's title, with no capital if it is `within` a phrase. A user's own name stays as written."""
    if is_knob(name):
        return f"{name.partition('.')[2]} (knob)"
    words = name.replace("_", " ")
    return (words if within else words.capitalize()) if name in _BUILT_IN else _TITLES.get(name, name)


def metric_text(name: str, value: float) -> str:
    """Return a metric's value with about four digits, or in per cent if it is a share."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else str(value)
    if name in PERCENTAGES:
        return f"{value:.2%}"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def threshold_text(threshold: float) -> str:
    """Return a threshold with all its digits, since a rounded one would decide some rows differently."""
    return f"{threshold:.15g}"


def scores_text(scores: Scores | dict[str, float]) -> str:
    numbers = [(name, value) for name, value in scores.items() if not isinstance(value, dict)]
    titles = _TITLES | {name: metric_title(name, within=True) for name in _BUILT_IN}
    return ", ".join(f"{titles.get(name, name)} {metric_text(name, value)}" for name, value in numbers)


def device_text(plan: Plan) -> str:
    compiled = ", compiled" if plan.compiled else ""
    ranks = f", {plan.ranks} ranks" if plan.ranks > 1 else ""
    return f"{plan.device.upper()}{compiled}{ranks}"


def duration_text(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def setting_text(key: str, value: Any) -> str:
    """Return a setting's value for a person to read. Fixes are only counted, since they may be thousands."""
    if key not in FIX_KEYS or value is None:
        return spell(value)
    return f"{len(value):,} sample{'' if len(value) == 1 else 's'}" if value else "no samples"


def setting_words(key: str, value: Any) -> str:
    """Return a setting's value as the window shows it, with no brackets or quotes."""
    if key in FIX_KEYS:
        return setting_text(key, value)
    if key in SETTINGS and value in SETTINGS[key].choices:
        return choice_title(value)
    return _plain(value)


def _plain(value: Any) -> str:
    match value:
        case bool():
            return "on" if value else "off"
        case Schedule():
            numbers = value.model_dump(exclude_none=True, exclude={"kind", "setting"})
            return f"{find_setting(value.setting).label}: {choice_title(value.kind)} ({_plain(numbers)})"
        case list() | tuple():
            return ", ".join(map(_plain, value)) or "none"
        case dict():
            return ", ".join(f"{name} {_plain(item)}" for name, item in value.items()) or "none"
    return spell(value)


def edit_text(edit: Edit) -> str:
    """Return an edit as in "learning rate → 0.01"."""
    if edit.setting in FIX_KEYS:
        return f"{'excluded' if edit.setting == EXCLUDE else 'relabelled'} → {setting_text(edit.setting, edit.value)}"
    name = "optimizer" if edit.setting == "optimizer.kind" else edit.setting.partition(".")[2]
    return f"{name if is_knob(edit.setting) else name.replace('_', ' ')} → {spell(edit.value)}"


def command_text(note: Note) -> str:
    """Return the command that a note logs, such as a pause, in the manner of an edit."""
    return _COMMANDS.get(note.command, note.command)
