"""Images that are labelled by the folders they lie in, with or without train, val and test above those."""

from pathlib import PurePosixPath

import numpy as np

from trainreel.engine.data.description import SplitName
from trainreel.engine.data.names import SPLIT_WORDS, words_of
from trainreel.engine.data.readers.images.listing import Listing, skipping
from trainreel.engine.data.readers.images.samples import ImageSet, Samples
from trainreel.engine.data.source import in_memory_array
from trainreel.engine.file_names import readable


def by_class_folder(found: Listing) -> ImageSet | None:
    """Label each image by its class's folder. Return None if no training image lies in one."""
    top_folders = {top: split_named(top) for top in {name.partition("/")[0] for name in found.images if "/" in name}}
    is_split = "train" in top_folders.values()
    labelled: dict[SplitName, dict[str, str]] = {}
    strays = []
    for name in found.images:
        *folders, _ = name.split("/")
        split: SplitName | None = "train"
        if is_split and folders:
            split = top_folders[folders.pop(0)]
        if split and folders:
            labelled.setdefault(split, {})[name] = readable(folders[0])
        else:
            strays.append(name)
    if "train" not in labelled:
        return None
    splits = {
        split: Samples(list(labels), {"label": in_memory_array(np.array(list(labels.values())))})
        for split, labels in labelled.items()
    }
    return ImageSet(found.folder, splits, [*skipping("Images that lie in no class's folder", strays), *found.skipped()])


def subfolder_of(name: str, label: str) -> str:
    """Return the folders between an image's class folder and the image: a/b for cat/a/b/1.png."""
    folders = PurePosixPath(name).parts[:-1]
    return "/".join(folders[folders.index(label) + 1 :])


def split_named(name: str) -> SplitName | None:
    """Return the split that a folder or a table is named for."""
    return next((SPLIT_WORDS[word] for word in words_of(name) if word in SPLIT_WORDS), None)
