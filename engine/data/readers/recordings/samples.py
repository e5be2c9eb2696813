"""Recordings' files with their labels, and the source that reads them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.readers.folders.file_set import LABEL, FileSet
from trainreel.engine.data.readers.recordings.channels import channels_of, choose_channels
from trainreel.engine.data.readers.recordings.lengths import choose_length, length_findings, telling_length_findings
from trainreel.engine.data.readers.recordings.notices import table_findings, time_findings, usual_timing
from trainreel.engine.data.readers.recordings.parsing import Recording, guess_time, read_recordings
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.recording_rule import RECORDINGS, RecordingRule
from trainreel.engine.data.source import Array, Source
from trainreel.engine.data.times.columns import guessed_time_finding
from trainreel.engine.errors import listing
from trainreel.engine.file_names import readable


class RecordingSet(FileSet):
    """The recordings' files of each split."""

    def source(self, settings: Reading, rule: RecordingRule | None) -> Source:
        """Return the recordings as arrays. Pass the training recordings' `rule` to read others like them."""
        time = rule.time if rule else settings.time or guess_time(self.folder, self.training, settings)
        timed = timed_as(rule, settings) if rule else settings.model_copy(update={"time": time or None})
        recordings = read_recordings(self.folder, [*self.training, *self.held_out], timed)
        is_training = rule is None
        findings: list[Finding] = []
        if rule is None:
            rule, findings = self._choose_rule([recordings[name] for name in self.training], time, settings)
        channels = channels_of(recordings, rule.channels)
        lengths = {name: recording.length for name, recording in recordings.items()}
        changes = length_findings(lengths, rule, is_guess=is_training and settings.history is None)
        findings += [finding for finding in changes if is_training or finding.is_warning]
        findings += table_findings(recordings, rule.channels) + time_findings(recordings, rule)
        findings += _missing_findings(recordings, channels, rule.channels)
        return self.as_source(
            rule, lambda names: {RECORDINGS: _array([*map(channels.__getitem__, names)], rule)}, findings
        )

    def _choose_rule(
        self, training: Sequence[Recording], time: tuple[str, ...], settings: Reading
    ) -> tuple[RecordingRule, list[Finding]]:
        channels, findings = choose_channels(training, time, settings, readable(self.folder.name))
        if time and not settings.time:
            findings.append(guessed_time_finding(time))
        lengths = [recording.length for recording in training]
        rule = RecordingRule(
            channels=channels,
            length=settings.history or choose_length(lengths, settings.resize),
            resize=settings.resize,
            time=time,
            gaps=settings.gaps,
            timing=usual_timing(training),
        )
        classes = self.splits["train"].labels[LABEL].head().tolist()
        return rule, findings + telling_length_findings(lengths, classes, rule)


def timed_as(rule: RecordingRule, settings: Reading) -> Reading:
    """Return the settings by which other recordings' rows are put in order as the training recordings' were."""
    return settings.model_copy(update={"time": rule.time or None, "gaps": rule.gaps})


def _array(recordings: Sequence[Sequence[Values]], rule: RecordingRule) -> Array:
    """Return recordings' channels as an array that brings them to one length when read."""

    def read(ranges: Sequence[slice]) -> Iterator[Values]:
        for rows in ranges:
            yield np.array([[rule.applied(channel) for channel in recording] for recording in recordings[rows]])

    return Array((len(recordings), *rule.shape), np.dtype(np.float64), read)


def _missing_findings(
    recordings: Mapping[str, Recording], values_of: Mapping[str, Sequence[Values]], channels: Sequence[str]
) -> list[Finding]:
    """Count the values that are filled from their neighbours, and name the channels that have none to fill from.

    The rows that stand for gaps in time are not counted, since they have a warning of their own.
    """
    filled, empty = Counter[str](), []
    for name, recording in recordings.items():
        for channel, values in zip(channels, values_of[name], strict=True):
            if (count := int(np.isnan(values).sum())) == len(values):
                empty.append(f"{channel} in {name}")
            elif count > recording.added_rows:
                filled[name] += count - recording.added_rows
    findings = []
    if filled:
        where = readable(listing(filled, most=3))
        text = f"Missing values are filled from their neighbours in time: {filled.total():,} in all, in {where}."
        findings.append(Finding(kind="filled", text=text))
    if empty:
        text = f"There are no values of {readable(listing(empty, most=3))}."
        findings.append(Finding(kind="empty channel", text=text))
    return findings
