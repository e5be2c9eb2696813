"""Jobs that fetch something from the machine that has the experiment."""

from pathlib import Path

from trainreel.engine.remote import fetching
from trainreel.engine.remote.checking import Parcel
from trainreel.engine.remote.link import Link
from trainreel.gui.worker.job import JobContext


def fetch_file(link: Link, destination: Path, context: JobContext) -> None:
    fetching.fetch_file(link, destination, context.on_progress)


def fetch_model(link: Link, out: Path, which: str, context: JobContext) -> Parcel:
    from trainreel.engine.export.destination import refuse_replacing_inputs

    refuse_replacing_inputs(out, None)
    return fetching.fetch_export(link, context.job.run, out, which, context.on_progress)
