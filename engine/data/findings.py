"""What users are told about their data: each guess that was made, and each fault that a check found."""

import re
import shlex

from pydantic import BaseModel, JsonValue

from trainreel.engine.errors import InputError, listing
from trainreel.engine.settings.catalog import SETTINGS
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.values import spell

_LONGEST_VALUE = 80
_WORD = re.compile(r"[^\W\d][\w.]*( [\w.]+)*")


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
    is_offer: bool = False
    """Whether it is no fault and no guess, but has a remedy that may give a better model."""
    flatters: bool = False
    """Whether it may make the held-out scores notably too good."""

    def is_open(self, recipe: Recipe) -> bool:
        """Say whether it is a warning that these settings have not dealt with."""
        return self.is_warning and all(recipe.changed(remedy.changes) != recipe for remedy in self.remedies)

    def in_terminal(self) -> str:
        """Return the finding in words, with the keys and values that `--set` takes."""
        if self.remedies:
            remedy = self.remedies[0]
            changes = listing(_assignment(key, value) for key, value in remedy.changes.items())
            return f"{self.account} To {remedy.label[0].lower()}{remedy.label[1:]}, set {changes}."
        return f"{self.account} To change that, set {self.setting}." if self.setting else self.account

    def in_window(self) -> str:
        """Return the finding in words for the window. Remedies are buttons there, and a setting goes by its label."""
        if self.remedies or not self.setting:
            return self.account
        return f"{self.account} To change that, set “{SETTINGS[self.setting].label}”."

    @property
    def account(self) -> str:
        """Its text, reason and alternatives, without the way to change it."""
        text = f"{self.text.removesuffix('.')}, because {self.reason}." if self.reason else self.text
        return f"{text} It could also be {listing(self.alternatives, 'or', most=5)}." if self.alternatives else text


class Question(InputError):
    """The data cannot be read until the user chooses among a finding's remedies."""

    def __init__(self, finding: Finding, way_out: str) -> None:
        super().__init__(f"{finding.text} {way_out}")
        self.finding = finding


def _assignment(key: str, value: JsonValue) -> str:
    """Return a change as it can follow `--set` in a shell, or only its key if the value is long."""
    are_words = isinstance(value, list) and all(isinstance(item, str) and _WORD.fullmatch(item) for item in value)
    spelt = ",".join(map(str, value)) if isinstance(value, list) and are_words else spell(value)
    return shlex.quote(f"{key}={spelt}") if 0 < len(spelt) <= _LONGEST_VALUE else key
