"""Running a command in a process of its own, to take its time and its peak memory. It needs Linux or macOS."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import psutil

TRAINREEL = (sys.executable, "-m", "trainreel")


class Usage(NamedTuple):
    """What a process took, and how it ended."""

    seconds: float
    processor_seconds: float
    megabytes: float
    status: int
    output: str


def measure(command: Sequence[str], folder: Path, most_megabytes: float = 1e9, most_seconds: float = 600) -> Usage:
    """Run a command in `folder`, and kill it if it passes either cap."""
    ended = threading.Event()
    with TemporaryFile("w+", errors="replace") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        watched = psutil.Process(process.pid)

        def hold_to_caps() -> None:
            with suppress(psutil.NoSuchProcess):
                while not ended.wait(0.05):
                    if watched.memory_info().rss > most_megabytes * 2**20 or time.perf_counter() - start > most_seconds:
                        watched.kill()

        threading.Thread(target=hold_to_caps).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        ended.set()
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Usage(seconds, usage.ru_utime + usage.ru_stime, megabytes, process.returncode, output.read())


def elsewhere(work: Callable[..., object], *arguments: object) -> None:
    """Do some work in another process. A child's peak memory starts from its parent's, so this one must stay small."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(work, *arguments).result()
