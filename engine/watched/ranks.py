"""How the ranks of a watched loop come to obey the same commands at the same step.

They meet every few steps. At a meeting, rank 0 leaves each other rank a message in the process group's key-value
store: the commands, and the steps until the next meeting. The others wait for it. No tensor is exchanged, so no GPU
is waited for, and rank 0 waits for nobody, so a script that watches on rank 0 alone cannot hang.
"""

import os
from itertools import count
from time import perf_counter
from typing import Any, Self

import torch.distributed as dist

from trainreel.engine.experiment.following import Request
from trainreel.engine.experiment.records import Record

_SECONDS_APART = 0.2
_MOST_STEPS_APART = 50
_MEETINGS_TO_JOIN = 100
_watches = count()
"""Tells a script's calls of `watch` apart. Every rank makes them in the same order."""


class _Message(Record):
    """What rank 0 tells the others. `steps` is None once there will be no more meetings."""

    requests: tuple[Request, ...] = ()
    steps: int | None = None


class Ranks:
    """This process's part in the meetings. Steps are counted as calls of `run.step()`, which a roll back leaves be."""

    def __init__(self) -> None:
        self.rank, self.count = dist.get_rank(), dist.get_world_size()
        self.steps_apart: int | None = 1
        """From the last meeting to the next, or None if there is none."""
        assert dist.group.WORLD is not None, "the process group has been started"
        prefix = f"trainreel/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{next(_watches)}"
        store: Any = dist.group.WORLD.get_group_store()  # torch's types lack some of a store's methods
        # A connection of its own, since torch's watchdog threads would wait behind this one.
        self._store: Any = dist.PrefixStore(prefix, store.clone())  # type: ignore[attr-defined]
        self._has_all = self._store.add("joined", 1) == self.count
        self._meeting = 0
        self._met_at = perf_counter()

    @classmethod
    def joined(cls) -> Self | None:
        """Return this process's part, or None if it trains alone."""
        return cls() if dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1 else None

    @property
    def has_all(self) -> bool:
        """Whether every rank takes part. Otherwise a command would reach only some."""
        if not self._has_all and self.steps_apart is not None:
            self._has_all = self._store.add("joined", 0) == self.count
        return self._has_all

    def meet(self, requests: list[Request], steps_taken: int) -> list[Request]:
        """Return the requests that all ranks obey now, which are rank 0's. `steps_taken` is since the last meeting."""
        if self.steps_apart is None:
            return []
        if self.rank:
            key = f"{self._meeting}/{self.rank}"
            message = _Message.model_validate_json(self._store.get(key))
            self._store.delete_key(key)
        else:
            is_alone = self._meeting >= _MEETINGS_TO_JOIN and not self.has_all
            message = _Message() if is_alone else _Message(requests=tuple(requests), steps=self._pace(steps_taken))
            self._tell(message)
        self._meeting += 1
        self.steps_apart = message.steps
        return list(message.requests)

    def shared(self, value: Any) -> Any:
        """Return rank 0's value on every rank. All call it at one meeting, so it falls between DDP's own exchanges."""
        held = [value]
        dist.broadcast_object_list(held, 0)
        return held[0]

    def leave(self) -> None:
        """Let the other ranks go on without waiting for rank 0 again."""
        if not self.rank and self.steps_apart is not None:
            self.steps_apart = None
            self._tell(_Message())

    def _pace(self, steps_taken: int) -> int:
        seconds, self._met_at = perf_counter() - self._met_at, perf_counter()
        fitting = int(steps_taken * _SECONDS_APART / max(seconds, 1e-9))
        return max(min(fitting, 2 * steps_taken, _MOST_STEPS_APART), 1)

    def _tell(self, message: _Message) -> None:
        keys = [f"{self._meeting}/{rank}" for rank in range(1, self.count)]
        self._store.multi_set(keys, [message.model_dump_json()] * len(keys))
