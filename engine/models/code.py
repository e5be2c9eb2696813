"""A user's model file: gathering its source without running it, and running gathered source."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from weakref import WeakValueDictionary

from trainreel.engine.errors import InputError, explain
from trainreel.engine.experiment.records import Code
from trainreel.engine.models.gathering import sources_of
from trainreel.engine.models.importing import Importer
from trainreel.engine.models.scripts import guarding_import
from trainreel.engine.settings.recipe_files import split_source

_never_run: WeakValueDictionary[int, Code] = WeakValueDictionary()
"""Code that was just gathered, by its `id`. Only this may be refused as a script, since stored code has trained."""


def gather_code(source: str) -> Code:
    """Read, without running it, the model file and every file of the user's that its imports reach.

    Paths start from the file's folder, or from the folder above its package if its imports need the package.
    """
    code = _gathered(source, may_climb=True)
    _never_run[id(code)] = code
    return code


def has_changed(code: Code, source: str) -> bool:
    """Return whether the files on disk differ from the stored code, are gone, or no longer parse."""
    try:
        return _gathered(source, may_climb="/" in code.entry) != code
    except InputError:
        return True


def code_folder(code: Code, source: str) -> Path:
    """Return the folder from which the paths of the code's files start."""
    folder = split_source(source)[0].absolute().parent
    for _ in range(code.entry.count("/")):
        folder = folder.parent
    return folder


@contextmanager
def running_code(code: Code, source: str) -> Iterator[ModuleType]:
    """Import the gathered code, not what is on disk, for the length of the block. The caller checks trust first."""
    _, name = split_source(source)
    if name != code.name:  # trust was given for one entry point, not for whatever else the file can call
        raise InputError(f"The stored code is for {code.name}, but model.source names {name}. Start a new run.")
    is_new = _never_run.pop(id(code), None) is not None
    with user_errors(f"{code.entry} failed"):
        importer = Importer(code, code_folder(code, source))
    with importer.installed():
        with user_errors(f"{code.entry} failed"), guarding_import(code.entry, is_new=is_new):
            module = importer.import_entry()
        yield module


@contextmanager
def user_errors(what: str) -> Iterator[None]:
    """Turn whatever the user's code raises in the block into an `InputError` that begins with `what`."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{what}: {explain(error)}. Correct it, and try again.") from error


def _gathered(source: str, *, may_climb: bool) -> Code:
    path, name = split_source(source)
    if not path.is_file():
        raise InputError(f"There is no model file {path}. Check model.source.")
    sources = sources_of(path, may_climb=may_climb)
    return Code(entry=sources.entry, name=name, files=sources.files)
