"""The problem that the data poses: its task, its classes, and the layout of a sample."""

from collections.abc import Iterable

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.prepare import first_rules
from trainreel.engine.data.prepare.layout import SampleLayout, as_stored, find_layout, find_target_layout
from trainreel.engine.data.prepare.roles import Roles
from trainreel.engine.data.prepare.targets import VOID, TargetStats
from trainreel.engine.data.prepare.task_guess import guess_multilabel, guess_task
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.target_layout import TargetLayout, squeezed
from trainreel.engine.errors import InputError, listing, shape_text
from trainreel.engine.settings.tasks import TASKS

MAX_POSITION_CLASSES = 2**20
"""Enough for any vocabulary."""


def find_preprocessing(
    roles: Roles, settings: Reading, targets: Iterable[Values], *, verbatim: bool
) -> tuple[Preprocessing, list[Finding]]:
    """Return the preprocessing, with no scalings yet, and what was guessed. `targets` is all splits', in pieces."""
    train = roles.concats["train"]
    categories = roles.choice.categories
    one_hot = sum(map(len, categories.values()))
    if categories and (settings.shape or settings.axes):
        raise InputError(f"data.shape takes numbers only, which {listing(categories)} is not. Change data.inputs.")
    as_it_is = verbatim or roles.source.file_rule
    layout = as_stored(train.sample_shape) if as_it_is else find_layout(train.sample_shape, settings)
    stats = TargetStats(name=listing(train.target))
    stats.count(targets)
    task, guess = _choose_task(stats, train, settings, verbatim=verbatim)
    kind = TASKS[task].target
    has_classes = kind == "classes"
    if has_classes and len(train.target) > 1:
        raise InputError(
            "Classification takes one target. Name one in data.target, or set data.task to regression or multilabel."
        )
    if not has_classes and stats.textual:
        raise InputError(f"The target {stats.name} holds text, which {task} cannot predict. Change data.task.")
    has_layout = not has_classes and (settings.rules > 1 or kind == "class maps")
    target_layout = _target_layout(train, stats, layout, kind, verbatim=verbatim) if has_layout else None
    _check_target(stats, task, target_layout)
    preprocessing = Preprocessing(
        task=task,
        inputs=train.inputs,
        target=train.target,
        raw_shape=(train.sample_shape[0] - one_hot,) if categories else train.sample_shape,
        is_table=roles.source.is_table,
        stored_type=train.input_type.name,
        categories=categories,
        image=roles.source.image,
        recording=roles.source.recording,
        stored_shape=layout.stored_shape,
        transpose=layout.transpose,
        classes=stats.classes(as_numbered=verbatim) if has_classes else None,
        target_columns=() if has_classes else _target_columns(roles, kind, target_layout),
        target_layout=target_layout,
        verbatim=verbatim,
    )
    unclassed = _unclassed_finding(stats) if kind == "class maps" else None
    return preprocessing, [finding for finding in (layout.guess, guess, unclassed) if finding]


def _target_layout(
    train: ConcatArrays, stats: TargetStats, inputs: SampleLayout, kind: str, *, verbatim: bool
) -> TargetLayout | None:
    if len(train.target) > 1 or train.target_width == 1:
        return None
    stored = train.arrays(train.target)[0].shape[1:]
    layout = find_target_layout(stored, inputs, verbatim=verbatim)
    if kind == "class maps" and not verbatim:  # cross-entropy takes class numbers with no axis of channels
        sides = squeezed(stored)
        layout = TargetLayout(stored_shape=sides, transpose=tuple(range(len(sides))), is_image=layout.is_image)
    return layout.model_copy(update={"classes": stats.classes_by_position})


def _check_target(stats: TargetStats, task: str, layout: TargetLayout | None) -> None:
    """Refuse a target that cannot be the labels or the class maps that its task needs."""
    kind = TASKS[task].target
    if kind == "labels" and not stats.binary:
        raise InputError(
            f"The target {stats.name} has values other than 0 and 1, which {task} cannot predict. Give each label "
            "a column of its own, or list the labels in one column of text, as in a;b. Or change data.task."
        )
    if kind == "labels" and layout is not None and len(squeezed(layout.shape)) > 1:
        raise InputError(
            f"The target {stats.name} is {shape_text(layout.shape)} for each sample, and {task} takes one row of "
            "labels. For a mask, set data.task to segmentation."
        )
    if kind == "class maps" and not (layout and 0 < layout.classes <= MAX_POSITION_CLASSES):
        raise InputError(
            f"For {task}, the target must be one array with a class number for each pixel or position, "
            f"which {stats.name} is not. Choose another data.target, or set data.task to auto."
        )


def _target_columns(roles: Roles, kind: str, layout: TargetLayout | None) -> tuple[str, ...]:
    train = roles.concats["train"]
    if roles.labels is not None and roles.labels.tags:
        return roles.labels.tags
    if kind == "class maps" or (layout is not None and layout.is_image):
        return train.target
    return tuple(
        name if array.width == 1 else f"{name}_{column}"
        for name, array in zip(train.target, train.arrays(train.target), strict=True)
        for column in range(array.width)
    )


def _unclassed_finding(stats: TargetStats) -> Finding | None:
    marks = ["a negative number"] if stats.lowest < 0 else []
    if stats.has_void and stats.classes_by_position <= VOID:
        marks.append(str(VOID))
    text = f"In {stats.name}, {listing(marks, 'or')} is read as no class. The built-in loss and the scores skip it."
    return Finding(kind="no class", text=text) if marks else None


def _choose_task(
    stats: TargetStats, train: ConcatArrays, settings: Reading, *, verbatim: bool
) -> tuple[str, Finding | None]:
    """Return the task, with the record of the guess if it was one."""
    if settings.task != "auto":
        return settings.task, None
    is_row = all(len(squeezed(array.shape[1:])) <= 1 for array in train.arrays(train.target))
    if settings.rules > 1 and is_row and stats.is_multi_hot:
        return guess_multilabel(stats)
    if len(train.target) > 1 and not stats.textual:
        return "regression", None
    if verbatim:
        return "classification" if stats.integer_type and stats.columns == 1 else "regression", None
    return (first_rules.guess_task(stats), None) if settings.rules == 1 else guess_task(stats, train)
