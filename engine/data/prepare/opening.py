"""Opening a recipe's data, which reads only metadata, and preparing it, which scans the rows or finds them cached."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from trainreel.engine.data.concat import exceeds_budget
from trainreel.engine.data.description import FloatType, SplitName
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import match_column
from trainreel.engine.data.prepare.column_choice import NoInputs
from trainreel.engine.data.prepare.prepared import PreparedData, split_as_assigned, with_float_type
from trainreel.engine.data.prepare.roles import Roles, assign_roles
from trainreel.engine.data.prepare.scan import Scan, Scanned
from trainreel.engine.data.prepare.scan_cache import load_scan, save_scan, scan_key
from trainreel.engine.data.prepare.series.choosing import SeriesChoice, choose_series, choose_unasked
from trainreel.engine.data.prepare.series.scan import OpenedSeries, open_series
from trainreel.engine.data.prepare.splitting import refuse_unfit_shares
from trainreel.engine.data.prepare.text import read_tokens
from trainreel.engine.data.pretraining import find_pretraining
from trainreel.engine.data.readers import companions, identify, read_source
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.seeding import split_seed
from trainreel.engine.data.source import Source
from trainreel.engine.errors import InputError, listing
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.settings.plan import NEWEST_DATA_RULES
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.recipe_files import data_paths


@dataclass(frozen=True)
class OpenedData:
    """Data whose arrays, shapes and roles are known, but whose rows have not been scanned yet."""

    recipe: Recipe
    settings: Reading
    source: Source | None
    roles: Roles | None
    """`source` and `roles` are None for a text."""
    key: str | None
    """The cache key, equal for data that would be prepared alike. It is None for objects in memory."""
    verbatim: bool = field(default=False, kw_only=True)
    float_type: FloatType = field(default="float32", kw_only=True)
    series: OpenedSeries | None = field(default=None, kw_only=True)
    """If the samples are windows of a table's rows."""

    @property
    def streamed(self) -> bool:
        """Whether the rows exceed the memory budget, and so are read as training goes."""
        return self.roles is not None and exceeds_budget(self.roles.concats.values(), self.recipe.data)

    def recalled(self) -> Scanned | None:
        """Return the cached scan, if the data is streamed and has been scanned before."""
        return load_scan(self.key) if self.key and self.streamed and self.series is None else None

    def prepare(self, on_progress: ProgressCallback) -> PreparedData:
        """Read every row once, unless the scan is cached, and return the data split and ready for a loader."""
        if self.roles is None:
            return read_tokens(self.settings, on_progress)
        if self.series is not None:
            return with_float_type(self.series.prepare(split_seed(self.recipe), on_progress), self.float_type)
        scanned = self.recalled()
        if scanned is None:
            scan = Scan(self.roles, self.settings, on_progress, verbatim=self.verbatim)
            scanned = scan.run(split_seed(self.recipe))
            if self.key and self.streamed:
                save_scan(self.key, scanned)
        concats = self.roles.knowing(scanned.description.preprocessing.categories).concats
        return with_float_type(split_as_assigned(scanned.description, concats, scanned.assignments), self.float_type)


def open_data(
    recipe: Recipe, given: Source | None = None, *, verbatim: bool = False, float_type: FloatType = "float32"
) -> OpenedData:
    """Open the recipe's data, or `given` in place of `data.path`, and choose its inputs and target.

    `float_type` is that of the model's parameters. Batches come in it.
    """
    settings = Reading.of(recipe).model_copy(update={"pretraining": find_pretraining(recipe.model)})
    seed = split_seed(recipe)
    if given is None and settings.path is None:
        in_code = ", or define datasets() in the model file" if recipe.model.is_code else ""
        raise InputError(f"There is no data yet. Choose a file or an example, or set data.path{in_code}.")
    if given is None and identify(str(settings.path), settings)[1] == "text":
        as_text = settings.model_copy(update={"format": "text"})
        paths = [identify(path, as_text)[0] for path in data_paths(recipe).values()]
        return OpenedData(recipe, settings, None, None, scan_key(settings, seed, paths))
    if settings.task == "language":
        raise InputError("A language model trains on a text file, which this is not. Set data.task to auto.")
    source = given or read_source(str(settings.path), settings)
    paths_of: dict[SplitName, str | None] = {"validation": settings.validation_path, "test": settings.test_path}
    others = {split: read_source(path, settings, source.file_rule) for split, path in paths_of.items() if path}
    beside = {} if given or not settings.companions else _read_companions(source, settings, skip=others)
    test = beside["test"].source if "test" in beside else None
    roles, series = _roles(source, others, settings, test)
    companion_files = [file for split, found in beside.items() for file in _add_companion(roles, split, found)]
    refuse_unfit_shares(settings, roles.concats)
    if settings.rules < NEWEST_DATA_RULES:
        text = "The data is read and guessed at as an earlier Trainreel did, without its later corrections."
        roles.findings.append(Finding(kind="rules", text=text, reason="the recipe has a [plan] from then"))
    files = [*(file for split in (source, *others.values()) for file in split.files), *companion_files]
    key = None if given or verbatim else scan_key(settings, seed, files)
    roles = replace(roles, has_companions=bool(companion_files))
    opened = OpenedData(recipe, settings, source, roles, key, verbatim=verbatim, float_type=float_type)
    return opened if series is None else replace(opened, series=open_series(roles, series.settings))


def _roles(
    source: Source, others: Mapping[SplitName, Source], settings: Reading, test: Source | None
) -> tuple[Roles, SeriesChoice | None]:
    """Return the roles and, if the table is to be cut into windows, what was chosen for that."""
    series: SeriesChoice | None
    if settings.asks_for_windows and source.recording is None:  # whose history is the length of each file
        series = choose_series(source, settings, test)
    else:
        try:
            return assign_roles(source, others, settings, test), None
        except NoInputs:
            if (series := choose_unasked(source, settings)) is None:
                raise
    return assign_roles(source, others, series.settings, test, series.columns), series


class _Companion(NamedTuple):
    """A validation or test file that lies beside the data, as it was read, or why it could not be."""

    path: Path
    source: Source | None
    problem: str = ""


def _read_companions(source: Source, settings: Reading, skip: Container[SplitName]) -> dict[SplitName, _Companion]:
    found = {}
    is_file = source.is_image_table or (source.file_rule is None and bool(source.files))
    for split, path in (companions(source.files[0]) if is_file else {}).items():
        if split not in skip and path not in source.files:
            try:
                found[split] = _Companion(path, read_source(str(path), settings, source.file_rule))
            except InputError as error:
                found[split] = _Companion(path, None, str(error))
    return found


def _add_companion(roles: Roles, split: SplitName, companion: _Companion) -> Sequence[Path]:
    """Add a companion to `roles`, and return its files.

    Nobody asked for it, so one that does not fit, such as test rows with no target, only gives a warning.
    """
    path, source, problem = companion
    if split in roles.concats:
        return []
    if source is not None:
        try:
            roles.add_file(source, split)
        except InputError as error:
            problem = str(error)
            has_target = any(match_column(name, source.shards[0].arrays) for name in roles.choice.target)
            if (source.is_table or source.is_image_table) and not has_target:
                problem = f"It has no {listing(roles.choice.target, 'or')} to score against, but it can be predicted."
        else:
            text = f"Took {path.name}, beside the data, as the {split} split."
            roles.findings.append(Finding(kind="companion", text=text, setting="data.companions"))
            return source.files
    text = f"{path.name} lies beside the data, but is not used. {problem}"
    roles.findings.append(Finding(kind="companion", text=text))
    return []
