"""A live run's file: the one that the run last committed to, and never another that has taken its name."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from trainreel.engine.errors import InputError
from trainreel.engine.experiment import store
from trainreel.engine.experiment.anchor import Anchor
from trainreel.engine.experiment.reel import Reel, read_outcome
from trainreel.engine.experiment.store import CannotWrite
from trainreel.engine.experiment.tables import Transaction

Write = Callable[[Transaction], None]

_SET_BY_OTHERS = {"artifacts", "stop_reason", "message"}


class RunFile:
    """Gives transactions on a run's file, which it recognises by the outcome that the run last committed there.

    So a faithful copy that is put back will do, as after a move to another disk, and an older backup will not.
    """

    def __init__(self, path: Path, run: int) -> None:
        self.path = path
        self.run = run
        self.anchor: Anchor | None = None
        """None until the first commit."""
        self._states: dict[str | None, Sequence[Write]] = {}
        """Each outcome that the file may hold, with the writes of a failed commit that it then has already.

        A commit can fail after its data is written, if the folder goes before the journal has been removed from it.
        """

    @property
    def home(self) -> Path:
        return self.anchor.home if self.anchor else self.path.resolve()

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Transaction]:
        """Open a transaction on the run's own file. If its path no longer leads to that, raise `FileGone`."""
        anchor = self.anchor
        if anchor is not None and not anchor.is_in_place and anchor.home.exists():
            self.path = anchor.home  # the user's code may have changed the working folder
        try:
            with store.transaction(self.path, write=write) as transaction:
                if anchor is not None and self._state(transaction) not in self._states:
                    raise InputError(
                        f"{self.path.name} has been overwritten during the run, which destroyed the run's record. "
                        "Start the run again."
                    )
                yield transaction
        except (InputError, OSError) as error:
            if anchor is None or anchor.is_in_place:
                raise
            raise anchor.loss() from error

    def commit(self, writes: Sequence[Write], write_outcome: Write) -> None:
        """Make these writes in one transaction. After a failure, give the same ones again, with any new ones."""
        with self.transaction(write=True) as transaction:
            anchor = self.anchor if self.anchor and self.anchor.is_in_place else Anchor(self.path)
            written = self._states[self._state(transaction)] if self.anchor else ()
            for write in writes:
                if write not in written:
                    write(transaction)
            write_outcome(transaction)
            state = self._state(transaction)
            self._states.setdefault(state, writes)
        self.anchor = anchor
        self._states = {state: ()}

    def move_to(self, destination: Path) -> None:
        """Go on in a copy of the whole experiment as last committed, whatever has become of its file."""
        assert self.anchor is not None, "a run moves only once it has been committed"
        try:
            with self.transaction():
                lost = None
        except CannotWrite:
            lost = self.anchor
        Reel(self.home if lost else self.path).save_as(destination, lost)
        self.path = destination
        self.anchor = Anchor(destination)

    def _state(self, transaction: Transaction) -> str | None:
        with suppress(ValueError):  # the file lacks the run
            return read_outcome(transaction, self.run).model_dump_json(exclude=_SET_BY_OTHERS)
        return None
