"""The warnings about recordings' files. Each is given once, and names all the files that it holds for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import match_column
from trainreel.engine.data.readers.recordings.parsing import Recording, with_path
from trainreel.engine.data.recording_rule import RecordingRule
from trainreel.engine.data.times.steps import step_in_words
from trainreel.engine.data.timing import Timing
from trainreel.engine.errors import listing
from trainreel.engine.file_names import readable

_STEP_TOLERANCE = 0.05


def usual_timing(recordings: Sequence[Recording]) -> Timing | None:
    """Return the timing with the median step, if any recording has one."""
    timings = sorted((each.timing for each in recordings if each.timing), key=lambda timing: timing.step)
    return timings[len(timings) // 2] if timings else None


def table_findings(recordings: Mapping[str, Recording], channels: Sequence[str]) -> list[Finding]:
    """Return the first of each kind of the table reader's findings, but for those about unused columns."""
    by_kind: dict[tuple[str, str | None], dict[str, Finding]] = defaultdict(dict)
    for name, recording in recordings.items():
        for finding in recording.findings:
            if finding.column is None or match_column(finding.column, channels):
                by_kind[finding.kind, finding.column].setdefault(name, finding)
    findings = []
    for by_file in by_kind.values():
        name, first = next(iter(by_file.items()))
        more = f" The same holds in {len(by_file) - 1:,} more of the files." if len(by_file) > 1 else ""
        said = {"text": readable(with_path(first.account, name)) + more, "reason": "", "alternatives": ()}
        findings.append(first.model_copy(update={**said, "column": None}))
    return findings


def time_findings(recordings: Mapping[str, Recording], rule: RecordingRule) -> list[Finding]:
    """Name the recordings whose rows were not in order, or not one usual step apart."""
    findings = []

    def say(text: str, names: Sequence[str], setting: str | None = None) -> None:
        if names:
            text = f"{text}: {readable(listing(names, most=3))}."
            findings.append(Finding(kind="time", text=text, setting=setting))

    if usual := rule.timing:
        steps = {name: each.timing for name, each in recordings.items() if each.timing}
        others = [
            f"{name} ({step_in_words(timing)})"
            for name, timing in steps.items()
            if abs(timing.step - usual.step) > _STEP_TOLERANCE * usual.step
        ]
        rate = f"The training recordings have a row every {step_in_words(usual)}."
        say(f"{rate} These have another rate, and are not resampled", others)
    each = recordings.items()
    untimed = [f"{name} ({recording.why_untimed})" for name, recording in each if recording.why_untimed]
    say("The rows are taken as they come, and as evenly spaced, in", untimed, "data.time")
    unsorted = [name for name, recording in each if recording.was_unsorted]
    say(f"The rows are sorted by {listing(rule.time)} in", unsorted, "data.time")
    filled = [name for name, recording in each if recording.added_rows]
    say("Short gaps in time are filled from the rows around them in", filled, "data.gaps")
    say("The rows on both sides of a long gap in time are joined in", [name for name, one in each if one.long_gaps])
    return findings
