"""The `import` command."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trainreel.cli import INTERRUPTED
from trainreel.cli.arguments import Json
from trainreel.cli.streams import say

if TYPE_CHECKING:
    from trainreel.engine.logs.importer import Imported


def import_logs(
    logs: Annotated[Path, typer.Argument(metavar="LOGDIR", help="A folder of logs, an event file or a CSV log.")],
    *,
    out: Annotated[
        Path, typer.Option(metavar="X.reel", help="The experiment file. If it exists, the runs are added to it.")
    ],
    follow: Annotated[bool, typer.Option("--follow", help="Go on importing what is new, until Ctrl+C.")] = False,
    as_json: Json = False,
) -> None:
    """Import TensorBoard's or Lightning's logs as runs.

    Each folder with event files, and each CSV log, becomes a run that can be viewed and compared.
    """
    from trainreel.cli.printing import print_result
    from trainreel.engine.experiment.reel import Reel

    imported = _follow(logs, out) if follow else _import_once(logs, out)
    runs = Reel(out).runs(imported.runs)
    lines = []
    for run in runs:
        state = "" if run.id in imported.changed else " Nothing is new."
        lines.append(f"{run.title}. {run.outcome.message}{state}")
        lines += [f"  {note.text}" for note in run.notes if not state and note.text != run.outcome.verdict]
    lines += [f"Warning: {warning}" for warning in imported.warnings]
    document = {"runs": [run.as_json() for run in runs], "changed": imported.changed, "warnings": imported.warnings}
    print_result(document, "\n".join(lines) or "Nothing was imported.", as_json)


def import_to_open(logs: Path, out: Path | None) -> Path:
    """Import logs for the window, which then follows them, and return the experiment. By default it is unsaved."""
    from trainreel.gui.app import check_display
    from trainreel.gui.worker.files import new_unsaved_path

    check_display()
    out = out or new_unsaved_path(logs.resolve().name)
    for warning in _import_once(logs, out).warnings:
        say(f"Warning: {warning}")
    return out


def _import_once(logs: Path, out: Path) -> "Imported":
    from trainreel.cli.progress import Terminal
    from trainreel.engine.logs.importer import Importer

    with Terminal() as terminal:
        try:
            return Importer(logs).import_all(out, terminal.on_progress)
        except KeyboardInterrupt:
            terminal.say("Stopped. Any logs that were read whole are kept, and importing again adds the rest.")
            raise typer.Exit(INTERRUPTED) from None


def _follow(logs: Path, out: Path) -> "Imported":
    """Import until Ctrl+C. Print each new run, and each warning that is still there at the next look."""
    from trainreel.cli.progress import Terminal
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.logs.importer import Imported, Importer

    total, told = Imported(), set[str]()
    with Terminal() as terminal, suppress(KeyboardInterrupt):
        for count, found in enumerate(Importer(logs).follow(out, terminal.on_progress)):
            lasting = [warning for warning in found.warnings if warning in total.warnings and not found.changed]
            begun = [run for run in found.runs if run not in total.runs]
            total = total.then(found)
            if not count:
                terminal.close()
                terminal.say(f"Following {logs}. Press Ctrl+C to stop.")
            for run in begun:
                terminal.say(Reel(out).run(run).title)
            for warning in lasting:
                if warning not in told:
                    terminal.say(f"Warning: {warning}")
            told.update(lasting)
    return total
