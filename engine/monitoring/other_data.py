"""How the data of some runs differ, so that their scores are not compared as if they were of the same rows."""

from collections import defaultdict
from collections.abc import Sequence

from trainreel.engine.data.seeding import split_seed
from trainreel.engine.errors import listing
from trainreel.engine.experiment.records import Header
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.settings.sections import READING_KEYS, TIME_KEYS, WINDOW_KEYS

_SPLIT_KEYS = tuple(f"data.{name}" for name in ("split", "group", "folds", "validation_path", "test_path"))
_HOW_IT_IS_READ = (
    *READING_KEYS,
    *WINDOW_KEYS,
    *TIME_KEYS,
    "data.task",
    "data.tokens",
    "data.image_size",
    "data.resize",
)
_MOST_SENTENCES = 3


def data_differences(timelines: Sequence[Timeline]) -> dict[int, list[str]]:
    """Return, for each trained run, how its data differ from the first one's, in phrases such as "another target"."""
    trained = [timeline for timeline in timelines if isinstance(timeline.run.metadata, Header)]
    return {timeline.run.id: _differences(trained[0], timeline) for timeline in trained}


def differences_text(differences: dict[int, list[str]]) -> str:
    """Return the warning that goes above such runs' scores, or "" if they all have the same data."""
    runs = defaultdict(list)
    for number, phrases in differences.items():
        if phrases:
            runs[listing(phrases)].append(number)
    if not runs:
        return ""
    clauses = [
        f"runs {listing(numbers, most=4)} have {what}" if len(numbers) > 1 else f"run {numbers[0]} has {what}"
        for what, numbers in list(runs.items())[:_MOST_SENTENCES]
    ]
    more = " The Data column has the rest." if len(runs) > _MOST_SENTENCES else ""
    first = next(iter(differences))
    return f"These scores are not all of the same data. Compared with run {first}, {'; '.join(clauses)}.{more}"


def _differences(first: Timeline, other: Timeline) -> list[str]:
    one, two = first.run.header, other.run.header
    has_same_values = one.data.fingerprint == two.data.fingerprint
    if not has_same_values and _source(one) != _source(two):
        return ["another file"]
    phrases = []
    if _target(one) != _target(two):
        phrases.append("another target")
    elif not has_same_values:
        is_read_alike = all(one.recipe[key] == two.recipe[key] for key in (*_HOW_IT_IS_READ, *_SPLIT_KEYS))
        if one.data.preprocessing.inputs != two.data.preprocessing.inputs:
            phrases.append("other inputs")
        else:
            phrases.append("changed contents" if is_read_alike else "the file read another way")
    if _split(one) != _split(two) or (has_same_values and one.data.rows != two.data.rows):
        phrases.append("another split")
    if first.settings.fixes != other.settings.fixes:
        phrases.append("other fixes")
    return phrases


def _source(header: Header) -> object:
    """Return the data's file or, without one, the model file that has the datasets."""
    return header.recipe.data.path or header.recipe.model.source


def _target(header: Header) -> object:
    preprocessing = header.data.preprocessing
    return preprocessing.target, preprocessing.horizon, preprocessing.traits.target


def _split(header: Header) -> object:
    """Return all that decides which rows are held out. The seed counts only where they are drawn at random."""
    recipe, data = header.recipe, header.recipe.data
    preprocessing, rows = header.data.preprocessing, header.data.rows
    is_in_order = data.split == "ordered" or (
        data.split == "auto" and (preprocessing.windows is not None or preprocessing.traits.generates_text)
    )
    draws_validation = rows.get("validation", 0) > 0 and data.validation_path is None
    is_drawn = not is_in_order and (draws_validation or data.test_fraction > 0 or data.folds != "off")
    shares = data.validation_fraction, data.test_fraction, data.fold
    return [recipe[key] for key in _SPLIT_KEYS], shares, split_seed(recipe) if is_drawn else None
