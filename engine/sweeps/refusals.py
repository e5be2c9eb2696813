"""Carrying the error that kept a run from being built, from its worker to the sweep's process."""

from trainreel.engine.error_log import logged
from trainreel.engine.errors import Cancelled, DataChanged, DataMoved, InputError, explain
from trainreel.engine.models.trust import UntrustedCode, UntrustedDownload
from trainreel.engine.sweeps.messages import Refusal


def refusal_of(error: BaseException) -> Refusal:
    """Return the message that stands for this error."""
    text = explain(error)
    match error:
        case Cancelled():
            return Refusal(text=text, cause="cancelled")
        case UntrustedCode():
            return Refusal(text=text, cause="code", code=error.code, details=error.entries[1:])
        case UntrustedDownload():
            return Refusal(text=text, cause="download", details=(error.name, error.origin))
        case DataMoved():
            return Refusal(text=text, cause="moved", details=(error.setting, error.location))
        case DataChanged():
            return Refusal(text=text, cause="changed")
        case InputError():
            return Refusal(text=text, cause="input")
    return Refusal(text=f"{text}{logged(error)}", cause="error")


class SweepChanged(InputError):
    """A sweep cannot go on, since its runs would no longer be comparable."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what} has changed since the sweep began, so its runs could not be compared. "
            "Restore it, or start a new sweep."
        )
        self.what = what


def error_for_all(refusal: Refusal) -> InputError | None:
    """Return the error that ends the sweep, if the user must answer or mend something before any run can be built."""
    match refusal:
        case Refusal(cause="code", code=code) if code is not None:
            return UntrustedCode(code, next(iter(refusal.details), None))
        case Refusal(cause="download"):
            return UntrustedDownload(*refusal.details)
        case Refusal(cause="moved"):
            return DataMoved(*refusal.details)
        case Refusal(cause="changed"):
            return SweepChanged("The data")
    return None
