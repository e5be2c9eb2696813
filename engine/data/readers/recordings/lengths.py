"""Choosing the one length to which all recordings are brought, and saying what that changes."""

from collections.abc import Mapping, Sequence

import numpy as np

from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.data.recording_rule import RecordingRule
from trainreel.engine.errors import listing
from trainreel.engine.file_names import readable
from trainreel.engine.settings.sections import MAX_WINDOW_ROWS, Resize

_FAR = 2
"""A recording is left out of the choice if it is this many times as long, or as short, as nine in ten."""
_FEWEST_COMPARED = 5
_TELLING_SHARE = 0.9


def choose_length(lengths: Sequence[int], resize: Resize) -> int:
    """Return the longest length to pad to, the shortest to crop to, or the median to stretch to."""
    if resize == "pad":
        most = _FAR * np.quantile(lengths, 0.9, method="lower")
        length = max(each for each in lengths if each <= most)
    elif resize == "crop":
        least = np.quantile(lengths, 0.1, method="higher") / _FAR
        length = min(each for each in lengths if each >= least)
    else:
        length = int(np.median(lengths))
    return min(length, MAX_WINDOW_ROWS)


def length_findings(lengths: Mapping[str, int], rule: RecordingRule, *, is_guess: bool) -> list[Finding]:
    """Say which recordings are changed to fit. `is_guess` says that the length was chosen just now, by nobody."""
    setting = "data.history" if is_guess else None
    longer = [name for name, length in lengths.items() if length > rule.length]
    has_shorter = any(length < rule.length for length in lengths.values())
    ends = sorted({min(lengths.values()), max(lengths.values())})
    span = f"The recordings have {' to '.join(f'{end:,}' for end in ends)} rows."
    if rule.resize == "stretch":
        text = f"{span} Each is stretched or squeezed to {rule.length:,}, which changes its frequencies."
        return [Finding(kind="length", text=text, setting=setting, is_warning=False)] if longer or has_shorter else []
    findings = []
    if has_shorter:
        text = f"{span} Each that has fewer than {rule.length:,} is repeated to fill that length."
        findings.append(Finding(kind="length", text=text, setting=setting, is_warning=False))
    if longer:
        longer.sort(key=lambda name: -lengths[name])
        names = readable(listing((f"{name} ({lengths[name]:,} rows)" for name in longer), most=3))
        lost = sum(lengths[name] - rule.length for name in longer) / sum(lengths.values())
        text = f"Only the first {rule.length:,} rows are used of {names}. That leaves out {lost:.1%} of all rows."
        findings.append(Finding(kind="cut recordings", text=text, setting=setting, is_warning=rule.resize == "pad"))
    return findings


def telling_length_findings(lengths: Sequence[int], classes: Sequence[str], rule: RecordingRule) -> list[Finding]:
    """Warn if the class whose usual length is nearest to a recording's is nearly always its own."""
    seen = np.log(np.minimum(lengths, rule.length) if rule.resize != "stretch" else lengths)
    names, codes, counts = np.unique(classes, return_inverse=True, return_counts=True)
    if rule.resize == "crop" or len(names) < 2 or counts.min() < _FEWEST_COMPARED:
        return []
    usual = np.array([np.median(seen[codes == code]) for code in range(len(names))])
    distinct, places = np.unique(seen, return_inverse=True)
    is_told = np.abs(distinct[:, None] - usual).argmin(axis=1)[places] == codes
    if (np.bincount(codes, is_told) / counts).mean() < _TELLING_SHARE:
        return []
    text = (
        f"Length alone tells the class of {is_told.mean():.0%} of the training recordings, so the model may go by "
        "that. This is a fault if the lengths come only from how the classes were recorded."
    )
    remedy = Remedy(label="Cut them all to the shortest", changes={"data.resize": "crop", "data.history": None})
    return [Finding(kind="telling length", text=text, remedies=(remedy,))]
