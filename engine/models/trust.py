"""Which code and downloads this user has chosen or agreed to. No other code that a file names is run."""

import json
from contextlib import suppress
from pathlib import Path

from platformdirs import user_config_path

from trainreel.engine.errors import InputError, listing
from trainreel.engine.experiment.records import Code
from trainreel.engine.settings.recipe import Recipe


class Untrusted(InputError):
    """A refusal to run or download a model that the user has neither chosen nor agreed to."""

    entries: tuple[str, ...]
    """What `agree` adds to the user's list."""


class UntrustedCode(Untrusted):
    """A refusal to run a model's Python code. None of it has been run."""

    def __init__(self, code: Code, source: str | None) -> None:
        super().__init__(
            f"This would run the Python code in {listing(code.files)}, which you have not chosen or trusted. "
            "If you trust where it came from, pass --trust-code."
        )
        self.code = code
        self.entries = (code.sha256, source) if source else (code.sha256,)


class UntrustedDownload(Untrusted):
    """A refusal to download a timm model's weights."""

    def __init__(self, name: str, origin: str) -> None:
        self.name = name
        self.origin = origin
        self.account = f"This would download the weights of {name}, a model that you have not chosen, from {origin}."
        super().__init__(f"{self.account} To agree, pass --trust-code.")
        self.entries = (_download_entry(name),)


def choose(recipe: Recipe) -> None:
    """Trust the recipe's model, since the user has named it. A file is trusted by its path, through later edits too."""
    if source := recipe.model.source:
        _remember(source if recipe.model.is_code else _download_entry(source))


def agree(refusal: Untrusted) -> None:
    """Remember that the user trusts what was refused."""
    for entry in refusal.entries:
        _remember(entry)


def require(code: Code, source: str | None, *, agreed: bool) -> None:
    """Raise `Untrusted` unless the code is trusted or `agreed` to. Stored code has no `source`, only its hash."""
    _require(UntrustedCode(code, source), agreed)


def require_download(name: str, origin: str, *, agreed: bool) -> None:
    """Raise `Untrusted` unless the timm model `name` is trusted or `agreed` to."""
    _require(UntrustedDownload(name, origin), agreed)


def _require(refusal: Untrusted, agreed: bool) -> None:
    if not agreed and _trusted_entries().isdisjoint(map(json.dumps, refusal.entries)):
        raise refusal
    agree(refusal)


def _download_entry(name: str) -> str:
    return f"download {name}"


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
