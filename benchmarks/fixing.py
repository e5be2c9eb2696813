"""Fixing wrong labels from the window, against a control.

xvfb-run -s "-screen 0 1280x720x24" python benchmarks/fixing.py [--data FOLDER] [--seeds 3] [--ways plain compiled …]

Each seed draws 3,000 training images, and gives a tenth of them another label at random. The classic defaults train
on those for 5 epochs, holding out a tenth for validation. Then the window's own buttons select the 200 worst samples,
180 among the training rows and 20 among the validation rows, exclude them or give them the model's answer, and train
on for 15 epochs against a control. Nothing there knows the true labels. The scores are on the whole test file.
With --training-only all 200 are training rows, and the validation rows keep their wrong labels.
In the tuned way, which is the window's default, the 5 epochs serve only to find the samples. New runs of the preset's
own length then train with the fixes and without.
The first seed is also trained compiled and streamed. Its fixed runs must verify, and their recipes must train to the
same weights.
The folder holds the four IDX files of Fashion-MNIST, as Debian's dataset-fashion-mnist does.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev
from tempfile import TemporaryDirectory

import numpy as np
from images import read_split
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QWidget
from watching import Watcher

import trainreel
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.recipe import export_recipe
from trainreel.gui.state.experiment import OpenRun

WORST, FLIPPED = 200, 0.1
FIRST_EPOCHS, MORE_EPOCHS = 5, 15
WAYS = {
    "plain": {"training.compile": False},
    "compiled": {"training.compile": True},
    "streamed": {"training.compile": False, "data.memory_mb": 1},
    "tuned": {"training.compile": False, "training.preset": "tuned"},
}
Scores = dict[str, dict[str, float]]
"""Test accuracies, by run and by weights."""


def write_noisy(data: Path, out: Path, rows: int, seed: int) -> set[str]:
    """Write the data with its flipped labels, and return their ids."""
    random = np.random.default_rng(seed)
    images, labels = read_split(data, "train")
    chosen = random.permutation(len(labels))[:rows]
    noisy, count = labels[chosen], labels.max() + 1
    flipped = random.permutation(rows)[: round(FLIPPED * rows)]
    noisy[flipped] = (noisy[flipped] + random.integers(1, count, len(flipped))) % count
    test_images, test_labels = read_split(data, "t10k")
    np.savez(out, x_train=images[chosen], y_train=noisy, x_test=test_images, y_test=test_labels)
    return {str(row + 1) for row in flipped}


class Hunter(Watcher):
    def press(self, button: QWidget) -> None:
        assert button.isVisible(), button.accessibleName()
        QTest.mouseClick(button, Qt.MouseButton.LeftButton)
        self.settle()

    def select_worst(self, run: OpenRun, split: str, count: int) -> set[str]:
        results, page = self.window.results, self.window.results.samples
        run.experiment.select(run)
        self.window.stages.open(results)
        self.until(lambda: results.is_showing_content and results.answered_run is run)
        self.press(self.window.stages.switch.buttons[results.pages.indexOf(page)])
        while results.split.currentData() != split:
            self.press(page.other_rows)
        self.until(lambda: results.is_showing_content and not page.is_reading)
        grid = page.gallery.cards
        for number, held in ((0, Qt.KeyboardModifier.NoModifier), (count - 1, Qt.KeyboardModifier.ShiftModifier)):
            grid.scrollTo(card := grid.model().index(number, 0))
            QTest.mouseClick(grid.viewport(), Qt.MouseButton.LeftButton, held, grid.visualRect(card).center())
        assert len(page.gallery.selected) == count
        return {str(page.gallery.samples[number].id) for number in page.gallery.selected}

    def try_fixes(self, run: OpenRun) -> tuple[OpenRun, OpenRun]:
        """Return the control, and the branch with the fixes that wait."""
        self.press(self.window.results.samples.summary.try_them)
        dialog = QApplication.activeModalWidget()
        dialog.steps.setValue(len(run.timeline.steps) * MORE_EPOCHS // FIRST_EPOCHS)
        self.press(dialog.go)
        *_, control, fixed = run.experiment.runs.values()
        return control, fixed

    def train_anew(self, *, takes_fixes: bool) -> OpenRun:
        box = self.window.form.fixes.take_over
        if box.isChecked() != takes_fixes:
            box.click()
        self.session.draft.set({"stop.max_epochs": None})
        self.settle()
        self.window.commands.start.trigger()
        self.settle()
        assert bool(self.session.selected.fixes) == takes_fixes
        return self.session.selected


def check_repeatable(reel: Path, run: OpenRun, way: str) -> None:
    plan = run.record.header.plans[-1]
    if (plan.compiled, plan.window_rows is not None) != (way == "compiled", way == "streamed"):
        sys.exit(f"Run {run.id} was not {way}.")
    if not trainreel.verify(reel, run=run.id)["verified"]:
        sys.exit(f"Run {run.id} does not verify.")
    recipe, again = reel.with_suffix(".toml"), reel.with_name(f"{reel.stem}-{run.id}-again.reel")
    export_recipe(Reel(reel), run.id, recipe)
    if trainreel.train(recipe, again)["weights_sha256"] != trainreel.read_summary(reel, run=run.id)["weights_sha256"]:
        sys.exit(f"The recipe of run {run.id} gives other weights.")


def accuracies_of(reel: Path, run: OpenRun) -> dict[str, float]:
    """Return the test accuracy of the last weights, which a trial compares, and of those that Export takes."""
    last = trainreel.evaluate(reel, split="test", run=run.id, weights="last")
    return {"last": last["accuracy"], "exported": run.record.outcome.scores["test"]["accuracy"]}


def hunt(hunter: Hunter, data: Path, flipped: set[str], way: str, *, seed: int, counts: dict[str, int]) -> Scores:
    reel, buttons = data.with_name(f"{data.stem}-{way}.reel"), hunter.window.results.samples.buttons
    hunter.train(data, reel, WAYS[way] | {"training.seed": seed, "stop.max_epochs": FIRST_EPOCHS})
    first, runs = hunter.session.selected, {}
    for name, command in (("excluded", buttons.exclude), ("relabelled", buttons.as_predicted)):
        worst = set()
        for split, count in counts.items():
            worst |= hunter.select_worst(first, split, count)
            hunter.press(buttons.of[command])
        if way == "tuned":
            runs[name] = hunter.train_anew(takes_fixes=True)
        else:
            runs["control"], runs[name] = hunter.try_fixes(first)
        hunter.select_worst(first, "train", 1)
        while first.waiting:
            hunter.press(buttons.undo)
    if way == "tuned":
        runs["control"] = hunter.train_anew(takes_fixes=False)
    print(f"{len(worst & flipped)} of the {WORST} worst were flipped.")
    scores = {name: accuracies_of(reel, run) for name, run in runs.items()}
    for name, run in runs.items():
        last, exported, step = *scores[name].values(), run.record.outcome.scored_step
        print(f"    {name}: last weights {last:.2%}; exported weights {exported:.2%}, from step {step}", flush=True)
    if seed == 0 and way != "tuned":
        for name in ("excluded", "relabelled"):
            check_repeatable(reel, runs[name], way)
        print("    Both fixed runs verify, and their recipes give the same weights.", flush=True)
    return scores


def main(options: argparse.Namespace, work: Path) -> None:
    hunter, found = Hunter(work), defaultdict(list)
    counts = {"train": WORST} if options.training_only else {"train": WORST - WORST // 10, "validation": WORST // 10}
    for seed in range(options.seeds):
        flipped = write_noisy(options.data, data := work / f"noisy-{seed}.npz", options.rows, seed)
        for way in (way for way in options.ways if way in ("plain", "tuned") or seed == 0):
            print(f"Seed {seed}, {way}: ", end="", flush=True)
            for name, accuracies in hunt(hunter, data, flipped, way, seed=seed, counts=counts).items():
                for which, accuracy in accuracies.items():
                    found[f"{way}, {name}, {which} weights"].append(accuracy)
    for title, accuracies in found.items():
        if len(accuracies) > 1:
            print(f"Mean of {len(accuracies)} seeds, {title}: {fmean(accuracies):.2%} ± {stdev(accuracies):.2%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--training-only", action="store_true")
    with TemporaryDirectory() as work:
        main(parser.parse_args(), Path(work))
