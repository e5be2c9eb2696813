"""SQLite's rollback journal, which a killed writer leaves beside its file.

SQLite finds a journal by its name alone, and plays it into whatever file has the other name by then.
https://www.sqlite.org/fileformat.html#the_rollback_journal gives the layout that is read here.
"""

import struct
from contextlib import suppress
from pathlib import Path

_MAGIC = bytes.fromhex("d9d505f920a163d7")
_JOURNAL_HEADER = struct.Struct(">8s5I")
_FILE_HEADER_BYTES = 100
_COMMIT_COUNT = slice(24, 28)


def remove_journals(path: Path) -> None:
    """Remove all that SQLite keeps beside a file of this name. The last two are left by other programs."""
    for ending in ("-journal", "-wal", "-shm"):
        Path(f"{path}{ending}").unlink(missing_ok=True)


def remove_foreign_journal(path: Path) -> None:
    """Remove a journal that plainly is not this file's, as when a backup was copied over a killed run's file.

    Call it only while nothing trains in the file.
    """
    journal = Path(f"{path.resolve()}-journal")
    with suppress(OSError, struct.error):
        if (before := _file_header_in(journal)) is None:
            return
        with path.open("rb") as file:
            now = file.read(_FILE_HEADER_BYTES)
        # The journal's own file has the header from before the commit, or else that commit's.
        is_own = now == before or int.from_bytes(now[_COMMIT_COUNT]) == int.from_bytes(before[_COMMIT_COUNT]) + 1
        if not is_own and _file_header_in(journal) == before:
            journal.unlink()


def _file_header_in(journal: Path) -> bytes | None:
    """Return the file's header as the journal would restore it, or None if it would not."""
    with journal.open("rb") as file:
        magic, records, _, _, sector_bytes, page_bytes = _JOURNAL_HEADER.unpack(file.read(_JOURNAL_HEADER.size))
        for record in range(records if magic == _MAGIC else 0):
            file.seek(sector_bytes + record * (4 + page_bytes + 4))  # a page's number, the page, and a checksum
            page, header = struct.unpack(f">I{_FILE_HEADER_BYTES}s", file.read(4 + _FILE_HEADER_BYTES))
            if page == 1:
                return bytes(header)
    return None
