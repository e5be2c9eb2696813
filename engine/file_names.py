"""Names of files that are not UTF-8. Python holds each of their odd bytes as a lone surrogate, which is no text."""

import os
import re
from pathlib import PurePath

from trainreel.engine.errors import InputError

_SURROGATE = re.compile(r"[\ud800-\udfff]")


def readable(name: str | PurePath) -> str:
    """Return a name as text that can be shown and stored, with each byte that is not UTF-8 spelt like \\xe9."""
    return _SURROGATE.sub(lambda odd: os.fsencode(odd[0]).decode("ascii", "backslashreplace"), str(name))


def refuse_unless_utf8(path: str | PurePath) -> None:
    """Refuse a path that a recipe could not store."""
    if _SURROGATE.search(str(path)):
        raise InputError(
            f"The name {readable(path)} is not UTF-8: it was written in another encoding, as in an old zip archive. "
            "Rename that file or folder."
        )
