"""Baselines as an experiment stores them, and how a network compares with them. Fitting them is in `analysis`."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from statistics import harmonic_mean, stdev

from pydantic import TypeAdapter

from trainreel.engine.data.description import SplitName
from trainreel.engine.data.seeding import split_seed
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.metrics import Artifact
from trainreel.engine.experiment.migration import Format1Transaction
from trainreel.engine.experiment.records import Header
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.baseline_names import NOTABLE_GAIN, lead_text, undecided_text
from trainreel.engine.monitoring.fixes import fixes_at
from trainreel.engine.monitoring.sweeps import Spread
from trainreel.engine.monitoring.wording import FAIR_TO_RARE_CLASSES, PERCENTAGES
from trainreel.engine.settings.fixes import Fixes

BaselineScores = dict[SplitName, dict[str, dict[str, float]]]
"""By split, each baseline's metrics. The splits are validation, or else train, and test if there is one."""

_STORED = TypeAdapter(BaselineScores)
_DECIDE_THE_ROWS = {"validation_fraction", "test_fraction", "folds", "fold", "split", "repeats", "unseen_labels"}
_ANY_MAY_WRITE = 0o222
_COMPARED = (*FAIR_TO_RARE_CLASSES, "accuracy", "rmse")


def has_same_loss(header: Header) -> bool:
    """Say whether a baseline's loss means the same as this run's."""
    is_own = header.code is not None or not {"loss", "training_step"}.isdisjoint(header.given)
    return not is_own and header.recipe.training.class_weights == "none"


def baselines_name(header: Header, fixes: Fixes) -> str:
    """Return the name of the artifact with a run's baselines. Runs with the same data, split and fixes share it."""
    settings, data = header.recipe.data, header.data
    rows = settings.model_dump(include=_DECIDE_THE_ROWS | {"group"}, exclude_defaults=True), split_seed(header.recipe)
    values = data.fingerprint, data.preprocessing.model_dump_json(exclude_defaults=True)
    scoring = has_same_loss(header), header.recipe.balances_classes
    fixed = [fixes.digest] if fixes else []
    return "baselines " + hashlib.sha256(repr((rows, values, scoring, *fixed)).encode()).hexdigest()[:16]


def stored_baselines(reel: Reel, name: str) -> BaselineScores | None:
    """Return the baselines of a `baselines_name`, if any of the file's runs has them."""
    with reel.reading() as transaction:
        if isinstance(transaction, Format1Transaction):
            return None
        found = transaction.execute("SELECT run FROM artifacts WHERE name = ? LIMIT 1", (name,)).fetchone()
        if found is None:
            return None
        return _STORED.validate_python(Artifact.from_bytes(transaction.get_one("artifacts", found[0], name)).values)


def on_curves(scores: BaselineScores) -> dict[str, dict[str, float]]:
    """Return the baselines that go beside a run's curves: on its validation rows or, with none, its training rows."""
    return scores.get("validation") or scores.get("train", {})


def as_artifact(scores: BaselineScores) -> Artifact:
    return Artifact({str(split): by_name for split, by_name in scores.items()})


def keep_baselines(reel: Reel, run: int, name: str, scores: BaselineScores) -> None:
    """Store baselines that a viewer has fitted. A file that is read-only, or in format 1, is left as it is."""
    with suppress(InputError, OSError):  # they can be fitted again
        with reel.reading() as transaction:
            is_current = not isinstance(transaction, Format1Transaction)
        if is_current and reel.path.stat().st_mode & _ANY_MAY_WRITE:  # root could write to it all the same
            reel.keep_artifact(run, name, as_artifact(scores))


def baselines_of(reel: Reel, run_ids: Iterable[int], split: SplitName) -> dict[str, Spread]:
    """Return each baseline's scores on one split, over these runs. A fold run's test split is its fold.

    It is empty unless the baselines of every run are stored, since a mean over other rows would mislead.
    """
    each = []
    for run in reel.runs(run_ids):
        is_trained = isinstance(run.metadata, Header)
        stored = stored_baselines(reel, baselines_name(run.header, fixes_at(run))) if is_trained else None
        if not stored:
            return {}
        each.append(stored.get(split, {}))
    return spreads(each)


def spreads(each: list[dict[str, dict[str, float]]]) -> dict[str, Spread]:
    """Pool some runs' baselines on one split."""
    names = [name for name in (each[0] if each else ()) if all(name in by_name for by_name in each)]
    return {name: Spread.of([by_name[name] for by_name in each]) for name in names}


def compared_metric(baselines: Mapping[str, Spread]) -> str:
    """Return the metric by which a network is compared with these baselines, or "" if there are none."""
    shared = [name for name in _COMPARED if all(name in each.mean for each in baselines.values())]
    return shared[0] if shared and baselines else ""


def compared(own: Spread, baselines: Mapping[str, Spread], rows: Sequence[int], *, is_picked: bool = False) -> str:
    """Say in a sentence how a network does against the best baseline on the same rows, or "" if that cannot be told.

    A difference that chance could make counts as none or, if it is a large lead, as undecided. For one run that goes
    by its `rows`, given for each class, with windows that overlap counted as one.
    A network that `is_picked` from several by these very rows is never said to win.
    """
    if (metric := compared_metric(baselines)) not in own.mean:
        return ""
    sign = -1 if metric in PERCENTAGES else 1
    name, best = min(baselines.items(), key=lambda item: sign * item[1].mean[metric])
    lead = sign * (best.mean[metric] - own.mean[metric])
    if not abs(lead) <= _by_chance(own, best, metric, rows):
        return lead_text(name, lead, is_picked=is_picked)
    if lead > NOTABLE_GAIN * (1 if metric in PERCENTAGES else best.mean[metric]):
        doubt = "by so much more in some runs than in others that it" if own.count > 1 else "on so few rows that"
        return undecided_text(name, doubt)
    return lead_text(name, 0)


def _by_chance(scores: Spread, baseline: Spread, metric: str, rows_by_class: Sequence[int]) -> float:
    """Return two standard errors of the differences fold by fold or, for a single run, one of its own score."""
    if scores.count > 1:
        differences = [own - other for own, other in zip(scores.each[metric], baseline.each[metric], strict=False)]
        return 2 * stdev(differences) / math.sqrt(len(differences))
    if not (counts := [count for count in rows_by_class if count]):
        return 0.0
    # A balanced accuracy is as unsure as its rarest class makes it.
    rows = len(counts) * harmonic_mean(counts) if metric == "balanced_accuracy" else sum(counts)
    if metric not in PERCENTAGES:
        return scores.mean[metric] / math.sqrt(2 * rows)  # of an RMSE, if the errors are normal
    share = (scores.mean[metric] * rows + 2) / (rows + 4)  # Agresti and Coull's, which holds up at 100%
    return math.sqrt(share * (1 - share) / rows)
