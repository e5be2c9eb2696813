"""On the other machine: `trainreel serve`, which answers a window on its standard streams.

It loads no Qt, and loads torch only for an export.
"""

import json
import os
import sys
from concurrent import futures
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from trainreel.engine.errors import InputError, explain
from trainreel.engine.experiment import store
from trainreel.engine.experiment.lock import is_held
from trainreel.engine.experiment.tables import Transaction
from trainreel.engine.files import quoted_for_shell
from trainreel.engine.remote import protocol
from trainreel.engine.remote.background import in_background
from trainreel.engine.remote.news import NewsFinder, run_identity
from trainreel.engine.remote.protocol import Head, Payload, Read

_BEAT_SECONDS = 2.0
"""While an answer takes longer, the window is told this often that the link is still there."""
_FORGOTTEN_SECONDS = 600.0
"""A window asks several times a second. After this silence it has gone, though sshd may not notice for hours."""
_PIECE_BYTES = 2**20
_RECEIPTS_RUN, _RECEIPTS_KEPT = 0, 64

Answer = tuple[Head, Payload]


def serve_standard_streams() -> None:
    """Answer until the window hangs up. Whatever else is printed from now on goes to standard error."""
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    if sys.platform == "win32":
        import msvcrt

        msvcrt.setmode(0, os.O_BINARY)
    with suppress(OSError), out:
        serve(partial(os.read, 0), out)


def serve(read: Read, out: IO[bytes]) -> None:
    """Greet a window, and answer its messages until it hangs up or has long been silent."""
    with closing(_Server()) as server, suppress(EOFError, TimeoutError, protocol.Malformed):
        out.write(protocol.GREETING)
        out.flush()
        while True:
            head, payload = in_background(partial(protocol.receive, read)).result(_FORGOTTEN_SECONDS)
            answer = in_background(partial(server.answer, head, payload))
            while not futures.wait([answer], _BEAT_SECONDS).done:
                protocol.send(out, {"is_working": True})
            protocol.send(out, *answer.result())


class _Server:
    """Answers one window's messages, one at a time."""

    def __init__(self) -> None:
        self._finder: NewsFinder | None = None
        self._folder: TemporaryDirectory[str] | None = None
        self._making: Future[tuple[list[Path], Head]] | None = None

    def answer(self, head: Head, payload: Payload) -> Answer:
        try:
            match head["ask"]:
                case "news":
                    return self._news(head, payload)
                case "make":
                    return self._make(head)
                case "look":
                    files, words = self._made()
                    return {"sizes": [path.stat().st_size for path in files], **words}, b""
                case "take":
                    with self._made()[0][head["file"]].open("rb") as source:
                        source.seek(head["start"])
                        return {}, source.read(_PIECE_BYTES)
                case "remove":
                    self.close()
        except Exception as error:  # the window shows it, and may ask again
            return {"error": explain(error)}, b""
        return {}, b""

    def close(self) -> None:
        """Remove what was made for the window."""
        if self._folder is not None:
            self._folder.cleanup()
        self._folder = self._making = None

    def _news(self, head: Head, payload: Payload) -> Answer:
        """Pass on the window's commands, and say what is new. A payload says afresh what the mirror holds."""
        if payload:
            path = Path(head["path"]).expanduser()
            if path.is_dir():
                raise InputError(
                    f"{path} is a folder, not an experiment. If it holds logs, this command there makes a file that "
                    f"you can open: trainreel import {quoted_for_shell(str(path))} --out logs.reel --follow"
                )
            if is_held(path) and not path.exists():  # as while `train` reads its data, or compiles
                return {"error": f"The process that holds {path.name} has not made it yet.", "is_held": True}, b""
            self._finder = NewsFinder(path, json.loads(payload))
        assert self._finder is not None, "a window first says what it has"
        refusal = ""
        if head["orders"]:
            try:
                with store.transaction(self._finder.path, write=True) as transaction:
                    _deliver(transaction, head["sender"], head["orders"])
            except store.CannotWrite as error:  # such as another user's file, which can still be followed
                refusal = str(error)
        news, rows = self._finder.news()
        return news | {"refusal": refusal}, rows

    def _make(self, head: Head) -> Answer:
        """Begin a copy of the file, or an export. The window goes on following meanwhile."""
        self.close()
        self._folder = TemporaryDirectory(prefix="trainreel-", ignore_cleanup_errors=True)
        path, out = Path(head["path"]).expanduser(), Path(self._folder.name, Path(head["name"]).name)
        make = partial(_export, path, out, head["run"], head["weights"]) if "run" in head else partial(_copy, path, out)
        self._making = in_background(make)
        return {}, b""

    def _made(self) -> tuple[list[Path], Head]:
        """Return the files that have been made, and words about them. There are none while that goes on."""
        if self._making is None:
            raise InputError("The link was lost while the file was fetched. Try again.")
        return self._making.result() if self._making.done() else ([], {})


def _deliver(transaction: Transaction, sender: int, orders: list[dict[str, Any]]) -> None:
    """Store the commands and labels that have not been stored yet.

    The window sends each until it hears back. So the same commit keeps a receipt, the last number from that sender,
    among the commands of a run 0 that nobody trains.
    """
    last = int(b"".join(transaction.get("commands", _RECEIPTS_RUN, sender, sender)) or 0)
    runs = set(transaction.runs())
    for order in orders:
        run, body = order["run"], order["body"].encode()
        if order["number"] <= last or run not in runs:
            continue
        started, resumes = run_identity(transaction, run)
        if order["is_label"] and started == order["started"]:
            transaction.drop("labels", run)
            transaction.put("labels", run, 0, body)
        elif (started, resumes) == (order["started"], order["resumes"]) and transaction.has_writer(run):
            transaction.put("commands", run, 0, body)
    transaction.drop("commands", _RECEIPTS_RUN, sender)
    transaction.put("commands", _RECEIPTS_RUN, sender, b"%d" % max(last, orders[-1]["number"]))
    older = "SELECT id FROM commands WHERE run = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
    transaction.execute(f"DELETE FROM commands WHERE id IN ({older})", (_RECEIPTS_RUN, _RECEIPTS_KEPT))


def _copy(path: Path, out: Path) -> tuple[list[Path], Head]:
    store.copy(path, out)
    return [out], {}


def _export(path: Path, out: Path, run: int, weights: Any) -> tuple[list[Path], Head]:
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.export.exporting import export_weights

    exported = export_weights(Reel(path), run, out, weights)
    usage = exported.usage.replace(repr(str(out)), repr(out.name))  # the folder here is about to go
    return [*map(Path, exported.summary["files"])], {"verdict": exported.verdict, "usage": usage}
