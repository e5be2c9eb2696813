"""Finding a stored run's files again, after they have moved along with its experiment."""

import os
from pathlib import Path

from trainreel.engine.experiment.records import Header
from trainreel.engine.settings.recipe_files import file_paths, split_source


def lacks_files(header: Header) -> bool:
    return not all(split_source(path)[0].exists() for path in file_paths(header.recipe).values())


def located(header: Header, home: Path) -> Header:
    """Return the header with paths to data that moved along with the file, wherever there is such data."""
    folder, stored = home.resolve().parent, file_paths(header.recipe)
    nearby = {key: Path(header.relative_paths.get(key, path)).expanduser() for key, path in stored.items()}
    moved = {key: os.path.normpath(folder / path) for key, path in nearby.items()}
    found = {key: path for key, path in moved.items() if path != stored[key] and split_source(path)[0].exists()}
    return header.model_copy(update={"recipe": header.recipe.changed(found)}) if found else header
