"""Which code this user has chosen or agreed to. No other code that a recipe or an experiment names is run."""

import json
from contextlib import suppress
from pathlib import Path

from platformdirs import user_config_path

from trainreel.engine.errors import InputError, listing
from trainreel.engine.experiment.records import Code
from trainreel.engine.settings.recipe import Recipe


class Untrusted(InputError):
    """The code has not been run, since the user has neither chosen it nor agreed to it."""

    def __init__(self, code: Code, source: str | None) -> None:
        super().__init__(
            f"This would run the Python code in {listing(code.files)}, which you have not chosen or trusted. "
            "If you trust where it came from, pass --trust-code."
        )
        self.code = code
        self.source = source


def choose(recipe: Recipe) -> None:
    """Trust the recipe's model file by its path, through later edits too, since the user has named it."""
    if recipe.model.is_code:
        _remember(str(recipe.model.source))


def agree(code: Code, source: str | None) -> None:
    for entry in filter(None, (code.sha256, source)):
        _remember(entry)


def require(code: Code, source: str | None, *, agreed: bool) -> None:
    """Raise `Untrusted` unless the code is trusted or `agreed` to. Stored code has no `source`, only its hash."""
    if not agreed and not _trusted_entries() & {json.dumps(code.sha256), json.dumps(source)}:
        raise Untrusted(code, source)
    agree(code, source)


def _trusted_entries() -> set[str]:
    with suppress(FileNotFoundError):
        return set(_trust_file().read_text(encoding="ascii").splitlines()) - {"null"}
    return set()


def _remember(entry: str) -> None:
    if json.dumps(entry) not in _trusted_entries():
        _trust_file().parent.mkdir(parents=True, exist_ok=True)
        with _trust_file().open("a", encoding="ascii") as file:
            print(json.dumps(entry), file=file)


def _trust_file() -> Path:
    return user_config_path("trainreel", appauthor=False) / "trusted-code.txt"
