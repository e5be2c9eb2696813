"""The problem that the data poses: its task, its classes, and the layout of a sample."""

from collections.abc import Iterable

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.prepare import first_rules
from trainreel.engine.data.prepare.layout import as_stored, find_layout
from trainreel.engine.data.prepare.roles import Roles
from trainreel.engine.data.prepare.targets import TargetStats
from trainreel.engine.data.prepare.task_guess import guess_task
from trainreel.engine.data.reading import Reading
from trainreel.engine.errors import InputError, listing
from trainreel.engine.settings.tasks import TASKS


def find_preprocessing(
    roles: Roles, settings: Reading, targets: Iterable[Values], *, verbatim: bool
) -> tuple[Preprocessing, list[Finding]]:
    """Return the preprocessing, with no scalings yet, and what was guessed. `targets` is all splits', in pieces."""
    train = roles.concats["train"]
    categories = roles.choice.categories
    one_hot = sum(map(len, categories.values()))
    if categories and (settings.shape or settings.axes):
        raise InputError(f"data.shape takes numbers only, which {listing(categories)} is not. Change data.inputs.")
    as_it_is = verbatim or roles.source.image
    layout = as_stored(train.sample_shape) if as_it_is else find_layout(train.sample_shape, settings)
    stats = TargetStats(name=listing(train.target))
    stats.count(targets)
    task, guess = _choose_task(stats, train, settings, verbatim=verbatim)
    has_classes = TASKS[task].target == "classes"
    if has_classes and len(train.target) > 1:
        raise InputError("Classification takes one target. Name one in data.target, or set data.task to regression.")
    if not has_classes and stats.textual:
        raise InputError(f"The target {stats.name} holds text, which {task} cannot predict. Change data.task.")
    columns = [
        name if array.width == 1 else f"{name}_{column}"
        for name, array in zip(train.target, train.arrays(train.target), strict=True)
        for column in range(array.width)
    ]
    preprocessing = Preprocessing(
        task=task,
        inputs=train.inputs,
        target=train.target,
        raw_shape=(train.sample_shape[0] - one_hot,) if categories else train.sample_shape,
        is_table=roles.source.is_table,
        stored_type=train.input_type.name,
        categories=categories,
        image=roles.source.image,
        stored_shape=layout.stored_shape,
        transpose=layout.transpose,
        classes=stats.classes(as_numbered=verbatim) if has_classes else None,
        target_columns=() if has_classes else tuple(columns),
        verbatim=verbatim,
    )
    return preprocessing, [finding for finding in (layout.guess, guess) if finding]


def _choose_task(
    stats: TargetStats, train: ConcatArrays, settings: Reading, *, verbatim: bool
) -> tuple[str, Finding | None]:
    """Return the task, with the record of the guess if it was one."""
    if settings.task != "auto":
        return settings.task, None
    if len(train.target) > 1 and not stats.textual:
        return "regression", None
    if verbatim:
        return "classification" if stats.integer_type and stats.columns == 1 else "regression", None
    return (first_rules.guess_task(stats), None) if settings.rules == 1 else guess_task(stats, train)
