"""Fetching a whole experiment, or an export of a run, from another machine.

What comes is written under the name that the user chose, and whatever had that name stays whole unless all of it comes.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from trainreel.engine import files
from trainreel.engine.errors import InputError, byte_size
from trainreel.engine.experiment import store
from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.formats import FORMATS
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.remote.checking import Parcel, parsing
from trainreel.engine.remote.connection import printable
from trainreel.engine.remote.link import Link
from trainreel.engine.remote.protocol import Head, Malformed

_WAIT_SECONDS = 0.1


def fetch_file(link: Link, destination: Path, on_progress: ProgressCallback) -> None:
    """Copy the experiment as it is now, snapshots included. In the copy, a run that was live is interrupted."""
    with holding(destination), store.replacing(destination) as scratch:
        with _made(link, {"name": f"copy{store.SUFFIX}"}, on_progress) as parcel:
            _download(link, 0, parcel, scratch, on_progress)
        copy = Reel(scratch)
        for run in copy.run_ids():
            copy.run(run)


def fetch_export(link: Link, run: int, out: Path, weights: str, on_progress: ProgressCallback) -> Parcel:
    """Have the other side export and check a run's model. Return its verdict, and the Python that uses the file."""
    form = FORMATS.get(out.suffix.lower())
    paths = [out] if form is None or form.holds_description else [out, out.with_name(f"{out.name}.json")]
    with ExitStack() as written:
        scratches = [written.enter_context(files.replacing(path)) for path in paths]
        with _made(link, {"name": out.name, "run": run, "weights": weights}, on_progress) as parcel:
            if len(parcel.sizes) != len(paths):
                raise Malformed("other files than were asked for")
            for number, scratch in enumerate(scratches):
                _download(link, number, parcel, scratch, on_progress)
    verdict = f"Made and checked on {link.address.host}. {printable(parcel.verdict, 2000)}"
    return parcel.model_copy(update={"verdict": verdict, "usage": printable(parcel.usage, 20_000)})


@contextmanager
def _made(link: Link, order: Head, on_progress: ProgressCallback) -> Iterator[Parcel]:
    """Have the other side make something, and remove it there afterwards."""
    with link.refusing_malformed():
        link.ask({"ask": "make", **order})
        try:
            parcel = Parcel()
            while not parcel.sizes:
                on_progress(f"Waiting for {link.address.host}", 0)
                time.sleep(_WAIT_SECONDS)
                head, _ = link.ask({"ask": "look"})
                with parsing("a list of files"):
                    parcel = Parcel.model_validate(head)
            yield parcel
        finally:
            with suppress(InputError):  # a link that is lost has it removed too
                link.ask({"ask": "remove"})


def _download(link: Link, file: int, parcel: Parcel, scratch: Path, on_progress: ProgressCallback) -> None:
    size = parcel.sizes[file]
    if size > shutil.disk_usage(scratch.parent).free:
        raise InputError(f"The file takes {byte_size(size)}, more than is free here. Choose another place.")
    with scratch.open("wb") as target:
        while (start := target.tell()) < size:
            on_progress(f"Fetching from {link.address.host}", start / size)
            _, piece = link.ask({"ask": "take", "file": file, "start": start})
            if not 0 < len(piece) <= size - start:
                raise Malformed("a file of another size than it announced")
            target.write(piece)
