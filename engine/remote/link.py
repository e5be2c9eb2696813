"""The link to an experiment on another machine: a thread that keeps its mirror up to date, and passes commands on."""

import secrets
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from queue import SimpleQueue

from trainreel.engine.error_log import logged
from trainreel.engine.errors import Cancelled, InputError, explain
from trainreel.engine.experiment.abilities import Ability
from trainreel.engine.experiment.following import Request
from trainreel.engine.experiment.records import Label
from trainreel.engine.remote.address import Address, checked_command, remember_command, remembered_command
from trainreel.engine.remote.background import in_background
from trainreel.engine.remote.checking import News, parsing
from trainreel.engine.remote.connection import Connection, LinkDown, NotYetMade, RemoteError, printable
from trainreel.engine.remote.mirror import Mirror
from trainreel.engine.remote.protocol import Head, Malformed, Payload

_POLL_SECONDS = 0.2
_RETRY_SECONDS = (0.2, 1.0, 2.0, 5.0, 10.0, 20.0)
"""The waits between tries to connect. The last is repeated."""
_PARTING_SECONDS = 3.0
"""How long closing waits for the last commands to go."""
_ORDERS_AT_ONCE = 100
_REMOTE_ABILITIES: tuple[Ability, ...] = ("steer", "roll_back", "export_weights", "make_recipe")


@dataclass(frozen=True)
class Trouble:
    """Why the mirror is not up to date."""

    text: str
    is_retried: bool
    """Whether the link goes on trying by itself. Otherwise it waits for `retry`."""


class Link:
    """Connects as soon as it is made, and again whenever the connection is lost. Any thread may call it."""

    def __init__(self, address: Address, command: str | None = None) -> None:
        """`command` starts Trainreel there. By default it is the one that did so last time."""
        self.address = address
        self.command = checked_command(remembered_command(address) if command is None else command)
        self.mirror = Mirror(address)
        self.trouble: Trouble | None = None
        self._doing = f"Connecting to {address.host}"
        self.rewritten = threading.Event()
        """Set when the mirror has lost rows or runs, so that a reader must start afresh. The reader clears it."""
        self.refusals: SimpleQueue[str] = SimpleQueue()
        """Why commands could not be stored there."""
        self._connection: Connection | None = None
        self._labels: deque[tuple[int, str]] = deque()
        self._orders: list[Head] = []
        """The commands and labels that the other side has not yet confirmed."""
        self._sender, self._numbers = secrets.randbits(62), count(1)
        self._is_open = False
        """Whether the mirror has ever been up to date."""
        self._settled, self._closing, self._cancelled, self._woken = (threading.Event() for _ in range(4))
        self._thread = in_background(self._run)

    def wait_until_open(self, meanwhile: Callable[[str], None] = lambda doing: None) -> None:
        """Wait until the mirror has been up to date once, or raise `InputError` if the first try has failed.

        `meanwhile` is told again and again what the wait is for.
        """
        while not self._settled.wait(0.05):
            meanwhile(self._doing)
        if not self._is_open:
            raise InputError(self.trouble.text if self.trouble else f"{self.address} was not opened.")

    def why_not(self, ability: Ability | None = None) -> str:
        """Return why a run cannot do this from here, or "" if it can. With no ability, why nothing trains here."""
        if ability in _REMOTE_ABILITIES:
            return ""
        return f"The weights and the data are on {self.address.host}. Do this there, or fetch the file with Save as."

    def relabel(self, run: int, label: Label) -> None:
        """Send a run's new name and notes to the other side, with the next question."""
        self._labels.append((run, label.model_dump_json()))

    def held_up(self) -> list[Request | Label]:
        """Return what waits because the link is down or silent, and would be dropped if it were closed now."""
        connection = self._connection
        if self.trouble is None and connection is not None and not connection.is_quiet:
            return []
        bodies = [(order["body"], order["is_label"]) for order in self._orders.copy()]
        with suppress(InputError):  # the cache may have been emptied
            bodies += [(body, False) for body in self.mirror.commands()]
        bodies += [(body, True) for _, body in self._labels.copy()]
        return [(Label if is_label else Request).model_validate_json(body) for body, is_label in bodies]

    def ask(self, head: Head) -> tuple[Head, Payload]:
        """Ask the other side something, between two of the link's own questions."""
        if (connection := self._connection) is None:
            raise LinkDown(f"The link to {self.address.host} is down. Try again once it is back.")
        return connection.ask(head | {"path": self.address.path})

    @contextmanager
    def refusing_malformed(self) -> Iterator[None]:
        """Turn `Malformed` into a message for the user."""
        try:
            yield
        except Malformed as error:
            raise InputError(
                f"{self.address.host} sent {error}, which was refused. Check {self.address.name} there, with "
                "trainreel show, and that nothing else there prints into the link."
            ) from error

    def retry(self) -> None:
        """If the link is down, connect again now. ssh may ask for a password."""
        if self.trouble is not None:
            self._woken.set()

    def close(self) -> None:
        """Send the last commands if the link is up, and hang up. The runs there go on."""
        self._closing.set()
        self._woken.set()
        if self._connection is not None and self._is_open:
            futures.wait([self._thread], _PARTING_SECONDS)
        self._cancelled.set()
        self._thread.result()

    def _run(self) -> None:
        failures, may_ask = 0, True
        try:
            while not self._closing.is_set():
                try:
                    self._connect_and_follow(may_ask)
                except Cancelled:
                    return
                except Exception as error:
                    failures = failures + 1 if self.trouble else 0
                    is_retried = self._is_open and isinstance(error, LinkDown)
                    self.trouble = Trouble(explain(error) + logged(error), is_retried)
                    if not self._is_open:
                        return
                    wait = _RETRY_SECONDS[min(failures, len(_RETRY_SECONDS) - 1)]
                    may_ask = self._woken.wait(wait if is_retried else None)
                    self._woken.clear()
        finally:
            self.mirror.close()
            self._settled.set()

    def _connect_and_follow(self, may_ask: bool) -> None:
        connection = Connection(self.address, self.command, self._cancelled, may_ask=may_ask)
        with closing(connection), self.refusing_malformed():
            if not self._is_open:
                self.mirror.prepare()  # while ssh logs in
            connection.greet()
            remember_command(self.address, self.command)
            self._connection = connection
            try:
                self._follow(connection)
            finally:
                self._connection = None

    def _follow(self, connection: Connection) -> None:
        contents = self.mirror.contents()
        while not self._closing.is_set():
            try:
                has_more = self._exchange(connection, contents)
            except RemoteError as error:  # such as a file that has been moved, and may come back
                if self._is_open:
                    self.trouble = Trouble(str(error), is_retried=True)
                elif isinstance(error, NotYetMade):
                    self._doing = f"Waiting for the process that holds {self.address.name} to start its run"
                else:
                    raise
                self._closing.wait(5 * _POLL_SECONDS)
                contents = self.mirror.contents()
                continue
            contents = b""
            if not has_more:
                self.trouble, self._is_open = None, True
                self._settled.set()
                self._closing.wait(_POLL_SECONDS)
        self._gather_orders()
        if self._orders:
            with suppress(RemoteError):
                self._exchange(connection, contents)

    def _exchange(self, connection: Connection, contents: bytes) -> bool:
        """Send what waits, take what is new, and return whether there is more."""
        self._gather_orders()
        orders = self._orders[:_ORDERS_AT_ONCE]
        question = {"ask": "news", "path": self.address.path, "sender": self._sender, "orders": orders}
        head, payload = connection.ask(question, contents)
        with parsing("news"):
            news = News.model_validate(head)
        del self._orders[: len(orders)]
        if orders and news.refusal:
            self.refusals.put(f"{self.address.host} did not take your change. {printable(news.refusal)}")
        if self.mirror.take(news, payload):
            self.rewritten.set()
        return news.has_more

    def _gather_orders(self) -> None:
        """Number what the window has left, and say which run each was meant for, in case that is replaced."""
        left = [(run, body, False) for run, body in self.mirror.take_commands()]
        while self._labels:
            left.append((*self._labels.popleft(), True))
        for run, body, is_label in left:
            if standing := self.mirror.runs.get(run):
                meant_for = {"run": run, "started": standing.started, "resumes": standing.resumes}
                self._orders.append({"number": next(self._numbers), "body": body, "is_label": is_label} | meant_for)
