"""Files that are labelled by the folders they lie in, with or without train, val and test above those."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

import numpy as np

from trainreel.engine.data.description import FileRule, SplitName
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import SPLIT_WORDS, words_of
from trainreel.engine.data.readers.folders.listing import Listing, skipping
from trainreel.engine.data.source import Array, Shard, Source, in_memory_array
from trainreel.engine.file_names import readable

LABEL = "label"
"""The name of the target that the class folders give."""


@dataclass(frozen=True)
class Samples:
    """One split's files, relative to their folder, and what is known of each."""

    names: Sequence[str]
    labels: Mapping[str, Array]
    lines: Sequence[int] = ()
    """For files that a table names: each one's line."""


@dataclass(frozen=True)
class FileSet:
    """The samples of each split. `tables` are the files that name them, if folders do not."""

    folder: Path
    splits: Mapping[SplitName, Samples]
    findings: Sequence[Finding]
    tables: Sequence[Path] = ()

    @classmethod
    def by_class_folder(cls, found: Listing) -> Self | None:
        """Label each file by its class's folder. Return None if no training file lies in one."""
        labelled, strays = classes_by_split(found.files)
        if "train" not in labelled:
            return None
        splits = {
            split: Samples(list(labels), {LABEL: in_memory_array(np.array(list(labels.values())))})
            for split, labels in labelled.items()
        }
        skipped = skipping(f"{found.kind.plural.capitalize()} that lie in no class's folder", strays)
        return cls(found.folder, splits, [*skipped, *found.skipped()])

    @classmethod
    def unlabelled(cls, found: Listing) -> Self:
        return cls(found.folder, {"train": Samples(found.files, {})}, found.skipped())

    @property
    def training(self) -> Sequence[str]:
        return self.splits["train"].names

    @property
    def held_out(self) -> list[str]:
        return [name for split, samples in self.splits.items() if split != "train" for name in samples.names]

    def as_source(
        self, rule: FileRule, inputs: Callable[[Sequence[str]], Mapping[str, Array]], findings: Sequence[Finding]
    ) -> Source:
        """Return the splits as a source. `inputs` is given some files' names, and returns their values by `rule`."""
        origin = readable((self.tables[0] if self.tables else self.folder).name)
        shards: dict[SplitName, Shard] = {}
        for split, samples in self.splits.items():
            shown = [readable(name) for name in samples.names]
            arrays = {**inputs(samples.names), **samples.labels}
            shards[split] = Shard(origin, arrays, shown, samples.lines, folder=self.folder)
        train = shards.pop("train")
        files = [*self.tables, *(self.folder / name for name in (*self.training, *self.held_out))]
        splits = {split: Source([shard], file_rule=rule) for split, shard in shards.items()}
        return Source([train], files, [*findings, *self.findings], file_rule=rule, splits=splits)


def classes_by_split(names: Sequence[str]) -> tuple[dict[SplitName, dict[str, str]], list[str]]:
    """Return the class of each file in each split, and the files that lie in no class's folder."""
    top_folders = {top: split_named(top) for top in {name.partition("/")[0] for name in names if "/" in name}}
    is_split = "train" in top_folders.values()
    labelled: dict[SplitName, dict[str, str]] = {}
    strays = []
    for name in names:
        *folders, _ = name.split("/")
        split: SplitName | None = "train"
        if is_split and folders:
            split = top_folders[folders.pop(0)]
        if split and folders:
            labelled.setdefault(split, {})[name] = readable(folders[0])
        else:
            strays.append(name)
    return labelled, strays


def subfolder_of(name: str, label: str) -> str:
    """Return the folders between a file's class folder and the file: a/b for cat/a/b/1.png."""
    folders = PurePosixPath(name).parts[:-1]
    return "/".join(folders[folders.index(label) + 1 :])


def split_named(name: str) -> SplitName | None:
    """Return the split that a folder or a table is named for."""
    return next((SPLIT_WORDS[word] for word in words_of(name) if word in SPLIT_WORDS), None)
