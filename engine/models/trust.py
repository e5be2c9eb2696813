"""Which code this user has chosen or agreed to. No other code that a recipe or an experiment names is run."""

import json
from contextlib import suppress
from pathlib import Path

from platformdirs import user_config_path

from trainreel.engine.errors import InputError, listing
from trainreel.engine.experiment.records import Code
from trainreel.engine.settings.recipe import Recipe


class Untrusted(InputError):
    def __init__(self, code: Code, source: str | None) -> None:
        super().__init__(
            f"This would run the Python code in {listing(code.files)}, which you have not chosen or trusted. "
            "If you trust where it came from, pass --trust-code."
        )
        self.code = code
        self.source = source


def choose(recipe: Recipe) -> None:
    """The user has named the recipe's model file themselves, so it is theirs to edit and run."""
    if recipe.model.is_code:
        _remember(str(recipe.model.source))


def agree(code: Code, source: str | None) -> None:
    for entry in filter(None, (code.sha256, source)):
        _remember(entry)


def require(code: Code, source: str | None, *, agreed: bool) -> None:
    """`source` is where the code was just read from. Stored code has none, and counts by its content alone."""
    if not agreed and not _known() & {json.dumps(code.sha256), json.dumps(source)}:
        raise Untrusted(code, source)
    agree(code, source)


def _known() -> set[str]:
    with suppress(FileNotFoundError):
        return set(_list().read_text(encoding="ascii").splitlines()) - {"null"}
    return set()


def _remember(entry: str) -> None:
    if json.dumps(entry) not in _known():
        _list().parent.mkdir(parents=True, exist_ok=True)
        with _list().open("a", encoding="ascii") as file:
            print(json.dumps(entry), file=file)


def _list() -> Path:
    return user_config_path("trainreel", appauthor=False) / "trusted-code.txt"
