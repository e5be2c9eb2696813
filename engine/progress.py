"""How a long job says how far it has come, and is cancelled."""

from collections.abc import Callable

ProgressCallback = Callable[[str, float], None]
"""Is told a job's name and the share of it that is done. It may raise `Cancelled` to end the job."""


def ignore_progress(job: str, share: float) -> None:
    """Do nothing. This is the callback for a job that nobody is looking at."""
