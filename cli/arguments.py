"""The text of --set and --at."""

from trainreel.engine.errors import InputError
from trainreel.engine.settings.recipe import Edit


def changes(written: list[str] | None) -> dict[str, str]:
    return dict(_pair(text, "--set", "optimizer.rho=0.9") for text in written or ())


def scripted(written: list[str] | None) -> list[Edit]:
    edits = []
    for text in written or ():
        place, value = _pair(text, "--at", example := "100:optimizer.rho=0.9")
        step, colon, key = place.partition(":")
        if not colon:
            raise InputError(f"--at {text} has no step. Write it like --at {example}.")
        edits.append(Edit.read(step, key, value))
    return edits


def _pair(text: str, flag: str, example: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"{flag} {text} has no value. Write it like {flag} {example}.")
    return key.strip(), value
