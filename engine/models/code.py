"""A user's model file: gathering its source without running it, and running gathered source."""

import ast
import sys
import tokenize
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path, PurePosixPath
from types import ModuleType

from trainreel.engine.errors import InputError, as_input_error, byte_size, explain
from trainreel.engine.experiment.records import Code
from trainreel.engine.settings.recipe_files import split_source
from trainreel.engine.user_frames import USER_FILE

MAX_BYTES = 16 * 2**20
MAX_FILES = 1000


def gather_code(source: str) -> Code:
    """Read, without running it, the model file and every file beside or below it that its imports reach."""
    path, name = split_source(source)
    if not path.is_file():
        raise InputError(f"There is no model file {path}. Check model.source.")
    files: dict[str, str] = {}
    waiting = [path.name]
    while waiting:
        relative = waiting.pop()
        if relative in files:
            continue
        size = sum(map(len, files.values())) + (path.parent / relative).stat().st_size
        if len(files) >= MAX_FILES or size > MAX_BYTES:
            raise InputError(
                f"{path.name} imports over {MAX_FILES:,} files or {byte_size(MAX_BYTES)} beside it. "
                "Install them as a package."
            )
        kinds = SyntaxError, ValueError, OSError, RecursionError
        with as_input_error(f"{relative} is not valid Python", "Correct it.", *kinds):
            with tokenize.open(path.parent / relative) as file:
                files[relative] = file.read()
            tree = ast.parse(files[relative], relative)
        for parts in _imported(tree, PurePosixPath(relative).parent.parts):
            for stem in ("/".join(parts[: count + 1]) for count in range(len(parts))):
                waiting += [near for near in (f"{stem}.py", f"{stem}/__init__.py") if (path.parent / near).is_file()]
    return Code(entry=path.name, name=name, files=files)


def has_changed(code: Code, source: str) -> bool:
    """Return whether the files on disk differ from the stored code, are gone, or no longer parse."""
    try:
        return gather_code(source) != code
    except InputError:
        return True


@contextmanager
def running_code(code: Code, source: str) -> Iterator[ModuleType]:
    """Import the gathered code, not what is on disk, for the length of the block. The caller checks trust first."""
    path, name = split_source(source)
    if name != code.name:  # trust was given for one entry point, not for whatever else the file can call
        raise InputError(f"The stored code is for {code.name}, but model.source names {name}. Start a new run.")
    importer = _Importer(code, path.parent)
    others = _take_user_modules()  # those of a run in progress, which are put back afterwards
    sys.meta_path.insert(0, importer)
    try:
        stem = code.entry[: -len(".py")]
        module = module_from_spec(importer.spec(f"users_{stem}" if stem in sys.modules else stem, code.entry))
        sys.modules[module.__name__] = module
        with user_errors(f"{code.entry} failed"):
            importer.exec_module(module)
        yield module
    finally:
        sys.meta_path.remove(importer)
        _take_user_modules()
        sys.modules.update(others)


@contextmanager
def user_errors(what: str) -> Iterator[None]:
    """Turn whatever the user's code raises in the block into an `InputError` that begins with `what`."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{what}: {explain(error)}. Correct it, and try again.") from error


def _imported(tree: ast.AST, package: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            yield from ((*base, *filter(None, (node.module or "").split(".")), alias.name) for alias in node.names)


def _take_user_modules() -> dict[str, ModuleType]:
    loaded = list(sys.modules.items())
    names = [name for name, module in loaded if type(module) is ModuleType and USER_FILE in vars(module)]
    return {name: sys.modules.pop(name) for name in names}


class _Importer(Loader, MetaPathFinder):
    """Finds and loads modules from gathered source text instead of from disk."""

    def __init__(self, code: Code, folder: Path) -> None:
        self._files = code.files
        self._folder = folder

    def spec(self, name: str, relative: str) -> ModuleSpec:
        is_package = relative.endswith("/__init__.py")
        spec = ModuleSpec(name, self, origin=str(self._folder / relative), loader_state=relative, is_package=is_package)
        spec.has_location = True
        return spec

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        stem = name.replace(".", "/")
        if f"{stem}.py" in self._files:
            return self.spec(name, f"{stem}.py")
        is_package = any(relative.startswith(f"{stem}/") for relative in self._files)
        return self.spec(name, f"{stem}/__init__.py") if is_package else None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        relative = vars(module)[USER_FILE] = module.__spec__.loader_state
        exec(compile(self._files.get(relative, ""), str(module.__spec__.origin), "exec"), vars(module))
