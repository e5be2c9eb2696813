"""Leaving several commands for a live run at once, and taking them back."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from trainreel.engine.experiment import store
from trainreel.engine.experiment.following import Request, put_requests, read_requests
from trainreel.engine.experiment.tables import Transaction


class _NotLive(Exception):
    """The run has ended. Raising this undoes the transaction, and with it any migration of a format 1 file."""


def send_if_live(path: Path, run: int, requests: Sequence[Request]) -> bool:
    """Leave the requests, which the run takes all together. Return False, and write nothing, if it has ended."""
    with suppress(_NotLive), _while_live(path, run) as transaction:
        put_requests(transaction, run, requests)
        return True
    return False


def withdraw(path: Path, run: int, requests: Sequence[Request]) -> bool:
    """Take back requests that were sent together. Return False if the run has taken them, or has ended."""
    with suppress(_NotLive), _while_live(path, run) as transaction:
        waiting = read_requests(transaction, run)
        if all(request in waiting for request in requests):
            for request in requests:
                waiting.remove(request)
            transaction.drop("commands", run)
            put_requests(transaction, run, waiting)
            return True
    return False


@contextmanager
def _while_live(path: Path, run: int) -> Iterator[Transaction]:
    with store.transaction(path, write=True) as transaction:
        if run not in transaction.unfinished() or not transaction.has_writer(run):
            raise _NotLive
        yield transaction
