"""Finding, without running anything, the files that a model file imports, and the package that it lies in."""

import ast
import os
import sys
import tokenize
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from trainreel.engine.errors import InputError, as_input_error, byte_size
from trainreel.engine.user_frames import USER_FILE

MAX_BYTES = 16 * 2**20
MAX_FILES = 1000
LIBRARIES = {"numpy", "torch", "trainreel", *sys.stdlib_module_names}
"""Names that a user's package never takes over, since the run itself needs what they stand for."""

_GUARDS = ("TYPE_CHECKING", "__name__", "__package__")


class Import(NamedTuple):
    """One name that an import statement asks for."""

    level: int
    """The number of leading dots."""
    module: tuple[str, ...]
    member: tuple[str, ...]
    """The name after `from … import`, which may be a module too. It is empty for a plain `import`."""
    is_needed: bool
    """False if the file gets by without it, as when it stands under `try`."""

    def path_from(self, package: tuple[str, ...]) -> tuple[str, ...]:
        base = package[: len(package) + 1 - self.level] if self.level else ()
        return (*base, *self.module, *self.member)


class Sources:
    """A model file and all that its imports reach, as seen from the folder `root`."""

    def __init__(self, path: Path, root: Path) -> None:
        self.root = root
        self.entry = path.relative_to(root).as_posix()
        self.files: dict[str, str] = {}
        self.climb = 0
        """How many folders higher the root must be for all the imports to work."""
        self._path = path
        self._home = PurePosixPath(self.entry).parent.parts
        packages = ("/".join([*self._home[: count + 1], "__init__.py"]) for count in range(len(self._home)))
        waiting = [(relative, True) for relative in (*packages, self.entry) if (root / relative).is_file()]
        seen = set()
        while waiting:
            relative, is_needed = visit = waiting.pop()
            if visit in seen:
                continue
            seen.add(visit)
            package = PurePosixPath(relative).parent.parts
            for wanted in imports(self._parse(relative)):
                is_library = not wanted.level and wanted.module[0] in LIBRARIES
                must_work = is_needed and wanted.is_needed and not is_library
                if must_work:
                    self.climb = max(self.climb, self._climb_for(wanted, package))
                if not (is_library and self._home):
                    waiting += [(near, must_work) for near in self._files_for(wanted, package)]

    def _parse(self, relative: str) -> ast.AST:
        kinds = SyntaxError, ValueError, OSError, RecursionError
        with as_input_error(f"{relative} is not valid Python", "Correct it.", *kinds):
            if relative not in self.files:
                size = sum(map(len, self.files.values())) + (self.root / relative).stat().st_size
                if len(self.files) >= MAX_FILES or size > MAX_BYTES:
                    raise InputError(
                        f"{self._path.name} imports over {MAX_FILES:,} files or {byte_size(MAX_BYTES)} beside it. "
                        "Install them as a package, and name a file outside it that imports the model."
                    )
                with tokenize.open(self.root / relative) as file:
                    self.files[relative] = file.read()
            return ast.parse(self.files[relative], relative)

    def _files_for(self, wanted: Import, package: tuple[str, ...]) -> list[str]:
        parts = wanted.path_from(package)
        found = _files_along(self.root, parts)
        if self._home and not (found or wanted.level or installed(parts[0])):
            return _files_along(self.root, (*self._home, *parts))  # a neighbour, imported as a script would
        return found

    def _climb_for(self, wanted: Import, package: tuple[str, ...]) -> int:
        if wanted.level:
            return wanted.level - len(package)
        here = self._files_for(wanted, package)
        parts = wanted.module if here else (*wanted.module, *wanted.member)
        in_package = True
        for climb, (below, folder) in enumerate(zip((self.root, *self.root.parents), self.root.parents, strict=False)):
            in_package = in_package and (below / "__init__.py").is_file()
            is_own_package = below.name == parts[0] and _depth(folder, parts) > _depth(self.root, parts)
            is_beside_package = in_package and not here and _depth(folder, parts) > 0
            if (is_own_package or is_beside_package) and not _is_served_elsewhere(folder, parts):
                return climb + 1
        return 0


def sources_of(path: Path, *, may_climb: bool = True) -> Sources:
    """Gather a model file's sources, from its own folder or the nearest one above it where its imports work."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 - resolving links would rename the folders
    sources = Sources(path, path.parent)
    while may_climb and 0 < sources.climb <= len(sources.root.parents):
        sources = Sources(path, sources.root.parents[sources.climb - 1])
    return sources


def imports(node: ast.AST, *, is_needed: bool = True) -> Iterator[Import]:
    """Yield what each import statement in a syntax tree asks for."""
    waiting = [(node, is_needed)]
    while waiting:
        node, is_needed = waiting.pop()
        if isinstance(node, ast.Import):
            yield from (Import(0, tuple(alias.name.split(".")), (), is_needed) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = tuple(node.module.split(".")) if node.module else ()
            yield from (Import(node.level, module, (alias.name,), is_needed) for alias in node.names)
        elif isinstance(node, ast.Try) and node.handlers:
            falls_back = any(wanted.level for statement in node.body for wanted in imports(statement))
            waiting += [(child, False) for child in (*node.body, *node.orelse)]
            waiting += [(child, is_needed and falls_back) for child in node.handlers]
            waiting += [(child, is_needed) for child in node.finalbody]
        elif not isinstance(node, ast.expr):
            waiting += [(child, is_needed and not _is_guard(node)) for child in ast.iter_child_nodes(node)]


def installed(name: str) -> ModuleSpec | None:
    """Return the installed module of this top-level name, if any. A bare folder or a user's model file is none."""
    if USER_FILE in getattr(sys.modules.get(name), "__dict__", ()):
        return PathFinder.find_spec(name)
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return None
    return spec if spec and spec.origin and not isinstance(spec.loader_state, str) else None


def is_installed_elsewhere(name: str, folder: Path) -> bool:
    spec = installed(name)
    return spec is not None and not Path(str(spec.origin)).resolve().is_relative_to(folder.resolve() / name)


def _is_served_elsewhere(folder: Path, parts: tuple[str, ...]) -> bool:
    """Say whether an installed package of the same name has what this import asks for, and so is what it means."""
    spec = installed(parts[0])
    if spec is None:
        return False
    origin = Path(str(spec.origin)).resolve()
    home = origin.parent.parent if spec.submodule_search_locations else origin.parent
    return home != folder.resolve() and _depth(home, parts[:2]) >= _depth(folder, parts[:2])


def _is_guard(node: ast.AST) -> bool:
    if isinstance(node, ast.If):
        return any(guard in ast.unparse(node.test) for guard in _GUARDS)
    return isinstance(node, ast.With) and any("suppress" in ast.unparse(item) for item in node.items)


def _files_along(folder: Path, parts: tuple[str, ...]) -> list[str]:
    """Return the files that importing this dotted name from the folder would run."""
    stems = ("/".join(parts[: count + 1]) for count in range(len(parts)))
    return [near for stem in stems for near in (f"{stem}.py", f"{stem}/__init__.py") if os.path.isfile(folder / near)]  # noqa: PTH113 - Path.is_file raises in a folder that may not be read


def _depth(folder: Path, parts: tuple[str, ...]) -> int:
    """Return how many parts of a dotted name lead to a file in the folder."""
    names = (near.removesuffix(".py").removesuffix("/__init__") for near in _files_along(folder, parts))
    return max((name.count("/") + 1 for name in names), default=0)
