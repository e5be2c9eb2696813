"""Recordings: small tables that are each one sample, labelled by their folders, and brought to one length."""

from dataclasses import replace
from pathlib import Path, PurePosixPath

from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.data.readers.folders.file_set import LABEL
from trainreel.engine.data.readers.folders.listing import Listing, list_file_or_folder, list_folder
from trainreel.engine.data.readers.images.kind import is_image
from trainreel.engine.data.readers.recordings.channels import has_any
from trainreel.engine.data.readers.recordings.kind import RECORDING_FILES, count_in_classes, enough_files, without_notes
from trainreel.engine.data.readers.recordings.parsing import read_recordings
from trainreel.engine.data.readers.recordings.samples import RecordingSet, timed_as
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.recording_rule import RecordingRule
from trainreel.engine.data.source import Source
from trainreel.engine.errors import InputError
from trainreel.engine.file_names import readable

_NOT_FOR_RECORDINGS = {"horizon": None, "stride": 1, "shape": None, "axes": None}


def claims(path: Path, head: bytes, settings: Reading) -> bool:
    """Claim a folder that has a folder of tables for each class.

    A folder with images is left to their reader, unless they are fewer than the tables and lie in one place, as a few
    plots would.
    """
    if settings.rules == 1 or not path.is_dir():
        return False
    names = enough_files(path)
    images = [name for name in names if is_image(name)]
    places = {PurePosixPath(name).parent for name in images}
    return len(places) <= 1 and count_in_classes(path, names) > len(images)


def offer(path: Path, settings: Reading) -> list[Finding]:
    """Return the offer to train on a folder's recordings, if it has some but was guessed to be other data."""
    if settings.rules == 1 or settings.format != "auto" or settings.is_new_data or not path.is_dir():
        return []
    if not count_in_classes(path, enough_files(path), with_text=False):
        return []
    text = f"The tables in the folders of {readable(path.name)} are not used. Each could be one recording."
    remedy = Remedy(label="Train on the recordings", changes={"data.format": "recordings"})
    return [Finding(kind="inputs", text=text, setting="data.format", remedies=(remedy,))]


def read(path: Path, settings: Reading, rule: RecordingRule | None = None) -> Source:
    """Read a folder's recordings. Pass the training recordings' `rule` to read another split like them."""
    _refuse_unfit(settings)
    found = list_folder(path, RECORDING_FILES)
    found.refuse_too_deep()
    recordings = RecordingSet.by_class_folder(without_notes(found))
    if recordings is None:
        raise InputError(
            f"{readable(path.name)} has no folders of recordings. Put each class's into a folder named after it."
        )
    return recordings.source(settings, rule)


def read_labelled(path: Path, settings: Reading, rule: RecordingRule) -> Source | None:
    """Read only those new recordings that their folders label. Return None if they label none."""
    recordings = RecordingSet.by_class_folder(_new_files(path, settings, rule))
    if recordings is None:
        return None
    return replace(recordings.source(settings, rule), findings=recordings.findings)  # the rest has been said


def read_unlabelled(path: Path, settings: Reading, rule: RecordingRule) -> Source:
    """Read new recordings: one file, or all in a folder in the order of their names."""
    return RecordingSet.unlabelled(_new_files(path, settings, rule)).source(settings, rule)


def _new_files(path: Path, settings: Reading, rule: RecordingRule) -> Listing:
    """List new recordings. A table at the top that has none of the channels, such as a list of subjects, is none."""
    if path.is_file():
        return Listing(path.parent, RECORDING_FILES, [path.name])
    found = without_notes(list_file_or_folder(path, RECORDING_FILES))
    found.refuse_if_empty(path)
    at_top = read_recordings(path, [name for name in found.files if "/" not in name], timed_as(rule, settings))
    strays = {name for name, recording in at_top.items() if not has_any(recording, rule.channels)}
    return found if len(strays) == len(found.files) else found.without(strays)


def _refuse_unfit(settings: Reading) -> None:
    if settings.target not in (None, (LABEL,)):
        raise InputError("The target of a recording is the name of its folder. Leave out data.target.")
    if settings.task == "forecast":
        raise InputError("A forecast is made from one table, not a folder of recordings. Choose one of its files.")
    if changed := [name for name, usual in _NOT_FOR_RECORDINGS.items() if getattr(settings, name) != usual]:
        raise InputError(f"data.{changed[0]} does not apply to recordings, of which each is one sample. Leave it out.")
