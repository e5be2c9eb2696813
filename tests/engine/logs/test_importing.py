"""Finding logs, importing them again, and which plots their tags go to."""

import os
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from old_logs import VERSION, append, imported, losses

from trainreel.engine.errors import Cancelled, InputError
from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.metrics import Series
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.store import CannotWrite
from trainreel.engine.logs import event_files, finding
from trainreel.engine.logs.finding import holds_logs
from trainreel.engine.logs.importer import Importer
from trainreel.engine.monitoring.tags import cast_tags

REEL = Reel(Path("a.reel"))
LOGS = Path("logs")


def names():
    return [REEL.run(run).label.name for run in REEL.run_ids()]


def test_importing_again_reads_and_adds_only_what_is_new(monkeypatch):
    append("logs/version_10", losses(range(50)))
    append("logs/version_2", losses(range(50)))
    Importer(LOGS).update(REEL.path)
    content = REEL.path.read_bytes()
    for same in (LOGS, LOGS.resolve() / "version_2", Path("logs/version_2/events.out.tfevents.1")):
        assert Importer(same).update(REEL.path).changed == []
    assert REEL.path.read_bytes() == content
    taken, take = [], event_files._Reader._take
    monkeypatch.setattr(event_files._Reader, "_take", lambda self, event: taken.append(event) or take(self, event))
    append("logs/version_2", losses([50]))
    append("logs/version_2", losses([51]), 2)
    append("logs/new/deeper", losses([0]))
    found = Importer(LOGS).update(REEL.path)
    assert (found.runs, found.changed, len(taken)) == ([3, 1, 2], [3, 1], 5)
    assert names() == ["version_2", "version_10", "new/deeper"]
    assert [step for step, _ in imported(1)["loss"]] == list(range(52))


def test_a_folder_that_was_emptied_for_another_training_gives_a_new_run():
    append(LOGS, losses(range(5)))
    Importer(LOGS).update(REEL.path)
    shutil.rmtree(LOGS)
    append(LOGS, losses(range(2)), 2, first=type(VERSION)(wall_time=2000, file_version=VERSION.file_version))
    Importer(LOGS).update(REEL.path)
    assert [len(imported(run)["loss"]) for run in REEL.run_ids()] == [5, 2]


def test_a_deleted_run_comes_back_only_when_it_is_asked_for():
    append("logs/a", losses([1]))
    follower = Importer(LOGS)
    follower.update(REEL.path)
    REEL.delete(1)
    append("logs/a", losses([2]))
    assert follower.update(REEL.path).runs == []
    assert Importer(LOGS, since=time.time() + 60).update(REEL.path).runs == []
    assert Importer(LOGS).update(REEL.path).runs == [2]


def test_two_importers_at_once_add_each_value_once():
    append(LOGS, losses(range(5)))
    Importer(LOGS).update(REEL.path, lambda *_: Importer(LOGS).update(REEL.path))
    append(LOGS, losses(range(5, 8)))
    with holding(REEL.path):  # as a run that trains does
        Importer(LOGS).update(REEL.path, lambda *_: Importer(LOGS).update(REEL.path))
    assert (REEL.run_ids(), [step for step, _ in imported()["loss"]]) == ([1], list(range(8)))


def test_a_full_disk_or_a_cancel_leaves_the_run_as_it_was_and_the_next_try_completes_it(disk):
    def cancel(*_):
        raise Cancelled

    importer = Importer(LOGS)
    append(LOGS, losses(range(5)))
    importer.update(REEL.path)
    append(LOGS, losses(range(5, 2000)))
    with pytest.raises(Cancelled):
        importer.update(REEL.path, cancel)
    disk.full.add("a.reel")
    with pytest.raises(CannotWrite):
        importer.update(REEL.path)
    assert len(imported()["loss"]) == 5
    disk.full.clear()
    importer.update(REEL.path)
    assert len(imported()["loss"]) == 2000


@pytest.mark.skipif(sys.platform != "linux", reason="It needs links, pipes and names that are not text.")
def test_links_are_followed_once_and_odd_files_do_no_harm():
    append("logs/run", losses([1]))
    append("elsewhere", losses([1]))
    append(os.fsdecode(b"logs/z\xff"), losses([1]))
    for link, target in {"latest": "run", "run/up": "..", "self": "self", "linked": "../elsewhere"}.items():
        Path("logs", link).symlink_to(target)
    shutil.copy("logs/run/events.out.tfevents.1", "logs/.events.out.tfevents.1.Xa3Fq")
    os.mkfifo("logs/events.out.tfevents.pipe")
    for _ in range(2):
        assert Importer(LOGS).update(REEL.path).warnings == []
    assert names() == ["linked", "run", "z?"]


def test_limits_of_depth_and_of_number_are_said(monkeypatch):
    append("logs/a", losses([1]))
    append("logs" + "/d" * 13, losses([1]))
    (warning,) = Importer(LOGS).update(REEL.path).warnings
    assert "over 12 folders deep" in warning
    monkeypatch.setattr(finding, "MAX_ENTRIES", 5)
    with pytest.raises(InputError, match="over 5 files and folders"):
        Importer(LOGS).update(REEL.path)


def test_a_folder_of_data_that_also_has_a_log_is_not_taken_for_logs():
    path = append("logs/run", losses([1]))
    Path("tables").mkdir()
    Path("tables/metrics.csv").write_text("height,weight\n1,2\n")
    assert [holds_logs(each) for each in (LOGS, path, Path("tables"))] == [True, True, False]
    for number in range(10):
        Path(f"logs/{number}.png").touch()
    assert not holds_logs(LOGS)


@pytest.mark.parametrize(
    ("tags", "roles"),
    [
        (
            "train/loss eval/loss train/learning_rate train/train_loss train/epoch eval/runtime",
            {"loss": "train/loss", "validation loss": "eval/loss", "learning rate": "train/learning_rate"},
        ),
        (
            "train_loss_step train_loss_epoch val_loss_step val_loss_epoch val_acc lr-Adam lr-Adam-momentum",
            {
                "loss": "train_loss_step",
                "validation loss": "val_loss_epoch",
                "validation accuracy": "val_acc",
                "learning rate": "lr-Adam",
            },
        ),
        ("Loss/train Loss/test Accuracy/train", {"loss": "Loss/train", "accuracy": "Accuracy/train"}),
        ("epoch_loss evaluation_loss_vs_iterations", {"loss": "epoch_loss"}),
        ("loss train/loss", {"loss": "loss"}),
        ("train_loss train/loss lr-Adam lr-SGD g_loss", {}),
    ],
)
def test_the_usual_tags_are_drawn_as_our_metrics_and_two_never_as_one(tags, roles):
    casting = cast_tags(dict.fromkeys(tags.split(), Series(np.ones(1), np.ones(1))))
    assert {role.title: tag for role, tag in casting.tags.items()} == roles
    assert ("train/loss and train_loss could each be the loss" in casting.text) == (not roles)


def test_an_accuracy_in_per_cent_is_not_taken_for_a_share():
    assert cast_tags({"val_acc": Series(np.array([0.5, 93]), np.ones(2))}).tags == {}
