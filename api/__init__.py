"""Trainreel trains PyTorch models while you watch and steer. This is its public Python API.

    import trainreel

    summary = trainreel.train("example:digits", "digits.reel", {"stop.max_epochs": 5})

Importing it loads neither torch nor Qt. Every module but this one and `trainreel.engine` is internal, and may change.
"""

from trainreel.engine import *  # noqa: F403 - the names are listed once, there
from trainreel.engine import __all__ as __all__
