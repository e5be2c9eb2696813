"""The guard that every writer asks first: no output may replace a file that a run in the experiment reads."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import h5py

from trainreel.engine.data.description import FileRule
from trainreel.engine.data.image_rule import ImageRule
from trainreel.engine.data.names import split_and_words
from trainreel.engine.data.readers import companions, identify, read_source
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.recording_rule import RecordingRule
from trainreel.engine.errors import InputError, as_input_error
from trainreel.engine.experiment.records import ExternalHeader, Header, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.formats import METADATA_KEY
from trainreel.engine.models.code import code_folder
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.recipe_files import anchored, data_paths, file_paths, split_source

_NEVER_DATA = (".html", ".htm", ".onnx", ".pt2", ".reel", ".safetensors", ".svg", ".tfevents", ".toml")
_LIST_BYTES = 2**26


@dataclass(frozen=True)
class Written:
    """The outcome of writing a file about a run other than its model, such as a report or a recipe."""

    run: int
    path: Path
    verdict: str
    warnings: tuple[str, ...] = ()


def refuse_replacing_inputs(
    out: Path, reel: Reel | None, *, draft: Recipe | None = None, new_data: str | None = None
) -> None:
    """Raise `InputError` if writing `out` would replace the experiment, or change the data or code of any of its runs.

    `draft` is the settings in the window's form, and `new_data` what is being predicted. This may read the data.
    """
    if reel is not None and _is_among(out, [reel.path]):
        raise InputError(f"{out.name} is the experiment itself. Write under another name.")
    if new_data is not None and _is_among(out, _with_main_file(Path(new_data))):
        raise InputError(f"{out.name} is the prediction's own data or input. Write under another name.")
    with as_input_error(f"Cannot write {out}", "Choose another place.", OSError):
        is_hdf5_data = _is_hdf5_data(out)
    asked: list[_Data] = []
    for owner, inputs in _all_inputs(reel, draft):
        if _is_among(out, inputs.files):
            raise InputError(f"{out.name} is {owner} own data or input. Write under another name.")
        for data in inputs.data:
            if data not in asked:
                asked.append(data)
                data.refuse_changing(out, owner)
    if is_hdf5_data:
        raise InputError(f"{out.name} holds HDF5 data that is no export. Write under another name, or delete it.")


@dataclass(frozen=True)
class _Data:
    """A file or folder that a data setting names, and how it is read. It may stand for many files."""

    path: Path
    reading: Reading
    rule: FileRule | None

    def refuse_changing(self, out: Path, owner: str) -> None:
        suffix = out.suffix.lower()
        if isinstance(self.rule, ImageRule) and suffix == ".png" and self._holds(out.absolute().parent):
            raise InputError(f"{out.name} would lie among {owner} own data, as an image of it. Choose another folder.")
        if isinstance(self.rule, RecordingRule) and suffix == ".csv" and self._holds(out):
            raise InputError(f"{out.name} would lie among {owner} recordings, and be read too. Choose another folder.")
        if not out.exists():
            return
        try:
            files = self._files()
        except (InputError, OSError):
            if self._may_hold(out):
                raise InputError(
                    f"{out.name} may be {owner} own data, since {self.path.name} cannot be read now to tell. "
                    "Write under another name."
                ) from None
            files = [self.path, *self._splits_beside(self.path)]
        if _is_among(out, files):
            raise InputError(f"{out.name} is {owner} own data. Write under another name.")

    def _files(self) -> list[Path]:
        """Return the files that the readers take values from."""
        main, form = identify(str(self.path), self.reading)
        beside = self._splits_beside(main)
        files = [main, *beside]
        if self.rule or form not in ("table", "text"):  # those are one file each, which need not be read to know it
            source = read_source(str(self.path), self.reading, self.rule)
            files += [file for split in (source, *source.splits.values()) for file in split.files]
            for path in beside:
                with suppress(InputError):
                    files += read_source(str(path), self.reading, self.rule).files
        return files

    def _splits_beside(self, main: Path) -> list[Path]:
        """Return the files named as the validation or test rows of `main`, even if that is gone or they do not fit."""
        split, words = split_and_words(main.name)
        if split != "train" or not self.reading.companions:
            return []
        with suppress(OSError):
            named = {path: split_and_words(path.name) for path in main.parent.iterdir()}
            alike = [path for path, (split, rest) in named.items() if split in ("validation", "test") and rest == words]
            return [*alike, *companions(main).values()]
        return []

    def _may_hold(self, out: Path) -> bool:
        """Say whether data that no longer reads may include `out`: a folder holds it, or a list of files names it."""
        if out.suffix.lower() in _NEVER_DATA:
            return False
        with suppress(OSError), self.path.open("rb") as file:
            listed = file.read(_LIST_BYTES).replace(b"\0", b"")  # UTF-16 can then be searched like UTF-8
            return any(os.fsencode(name) in listed for name in (out.name, _real(out).name))
        return self._holds(out)

    def _holds(self, path: Path) -> bool:
        """Say whether the path lies below this folder, as it is spelt or with its links followed."""
        spellings = (Path(os.path.normpath(path.absolute())), _real(path))
        return any(_real(above) == _real(self.path) for spelling in spellings for above in spelling.parents)


@dataclass(frozen=True)
class _Inputs:
    """All that a run reads: the files that it names, and its data."""

    files: list[Path]
    data: list[_Data]


def _all_inputs(reel: Reel | None, draft: Recipe | None) -> Iterator[tuple[str, _Inputs]]:
    """Yield what each run reads, with its name as an owner. An experiment that is gone or damaged stops no output."""
    drafts = [draft]
    if reel is not None:
        with suppress(InputError):
            for number in reel.run_ids():
                with suppress(InputError):
                    yield from ((f"run {number}'s", inputs) for inputs in _run_inputs(reel.run(number), reel.path))
            drafts.append(reel.draft())
    for recipe in filter(None, drafts):
        yield "the experiment's", _inputs(recipe, None)


def _run_inputs(run: Run, home: Path) -> list[_Inputs]:
    """Return a run's inputs where its recipe has them, and where they are if they moved along with the experiment."""
    header = run.metadata
    if isinstance(header, ExternalHeader):
        return [_Inputs([Path(header.source)], [])]
    moved = anchored(header.planned_recipe.changed(header.relative_paths), home.resolve().parent)
    return [_inputs(recipe, header) for recipe in (header.planned_recipe, moved)]


def _inputs(recipe: Recipe, header: Header | None) -> _Inputs:
    files = [split_source(location)[0] for location in file_paths(recipe).values()]
    if header and header.code:
        files += [code_folder(header.code, str(recipe.model.source)) / name for name in header.code.files]
    rule = header.data.preprocessing.file_rule if header else None
    return _Inputs(files, [_Data(Path(path), Reading.of(recipe), rule) for path in data_paths(recipe).values()])


def _with_main_file(path: Path) -> list[Path]:
    """Return the path and, for a folder, the file in it that would be read."""
    with suppress(InputError):
        return [path, identify(str(path), Reading())[0]]
    return [path]


def _is_among(out: Path, files: Iterable[Path]) -> bool:
    """Say whether `out` is one of these files, by any link or spelling, or has the place of one that is gone."""
    real = _real(out)
    for file in files:
        try:
            if out.samefile(file):
                return True
        except (OSError, ValueError):
            if file.name == out.name and _real(file.parent) / file.name in (real, _real(out.parent) / out.name):
                return True
    return False


def _real(path: Path) -> Path:
    """Return the path with its links followed. Unlike `Path.resolve`, this takes a loop of links too."""
    return Path(os.path.realpath(path))


def _is_hdf5_data(out: Path) -> bool:
    """Say whether the file is HDF5 and no export. Other HDF5 files may link to it, which its name does not show."""
    if not (out.is_file() and h5py.is_hdf5(out)):
        return False
    with suppress(OSError), h5py.File(out) as file:
        return METADATA_KEY not in file.attrs
    return True
