"""Reading what a user asks of a calibration, and checking that it suits the model. No torch."""

import math
from collections.abc import Mapping

from trainreel.engine.data.names import label_name
from trainreel.engine.errors import InputError, listing
from trainreel.engine.experiment.calibration import CalibrationRequest
from trainreel.engine.tasks.positive_class import class_number

_THRESHOLD_FIELDS = {"sensitivity", "threshold"}


def changed_request(request: CalibrationRequest, changes: Mapping[str, object]) -> CalibrationRequest:
    """Return a request with a user's values for some of its fields, each parsed and checked. None clears a field."""
    if changes.get("sensitivity") is not None and changes.get("threshold") is not None:
        raise InputError("A sensitivity decides the threshold, so only one of the two can be given.")
    values: dict[str, object] = dict.fromkeys(_THRESHOLD_FIELDS) if changes.keys() & _THRESHOLD_FIELDS else {}
    if "positive" in changes and label_name(changes["positive"]).casefold() != (request.positive or "").casefold():
        values["threshold"] = None  # which was one for the other class's probability
    for name, value in changes.items():
        if name == "probabilities":
            values[name] = bool(value)
        else:
            values[name] = None if value is None else label_name(value) if name == "positive" else _share(name, value)
    return request.model_copy(update=values)


def _share(name: str, given: object) -> float:
    """Return a sensitivity, threshold or coverage, which may be written as 0.9, 0,9 or 90%."""
    text = str(given).strip().replace(",", ".")
    try:
        share = float(f"{text[:-1].strip()}e-2" if text.endswith("%") else text)
    except ValueError:
        share = math.nan
    may_be_one = name == "sensitivity"
    if 0 < share < 1 or (may_be_one and share == 1):
        return share
    raise InputError(
        f"A {name} is above 0 and {'at most' if may_be_one else 'below'} 1, which {given} is not. "
        "Write it as in 0.9 or 90%."
    )


def check_request(request: CalibrationRequest, names: tuple[str, ...], *, has_classes: bool, has_numbers: bool) -> None:
    """Refuse a request that does not go with what a model answers: these classes, numbers, or something else."""
    if request.coverage is not None and not has_numbers:
        raise InputError(
            "A coverage is for a model that predicts a few numbers, which this one does not. Leave it out."
        )
    wants_decision = any(each is not None for each in (request.positive, request.sensitivity, request.threshold))
    if wants_decision and has_classes and len(names) != 2:
        raise InputError(
            f"A positive class, a threshold and a sensitivity are for two classes, and this model has {len(names):,}: "
            f"{listing(map(repr, names))}. Its probabilities can be calibrated instead."
        )
    if (wants_decision or request.probabilities) and not has_classes:
        what = "A positive class, a threshold and a sensitivity are" if wants_decision else "Probabilities are"
        way_out = "Ask for a coverage instead." if has_numbers else "It cannot be calibrated."
        raise InputError(f"{what} for a model that gives each row one class, which this one does not. {way_out}")
    if request.positive is not None:
        class_number(request.positive, names)
