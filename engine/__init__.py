"""Trainreel's public Python API: the names below. Every other module is internal, and may change."""

from trainreel.engine.api.evaluating import calibrate, evaluate
from trainreel.engine.api.fixes import export_fixes, read_fixes
from trainreel.engine.api.stored import export_weights, import_logs, predict, read_metrics, read_runs, read_summary
from trainreel.engine.api.sweeping import read_sweep, sweep
from trainreel.engine.api.training import branch, resume, train, verify
from trainreel.engine.errors import InputError
from trainreel.engine.training.extension import Extension

__all__ = [
    "Extension",
    "InputError",
    "branch",
    "calibrate",
    "evaluate",
    "export_fixes",
    "export_weights",
    "import_logs",
    "predict",
    "read_fixes",
    "read_metrics",
    "read_runs",
    "read_summary",
    "read_sweep",
    "resume",
    "sweep",
    "train",
    "verify",
]
