"""What the arguments of the public functions, and of the commands, stand for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainreel.engine.api import Location

if TYPE_CHECKING:
    from trainreel.engine.settings.recipe import Recipe


def recipe_of(
    location: str | None, settings: Mapping[str, Any] | None, edits: Iterable[tuple[Any, str, Any]]
) -> Recipe:
    """Return the recipe that a user's arguments stand for. A model that they name becomes trusted."""
    from trainreel.engine.models import trust
    from trainreel.engine.settings.recipe import Edit
    from trainreel.engine.settings.recipe_files import names_code, recipe_for

    recipe = recipe_for(location, settings or {}).scripted(Edit.read(*edit) for edit in edits)
    if names_code(location or "", settings or {}):
        trust.choose(recipe)
    return recipe


def location_of(data: object) -> str | None:
    """Return the file or folder that an argument names, or None if it is anything else, such as a Dataset."""
    return str(Path(data)) if isinstance(data, str | PathLike) else None


def run_meant(experiment: Location, run: int | None) -> int | None:
    """Return the run that a public function works with. If that is a sweep's model, the logger says so."""
    from trainreel.engine.experiment.reel import Reel
    from trainreel.engine.monitoring.default_run import run_to_use
    from trainreel.engine.monitoring.notebook import warn

    return run_to_use(Reel(Path(experiment)), run, warn)
