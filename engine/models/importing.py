"""Importing a user's modules from gathered source text instead of from disk."""

import ast
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path, PurePosixPath
from types import ModuleType

import cloudpickle  # type: ignore[import-untyped, unused-ignore]

from trainreel.engine.experiment.records import Code
from trainreel.engine.models.gathering import LIBRARIES, imports, is_installed_elsewhere
from trainreel.engine.user_frames import USER_FILE


class Importer(Loader, MetaPathFinder):
    """Finds and loads the gathered modules that lie in the folder `within`. `root` is where they were read from."""

    def __init__(self, code: Code, root: Path, within: str = "") -> None:
        self._code = code
        self._root = root
        self._within = within
        self._parts = PurePosixPath(code.entry).with_suffix("").parts
        self._in_package = len(self._parts) > 1
        self._stems: dict[str, str] = {}
        """The path, less its suffix, of each module whose name does not spell it."""
        self._entry_name = ""
        if self._in_package and not within:
            self._name_the_packages()

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Serve imports for the length of the block, and then forget the modules and put back those that they hid."""
        with ExitStack() as undo:
            undo.callback(_pickle_by_value_only, cloudpickle.list_registry_pickle_by_value())
            undo.callback(sys.modules.update, self._take_modules())  # also those of a run in progress
            undo.callback(self._take_modules)
            sys.meta_path.insert(0, self)
            undo.callback(sys.meta_path.remove, self)
            if self._in_package:  # last, since within a package a neighbour must not hide a library
                neighbours = Importer(self._code, self._root, "/".join(self._parts[:-1]) + "/")
                sys.meta_path.append(neighbours)
                undo.callback(sys.meta_path.remove, neighbours)
            yield

    def import_entry(self) -> ModuleType:
        if self._in_package:  # Python's own order runs each file once, even if an __init__.py imports the entry
            return import_module(self._entry_name)
        [stem] = self._parts
        module = module_from_spec(self._spec(f"users_{stem}" if stem in sys.modules else stem, self._code.entry))
        sys.modules[module.__name__] = module
        self.exec_module(module)
        return module

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        top = name.partition(".")[0]
        if self._in_package and not self._within and top not in self._top_names():
            return None
        if self._within and top in sys.modules and USER_FILE not in vars(sys.modules[top]):
            return None
        parent, _, last = name.rpartition(".")
        stem = self._stems.get(name) or f"{self._stem_of(parent)}{last}"
        files = self._code.files
        is_package = any(relative.startswith(f"{stem}/") for relative in files)
        hides_module = self._in_package and (f"{stem}/__init__.py" in files or self._code.entry.startswith(f"{stem}/"))
        if f"{stem}.py" in files and not hides_module:
            return self._spec(name, f"{stem}.py")
        return self._spec(name, f"{stem}/__init__.py") if is_package else None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        relative = vars(module)[USER_FILE] = module.__spec__.loader_state
        if module.__name__ in sys.modules:  # another process could not import it by its name
            cloudpickle.register_pickle_by_value(module)
        exec(compile(self._code.files.get(relative, ""), str(module.__spec__.origin), "exec"), vars(module))

    def get_source(self, name: str) -> str | None:
        """Return a module's text to tracebacks and TorchScript, which ask once its file has gone."""
        return self._code.files.get(getattr(sys.modules.get(name), USER_FILE, ""))

    def _spec(self, name: str, relative: str) -> ModuleSpec:
        spec = ModuleSpec(name, self, origin=str(self._root / relative), loader_state=relative)
        spec.has_location = True
        if relative.endswith("/__init__.py"):
            # What no import statement names, such as a compiled extension, is left for Python to find on disk.
            spec.submodule_search_locations = [str((self._root / relative).parent)] if self._in_package else []
        return spec

    def _stem_of(self, package: str) -> str:
        if not package:
            return self._within
        parent, _, last = package.rpartition(".")
        return f"{self._stems.get(package) or self._stem_of(parent) + last}/"

    def _name_the_packages(self) -> None:
        """Name the entry's module and its packages. The outermost gets a prefix if it would hide a library."""
        parts = self._parts[:-1] if self._parts[-1] == "__init__" else self._parts
        top = parts[0]
        gives_way = top in LIBRARIES or (is_installed_elsewhere(top, self._root) and not self._imports_itself(top))
        names = [part.replace(".", "_") for part in (f"users_{top}" if gives_way else top, *parts[1:])]
        for count in range(1, len(parts) + 1):
            self._stems[".".join(names[:count])] = "/".join(parts[:count])
        self._entry_name = ".".join(names)

    def _imports_itself(self, top: str) -> bool:
        files = self._code.files
        stems = {
            "/".join(wanted.path_from(())[:2])
            for text in files.values()
            for wanted in imports(ast.parse(text))
            if not wanted.level and wanted.module[0] == top
        }
        return any(relative.startswith((f"{stem}.py", f"{stem}/")) for stem in stems for relative in files)

    def _top_names(self) -> set[str]:
        """Return the top-level names that a package and the files beside it are imported by."""
        tops = {relative.partition("/")[0].removesuffix(".py") for relative in self._code.files}
        return (tops - LIBRARIES - {self._parts[0]}) | {self._entry_name.partition(".")[0]}

    def _take_modules(self) -> dict[str, ModuleType]:
        tops = self._top_names() if self._in_package else set()
        names = [
            name
            for name, module in list(sys.modules.items())
            if name.partition(".")[0] in tops or (type(module) is ModuleType and USER_FILE in vars(module))
        ]
        return {name: sys.modules.pop(name) for name in names}


def _pickle_by_value_only(names: set[str]) -> None:
    for name in cloudpickle.list_registry_pickle_by_value() - names:
        cloudpickle.unregister_pickle_by_value(ModuleType(name))
