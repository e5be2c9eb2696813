"""Reading the `metrics.csv` of Lightning's CSVLogger: a column `step`, a column for each tag, and many empty cells.

The readers of training data do not suit it. To them `nan` is a missing value, but here it is a value that was logged.
"""

import codecs
import csv
import io
import math
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from trainreel.engine.errors import InputError, byte_size, listing
from trainreel.engine.files import guess_encoding
from trainreel.engine.logs.finding import Log
from trainreel.engine.logs.points import Bookmark, FilePlace, LogNews, Points
from trainreel.engine.progress import ProgressCallback

MAX_BYTES = 2**30
_HEADER_WITHIN = 20
_ROWS_PER_REPORT = 10_000
_RECOGNISED_BYTES = 4096
_WHOLE = re.compile(r"(-?\d{1,18})([.,]0)?")
_FLAGS = {"true": 1.0, "false": 0.0}


def read_csv(log: Log, bookmark: Bookmark, on_progress: ProgressCallback) -> LogNews | None:
    """Return what follows the bookmark, or None if the file has to be read from its start.

    That is so once Lightning has rewritten it for a new column.
    """
    (path,) = log.files
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"It holds over {byte_size(MAX_BYTES)}. Cut it into several files, each with the header.")
    place, modified = bookmark.places.get(path.name), path.stat().st_mtime_ns
    if place is None:
        header, before, content = b"", b"", path.read_bytes()
    else:
        with path.open("rb") as file:
            header = file.readline(2**20)
            start = file.seek(max(place.offset - _RECOGNISED_BYTES, 0))
            before = file.read(place.offset - start)
            if _checksum(header, before) != place.checksum:
                return None
            content = file.read()
        if not _is_as_lightning_writes(header) or (not content and modified != place.modified):
            return None
    text = _decoded(header + content)
    rest = text[max(text.rfind("\n"), text.rfind("\r")) + 1 :]
    try:
        points, texts = _parse(text.removesuffix(rest), log.name, on_progress)
    except InputError:
        if place is None:
            raise
        return None  # the message should give the line's number in the whole file
    if place and not (
        texts.keys() <= set(bookmark.text_columns) and points.tags.keys().isdisjoint(bookmark.text_columns)
    ):
        return None  # a column may now have both text and numbers
    columns = {tag: f"Column {tag}" if tag else "A column with no name" for tag in texts if not place}
    notes = [
        f"{column} is left out. It has {texts[tag]}, and only numbers such as 1.25 are imported."
        for tag, column in columns.items()
    ]
    problems = []
    if rest.strip():
        problems.append(
            f"The last line of {path.name} has no line end, so it may be cut short, and is left out. "
            "If it is whole, add a line end."
        )
    whole = content[: max(content.rfind(b"\n"), content.rfind(b"\r")) + 1]
    offset = len(whole) + (place.offset if place else 0)
    checksum = _checksum(header or io.BytesIO(content).readline(), before + whole[-_RECOGNISED_BYTES:])
    places = {path.name: FilePlace(offset=offset, checksum=checksum, modified=modified)}
    return LogNews(
        points.table(), Bookmark(places=places, text_columns=bookmark.text_columns or tuple(texts)), notes, problems
    )


def _checksum(header: bytes, before: bytes) -> int:
    return zlib.crc32(header + before[-_RECOGNISED_BYTES:])


def _is_as_lightning_writes(header: bytes) -> bool:
    return b"step" in header.strip().split(b",")


def _decoded(content: bytes) -> str:
    encoding = guess_encoding(content, is_prose=False)
    try:
        return codecs.getincrementaldecoder(encoding)().decode(content).removeprefix("\ufeff")  # it may end mid-letter
    except UnicodeError as error:
        raise InputError(f"It is not text in {encoding}. Save it as UTF-8.") from error


def _parse(text: str, name: str, on_progress: ProgressCallback) -> tuple[Points, dict[str, str]]:
    """Return the values, and the first cell of each column that has only text."""
    points = Points()
    if not text.strip():
        return points, {}
    separator, header_line = _find_header(text)
    rows = _rows(text, separator)
    tags = _names(next(cells for line, cells in rows if line == header_line))
    if repeated := [tag for tag, count in Counter(tags).items() if tag and count > 1]:
        raise InputError(f"It has more than one column named {listing(repeated)}. Rename all but one.")
    step_column = tags.index("step")
    # Where semicolons separate cells, one decimal comma shows that a point would stand between thousands.
    has_commas = separator == ";" and re.search(r"(^|;)[ \"]*-?\d+,\d", text, re.MULTILINE) is not None
    texts: dict[str, str] = {}
    lines = text.count("\n") + 1
    for line, cells in rows:
        if line % _ROWS_PER_REPORT == 0:
            on_progress(f"Reading {name}", min(line / lines, 1))
        if any(cells[len(tags) :]):
            raise InputError(f"Line {line:,} has more cells than the header. Mend or remove that line.")
        if not "".join(cells).strip():
            continue
        written = cells[step_column].strip() if step_column < len(cells) else ""
        if not (whole := _WHOLE.fullmatch(written)):
            raise InputError(f"The step in line {line:,} is {written[:40]!r}. Write it as a plain whole number.")
        step = int(whole[1])
        for tag, cell in zip(tags, cells, strict=False):
            if not cell or tag == "step" or cell.isspace():
                continue
            if tag and (value := _number(cell, has_commas=has_commas)) is not None:
                points.add(tag, step, math.nan, value)
            elif tag not in texts:
                texts[tag] = f"{cell[:40]!r} in line {line:,}"
    if mixed := [tag for tag in texts if tag in points.tags]:
        raise InputError(f"Column {mixed[0]} has {texts[mixed[0]]}. Write it as a plain number, or empty the cell.")
    return points, texts


def _find_header(text: str) -> tuple[str, int]:
    """Return the separator, and the line on which the header ends."""
    for separator in ",;\t":
        for line, cells in islice(_rows(text[: 2**20], separator), _HEADER_WITHIN):
            if len(cells) > 1 and "step" in _names(cells):
                return separator, line
    raise InputError("It has no column named step beside others, as a Lightning log has. Add or rename one.")


def _names(header: list[str]) -> list[str]:
    """Return the columns' names. If none is `step`, then one such as `Step` is taken for it."""
    names = [cell.strip() for cell in header]
    return names if "step" in names else ["step" if name.lower() == "step" else name for name in names]


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    lines = (found[0] for found in re.finditer(r"[^\r\n]*(\r\n?|\n|$)", text))  # a StringIO would take 4 bytes a letter
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"Line {reader.line_num:,} cannot be read: {error}. Mend or remove that line.") from error


def _number(cell: str, *, has_commas: bool) -> float | None:
    if has_commas and "." in cell:
        return None
    try:
        return float(cell.replace(",", ".") if has_commas else cell)
    except ValueError:
        return _FLAGS.get(cell.strip().lower())
