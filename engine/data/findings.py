"""What users are told about their data: each guess that was made, and each fault that a check found."""

from pydantic import BaseModel, JsonValue

from trainreel.engine.errors import listing
from trainreel.engine.settings.catalog import SETTINGS
from trainreel.engine.settings.values import spell

_LONGEST_VALUE = 60


class Remedy(BaseModel, frozen=True):
    """The changes of settings that deal with a finding, and the label of the button that makes them."""

    label: str
    """An order that can follow "To", such as "Leave them out"."""
    changes: dict[str, JsonValue]


class Finding(BaseModel, frozen=True):
    """One guess or fault, as a record. The terminal and the window each word it for themselves."""

    kind: str
    """One or two words for programs to go by, such as `target`, `header` or `leak`."""
    text: str
    """What was chosen or found, in whole sentences that name no setting."""
    reason: str = ""
    """Why a guess came out so, as a clause that can follow "because"."""
    alternatives: tuple[str, ...] = ()
    """What else a guess could have been."""
    setting: str | None = None
    """The setting that overrides it."""
    remedies: tuple[Remedy, ...] = ()
    column: str | None = None
    """The one column that it is about. A reader's finding is dropped if that column is not used."""
    is_warning: bool = True
    """A guess that is beyond doubt is listed among the facts instead."""

    def in_terminal(self) -> str:
        """Word it with the keys and values that `--set` takes."""
        if self.remedies:
            remedy = self.remedies[0]
            changes = listing(_assignment(key, value) for key, value in remedy.changes.items())
            return f"{self._account()} To {remedy.label[0].lower()}{remedy.label[1:]}, set {changes}."
        return f"{self._account()} To change that, set {self.setting}." if self.setting else self._account()

    def in_window(self) -> str:
        """Word it for beside its remedies' buttons, or else with the label of the setting's control."""
        if self.remedies or not self.setting:
            return self._account()
        return f"{self._account()} To change that, set {SETTINGS[self.setting].label}."

    def _account(self) -> str:
        text = f"{self.text.removesuffix('.')}, because {self.reason}." if self.reason else self.text
        return f"{text} It could also be {listing(self.alternatives, 'or', most=5)}." if self.alternatives else text


def _assignment(key: str, value: JsonValue) -> str:
    spelt = spell(value)
    return f"{key}={spelt}" if 0 < len(spelt) <= _LONGEST_VALUE else key
