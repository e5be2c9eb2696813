"""Trainreel trains PyTorch models while you watch and steer. The names below are its public Python API.

    import trainreel

    summary = trainreel.train("example:digits", "digits.reel", {"stop.max_epochs": 5})

Importing it loads neither torch nor Qt. Every module but this one and `trainreel.engine` is internal, and may change.
"""

from trainreel.engine import (
    Extension,
    InputError,
    branch,
    export_weights,
    read_metrics,
    read_summary,
    resume,
    train,
    verify,
)

__all__ = [
    "Extension",
    "InputError",
    "branch",
    "export_weights",
    "read_metrics",
    "read_summary",
    "resume",
    "train",
    "verify",
]
