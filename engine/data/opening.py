"""Opening a recipe's data, which reads only metadata, and preparing it, which reads the rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import psutil

from trainreel.engine.data import scan_cache
from trainreel.engine.data.dataset import ArrayData, Dataset, Split
from trainreel.engine.data.readers import find_format, read_source
from trainreel.engine.data.report import SPLITS, SplitName
from trainreel.engine.data.roles import Roles, assign_roles
from trainreel.engine.data.scan import Scan, Scanned
from trainreel.engine.data.source import Source, Watch
from trainreel.engine.data.stack import Stack
from trainreel.engine.data.text import read_tokens
from trainreel.engine.errors import InputError
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.recipe_files import data_paths
from trainreel.engine.settings.sections import DataSettings


def memory_budget(settings: DataSettings) -> int:
    """In bytes. Auto goes by the installed memory, not the free, so that a machine always plans alike."""
    if settings.memory_mb == "auto":
        return psutil.virtual_memory().total // 3
    return round(settings.memory_mb * 2**20)


def exceeds_budget(stacks: Iterable[Stack], settings: DataSettings) -> bool:
    """Whether the rows, as float32, are too many to hold. A stack that serves two splits counts once."""
    return sum({id(stack): 4 * stack.rows * stack.width for stack in stacks}.values()) > memory_budget(settings)


@dataclass(frozen=True)
class OpenedData:
    recipe: Recipe
    roles: Roles | None
    """None for a text."""
    key: str | None
    """Equal for data that would be prepared alike; None for objects in memory."""
    verbatim: bool = False

    @property
    def streamed(self) -> bool:
        return self.roles is not None and exceeds_budget(self.roles.stacks.values(), self.recipe.data)

    def recalled(self) -> Scanned | None:
        return scan_cache.recall(self.key) if self.key and self.streamed else None

    def prepare(self, watch: Watch) -> Dataset:
        if self.roles is None:
            return read_tokens(self.recipe.data, watch)
        scanned = self.recalled() or self._scan(self.roles, watch)
        splits = {}
        for split in SPLITS:
            stack, mark = scanned.home(split)
            if scanned.report.rows[split]:
                splits[split] = Split(
                    self.roles.stacks[stack], scanned.marks[stack], mark, scanned.report.preprocessing
                )
        return ArrayData(scanned.report, splits)

    def _scan(self, roles: Roles, watch: Watch) -> Scanned:
        train = roles.stacks["train"]
        at_most = memory_budget(self.recipe.data) // (4 * train.width * train.input_type.itemsize)
        scan = Scan(roles, self.recipe.data, watch, verbatim=self.verbatim, at_most=at_most)
        scanned = scan.run(self.recipe.training.seed)
        if self.key and self.streamed:
            scan_cache.remember(self.key, scanned)
        return scanned


def open_data(recipe: Recipe, given: Source | None = None, *, verbatim: bool = False) -> OpenedData:
    """`given` takes the place of `data.path`."""
    settings = recipe.data
    if given is None and settings.path is None:
        raise InputError("There is no data yet. Choose a file or an example, or set data.path.")
    if given is None and find_format(str(settings.path), settings) == "text":
        paths = [Path(path) for path in data_paths(recipe).values() if find_format(path, settings)]
        return OpenedData(recipe, None, scan_cache.scan_key(recipe, paths))
    if settings.task == "language":
        raise InputError("A language model trains on a text file, which this is not. Set data.task to auto.")
    source = given or read_source(str(settings.path), settings)
    paths_of: dict[SplitName, str | None] = {"validation": settings.validation_path, "test": settings.test_path}
    others = {split: read_source(path, settings) for split, path in paths_of.items() if path}
    files = [file for one in (source, *others.values()) for file in one.files]
    key = None if given or verbatim else scan_cache.scan_key(recipe, files)
    return OpenedData(recipe, assign_roles(source, others, settings), key, verbatim)
