"""A record of the runs that should exist, kept apart from the window's own, and the check of the disk against it."""

from collections import Counter, defaultdict

from trainreel.engine.experiment.reel import Reel
from trainreel.gui.worker.files import is_unsaved, unsaved_experiments


def identity(run):
    """Return what tells a run from others, and survives resuming, renaming and Save as."""
    return run.id, run.header.started, run.header.recipe.training.seed, run.header.data.fingerprint


def runs_in(path):
    return [Reel(path).run(number) for number in Reel(path).run_ids()] if path and path.exists() else []


class Ledger:
    """Is told what the user saw, deleted and replaced. `check` then accounts for every run."""

    def __init__(self, folder):
        self.checked = Counter()
        self._folder = folder
        self._verified = set()
        self._start_afresh(self._on_disk())

    def note_listed(self, experiment):
        self._listed[experiment] |= {identity(run.record) for run in experiment.runs.values()}
        self._names[experiment] |= {experiment.saved_as, experiment.file.path}

    def note_deleted(self, *runs):
        for run in runs:
            self._deleted[run.experiment].add(identity(run.record))

    def note_saved_as(self, experiment, path):
        self.note_listed(experiment)
        self.note_replaced(path, by=experiment)
        self._names[experiment].add(path)

    def note_replaced(self, path, by=None):
        self._replaced.append((path, by))

    def check(self, window):
        """Raise AssertionError unless the window and the files agree, and nothing is lost. The engine must be idle."""
        on_disk = self._on_disk()
        self._check_listing(window)
        self._check_nothing_vanished(on_disk)
        self._start_afresh(on_disk)
        self.note_listed(window.session.experiment)
        self.checked["checkpoints"] += 1

    def _check_listing(self, window):
        from trainreel.engine import verify  # only now, so that the window is the first to load torch

        experiment = window.session.experiment
        name = window.windowTitle().removesuffix(" – Trainreel")
        is_named = name != "Trainreel" and not name.endswith("(unsaved)")
        path = self._folder / f"{name}.reel" if is_named else experiment.file.path
        assert is_named or path is None or is_unsaved(path), f"the title hides that it is saved as {path}"
        stored = {run.id: run for run in runs_in(path)}
        assert list(window.runs.items) == list(stored), f"{name} lists {list(window.runs.items)}, not {list(stored)}"
        for number, run in stored.items():
            shown = experiment.runs[number]
            assert _facts(shown.record) == _facts(run), f"run {number} of {name} is not the one in its file"
            assert len(shown.timeline.steps) == run.outcome.steps, f"run {number} of {name} shows other steps"
            self.checked["listed runs found in their file"] += 1
            if (identity(run), run.outcome.weights_sha256) not in self._verified:
                verdict = verify(path, run=number)
                assert verdict["verified"], f"{name}: {verdict['message']}"
                self._verified.add((identity(run), run.outcome.weights_sha256))
                self.checked["runs replayed and verified"] += 1

    def _check_nothing_vanished(self, on_disk):
        anywhere = set().union(*on_disk.values())
        for path, before in self._before.items():
            after = anywhere if is_unsaved(path) else on_disk.get(path, set())  # Save as moves an unsaved file
            for run in before - after:
                assert self._is_given_up(run, path), f"run {run[0]} has vanished from {path.name}"
            self.checked["stored runs accounted for"] += len(before)
        for experiment, listed in self._listed.items():
            for run in listed - anywhere:
                is_given_up = any(self._is_given_up(run, path) for path in self._names[experiment])
                assert is_given_up, f"run {run[0]} of {experiment.name} is in no file"

    def _is_given_up(self, run, path):
        """Return whether the user deleted this run from a file that it was in, or put something else in its place."""
        holders = [names for names in self._names.values() if path in names]
        files = {path}.union(*holders) if path and is_unsaved(path) else {path}  # Save as moves an unsaved file
        if any(run in self._deleted[experiment] for experiment, names in self._names.items() if names & files):
            return True
        return any(replaced in files and run not in self._listed.get(by, ()) for replaced, by in self._replaced)

    def _on_disk(self):
        paths = [*self._folder.glob("*.reel"), *unsaved_experiments()]
        return {path: set(map(identity, runs_in(path))) for path in paths}

    def _start_afresh(self, on_disk):
        self._before = on_disk
        self._listed, self._names, self._deleted = defaultdict(set), defaultdict(set), defaultdict(set)
        self._replaced = []


def _facts(run):
    return identity(run), run.outcome.weights_sha256, run.header.origin, run.label
