"""Reading requested batches in order, in this process or ahead of time in a DataLoader's worker processes."""

import signal
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle
import torch
from torch.utils.data import DataLoader, Dataset

from trainreel.engine.data.datasets.reading import BatchReader, Request
from trainreel.engine.errors import Cancelled, InputError, explain, first_line
from trainreel.engine.user_frames import USER_FILE


class Workers(NamedTuple):
    """Whether a program may start worker processes, and how. By default it does as a DataLoader would."""

    are_allowed: bool = not hasattr(sys, "frozen")  # a bundle has no Python for them to run
    start_method: str | None = None


@contextmanager
def reading_errors() -> Iterator[None]:
    """Turn whatever a user's Dataset or collate function raises in the block into an `InputError`."""
    try:
        yield
    except (InputError, Cancelled):
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"Reading the Dataset failed: {explain(error)}. Correct it, and try again.") from error


class ReaderPool:
    """The reader of a run's Datasets, in this process or in worker processes.

    It serves one series of requests at a time. Starting another drops what was read ahead for the last.

    With workers, this process never reads a sample. So a Dataset that opens its file at the first read, as one written
    for workers does, opens it in each of them, and they share no place in that file.
    """

    def __init__(self, reader: BatchReader, workers: int, start_method: str | None) -> None:
        self.workers = workers
        self.series = 0
        """Counts the series, so that whoever began one can tell that it is still being served."""
        self.reader = reader
        self._start_method = start_method
        self._requests = _Requests()
        self._loader: DataLoader[Any] | None = None

    def read(self, requests: Iterable[Request]) -> Iterator[Any]:
        """Begin a new series, and yield the batch of each request in turn."""
        if not self.workers:
            return map(self.reader.__getitem__, requests)
        self.series += 1
        self._requests.series = requests
        if self._loader is not None:
            return map(_received, self._loader)
        with _starting_workers():
            self._loader = DataLoader(
                _Portable(self.reader),
                batch_size=None,
                sampler=self._requests,
                collate_fn=_unchanged,
                num_workers=self.workers,
                persistent_workers=True,
                worker_init_fn=_set_up_worker,
                multiprocessing_context=self._start_method,
                generator=torch.Generator(),  # or it would draw on the run's
            )
            return map(_received, self._loader)

    def close(self) -> None:
        """End the workers now. A DataLoader would wait until nothing refers to it, which a traceback may."""
        loader, self._loader = self._loader, None
        self.series += 1
        if loader is not None and loader._iterator is not None:
            loader._iterator._shutdown_workers()  # type: ignore[attr-defined]


class _Requests:
    """The DataLoader's sampler, which gives whatever series was set last."""

    def __init__(self) -> None:
        self.series: Iterable[Request] = ()

    def __iter__(self) -> Iterator[Request]:
        return iter(self.series)


class _Portable(Dataset[Any]):
    """The reader as a Dataset. For a worker that is not forked, the user's classes travel with it, code and all."""

    def __init__(self, reader: BatchReader) -> None:
        self._reader = reader

    def __getitem__(self, request: Request) -> Any:
        try:
            with reading_errors():
                return self._reader[request]
        except InputError as error:  # raised here, it would reach the user inside a page of traceback
            return InputError(str(error))

    def __reduce__(self) -> tuple[Any, ...]:
        with ExitStack() as undo:
            for module in [each for each in sys.modules.values() if USER_FILE in getattr(each, "__dict__", ())]:
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
            try:
                return _unpacked, (cloudpickle.dumps(self._reader),)
            except Exception as error:  # whatever the user's objects raise
                raise InputError(
                    f"The Dataset cannot be sent to a worker process: {first_line(error)}. "
                    "Open files at the first read, not in __init__, or set training.workers to 0."
                ) from error


def _unpacked(content: bytes) -> _Portable:
    """Take the reader that this worker's own parent has packed. Nothing from a file comes this way."""
    return _Portable(cloudpickle.loads(content))


def _received(batch: Any) -> Any:
    if isinstance(batch, InputError):
        raise batch
    return batch


def _unchanged(batch: Any) -> Any:
    return batch


def _set_up_worker(number: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C reaches all processes, and the run must finish its step
    torch.set_flush_denormal(True)  # as on the training thread


@contextmanager
def _starting_workers() -> Iterator[None]:
    """Hide the main script, which a worker that is not forked would run again. What it needs of it is sent."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This DataLoader will create")  # more workers than processors
            yield
    finally:
        sys.modules["__main__"] = main
