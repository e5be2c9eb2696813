"""The bytes of a table's file, which may be compressed, or the one table in a zip archive."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple, Self
from zipfile import BadZipFile, ZipFile

from trainreel.engine.data.findings import Finding
from trainreel.engine.data.reading import Reading
from trainreel.engine.errors import InputError, as_input_error, byte_size
from trainreel.engine.files import guess_encoding

MAX_BYTES = 2**30
HEAD_BYTES = 2**16
_PIECE = 2**22
_COMPRESSED: dict[bytes, Callable[[Path], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_DAMAGE = (OSError, EOFError, BadZipFile, zlib.error, lzma.LZMAError, RuntimeError)  # the last if it has a password
_WORKBOOK_PARTS = {"[Content_Types].xml", "content.xml"}
_NO_DATA = re.compile(r"(?i)(^|/)(\.|__MACOSX/|readme|licen[sc]e|index$)|(/|\.(md|pdf|names|docx?|html?))$")
_FOREIGN_WORD = re.compile(r"[^\s,;|\"]{0,20}[^\0-\x7f][^\s,;|\"]{0,20}")


class Utf8(NamedTuple):
    """A text as UTF-8 with `\\n` line ends, and what was guessed to get it."""

    content: bytes
    findings: list[Finding]


@dataclass(frozen=True)
class TableFile:
    """A file that holds a table."""

    path: Path
    suffix: str
    """That of the table itself, in lower case: .csv for a.csv.gz."""
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    is_packed: bool

    @classmethod
    def plain(cls, path: Path) -> Self:
        return cls(path, path.suffix.lower(), lambda: path.open("rb"), is_packed=False)

    @classmethod
    def unpacked(cls, path: Path) -> Self:
        """Return what is inside a compressed file, or a zip archive of one file. Return any other file as it is."""
        start = cls.plain(path).head()
        for magic, opener in _COMPRESSED.items():
            if re.match(magic, start):
                return cls(path, Path(path.stem).suffix.lower(), partial(opener, path), is_packed=True)
        if start.startswith(b"PK\x03\x04") and (member := _only_member(path)):
            return cls(path, PurePosixPath(member).suffix.lower(), partial(_open_member, path, member), is_packed=True)
        return cls.plain(path)

    @property
    def name(self) -> str:
        return self.path.name

    def head(self) -> bytes:
        with self._refusing_damage(), self.open() as file:
            return file.read(HEAD_BYTES)

    def read(self, limit: int = MAX_BYTES) -> bytes:
        """Return all its bytes. A packed file's size is known only by unpacking it, which stops at the limit."""
        with self._refusing_damage(), self.open() as file:
            if not self.is_packed and self.path.stat().st_size <= limit:
                return file.read()
            content = io.BytesIO()
            while self.is_packed and content.tell() <= limit:
                if not content.write(file.read(_PIECE)):
                    return content.getvalue()
        raise InputError(
            f"{self.name} holds over {byte_size(limit)}, the limit for such a table. Save it as Parquet or HDF5."
        )

    def seekable(self) -> AbstractContextManager[IO[bytes]]:
        return io.BytesIO(self.read()) if self.is_packed else self.open()

    def utf8(self, settings: Reading, limit: int = MAX_BYTES) -> Utf8:
        """Return its text. That is kept as bytes, which pyarrow reads, and which may take a quarter of the memory."""
        content = self.read(limit)
        is_guess = settings.encoding == "auto"
        encoding = codecs.lookup(guess_encoding(content, is_prose=False) if is_guess else settings.encoding).name
        findings: list[Finding] = []
        if not (is_guess and encoding == "ascii"):
            recoded = io.BytesIO()
            pieces = (content[start : start + _PIECE] for start in range(0, len(content), _PIECE))
            try:
                for text in codecs.iterdecode(pieces, encoding):
                    recoded.write(text.encode())
                    if is_guess and not (findings or encoding.startswith("utf") or text.isascii()):
                        findings = [self._encoding_finding(encoding, text)]
            except UnicodeError as error:
                raise InputError(
                    f"{self.name} is not text in {encoding}. Save it as UTF-8, or name its encoding in data.encoding."
                ) from error
            content = recoded.getvalue().removeprefix(codecs.BOM_UTF8)
        if b"\0" in content:
            raise InputError(f"{self.name} holds binary data, not a table. Save it again as CSV or xlsx.")
        return Utf8(content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content, findings)

    def _encoding_finding(self, encoding: str, text: str) -> Finding:
        """Show a word as it was read. Three accented letters in a row suggest that it is in another script."""
        odd = re.search(r"[\x80-\xff]{3}", text)
        first = odd or re.search(r"[^\0-\x7f]", text)
        word = first and _FOREIGN_WORD.search(text, max(first.start() - 20, 0))
        account = f"Read the letters of {self.name} as {encoding}, which gives words such as {word and word[0]}."
        return Finding(kind="encoding", text=account, setting="data.encoding", is_warning=odd is not None)

    def _refusing_damage(self) -> AbstractContextManager[None]:
        return as_input_error(f"{self.name} cannot be read", "Save or download it again.", *_DAMAGE)


def _only_member(path: Path) -> str | None:
    """Return the name of an archive's only file, besides notes. A workbook is an archive too, and gives None."""
    try:
        with ZipFile(path) as archive:
            names = archive.namelist()
    except (BadZipFile, NotImplementedError, UnicodeError):
        return None
    files = [name for name in names if not _NO_DATA.search(name)]
    return files[0] if len(files) == 1 and _WORKBOOK_PARTS.isdisjoint(names) else None


@contextmanager
def _open_member(path: Path, member: str) -> Iterator[IO[bytes]]:
    with ZipFile(path) as archive, archive.open(member) as file:
        yield file
