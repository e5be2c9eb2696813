"""Event files give the values that TensorBoard's own reader gives."""

import math
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from old_logs import VERSION, append, imported, losses, restart, scalars
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary import Writer
from tensorboard.util.tensor_util import make_ndarray, make_tensor_proto

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.logs import event_files, points
from trainreel.engine.logs.finding import find_logs
from trainreel.engine.logs.importer import Importer
from trainreel.engine.logs.points import Bookmark
from trainreel.engine.progress import ignore_progress

REEL = Reel(Path("a.reel"))


def update(folder="logs"):
    return Importer(Path(folder)).update(REEL.path)


def by_tensorboard(folder="logs"):
    reader = EventAccumulator(str(folder), {"scalars": 0, "tensors": 0}).Reload()
    found = {
        tag: [(event.step, repr(event.value)) for event in reader.Scalars(tag)] for tag in reader.Tags()["scalars"]
    }
    for tag in reader.Tags()["tensors"]:
        if reader.SummaryMetadata(tag).plugin_data.plugin_name == "scalars":
            found[tag] = [(event.step, repr(float(make_ndarray(event.tensor_proto)))) for event in reader.Tensors(tag)]
    return {tag: values for tag, values in found.items() if values}


def notes(run=1):
    return " ".join(note.text for note in REEL.run(run).notes)


def test_all_that_a_summary_writer_writes_is_imported_or_noted():
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter("logs") as writer:
        for step in range(30):
            writer.add_scalar(
                "Loss/train", [1 / (step + 1), math.nan, math.inf, -math.inf][step % 9 // 6 * (step % 4)], step
            )
            writer.add_scalar("as a tensor", step / 7, step, new_style=True, double_precision=step % 2 == 0)
            writer.add_scalars("both", {"low": step, "high": 2 * step}, step)
            if step % 10 == 9:
                writer.add_scalar("Loss/val", 1 / step, step // 10)  # against the epoch
        for step in (-5, 2**40, 2**40):
            writer.add_scalar("<b>odd é</b>", 0.1, step)
        writer.add_image("picture", np.zeros((3, 4, 4)), 1)
        writer.add_histogram("weights", np.arange(9.0), 1)
        writer.add_text("remark", "Hello", 1)
        writer.add_hparams({"rate": 0.1, "kind": "sgd", "bs": 32}, {"hparam/accuracy": 0.9}, run_name="trial")
    assert update().warnings == []
    folders = {"logs": "logs", "both_high": "logs/both_high", "both_low": "logs/both_low", "trial": "logs/trial"}
    assert [REEL.run(run).label.name for run in REEL.run_ids()] == list(folders)
    assert [imported(run) for run in REEL.run_ids()] == [by_tensorboard(folder) for folder in folders.values()]
    assert len(imported()) == 4
    assert {"nan", "inf", "-inf"} < {value for _, value in imported()["Loss/train"]}
    for kind in ("images", "histograms", "text"):
        assert f"only scalars are imported: {kind}." in notes()
    assert "Loss/train as the loss and Loss/val as the validation loss" in REEL.run(1).outcome.message
    assert "Hyperparameters: bs = 32, kind = sgd, rate = 0.1." in notes(4)
    assert REEL.run(1).outcome.scores == {"validation": {"loss": pytest.approx(1 / 29)}}


@pytest.mark.parametrize("purge_step", [None, 0, 6, 50])
@pytest.mark.parametrize("follows", [False, True])
def test_a_restarted_run_has_the_values_that_tensorboard_keeps(purge_step, follows):
    from torch.utils.tensorboard import SummaryWriter

    for number, (steps, purge) in enumerate([(range(10), None), (range(6, 14), purge_step)]):
        with SummaryWriter("new", purge_step=purge) as writer:
            for step in steps:
                writer.add_scalar("loss", number + step / 100, step)
                writer.add_scalar(f"only in {number}", step, step // 4)
        Path("logs").mkdir(exist_ok=True)
        next(Path("new").iterdir()).rename(f"logs/events.out.tfevents.{number}")  # whatever second it was written in
        if follows or number:
            update()
    assert imported() == by_tensorboard()
    assert len(imported()["loss"]) == {None: 18, 0: 8, 6: 14, 50: 18}[purge_step]
    assert REEL.run_ids() == [1]


ANY_EVENT = st.one_of(
    st.builds(scalars, st.integers(-2, 8), st.dictionaries(st.sampled_from("abc"), st.floats(width=32), min_size=1)),
    st.builds(restart, st.integers(0, 9)),
)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(1, 2), st.lists(ANY_EVENT, max_size=6)), min_size=1, max_size=4), st.booleans())
def test_any_log_that_is_imported_as_it_grows_ends_as_tensorboard_reads_it(writes, has_version):
    shutil.rmtree("logs", ignore_errors=True)
    REEL.path.unlink(missing_ok=True)
    append("logs", losses([-9]), first=VERSION if has_version else None)
    for number, events in writes if has_version else sorted(writes, key=lambda write: write[0]):
        append("logs", events, number, first=VERSION if has_version else None)
        update()
    # Two files that grow at once are taken in the order of writing, so only the order may differ.
    assert {tag: sorted(each) for tag, each in imported().items()} == {
        tag: sorted(each) for tag, each in by_tensorboard().items()
    }
    assert REEL.run_ids() == [1]


def test_a_file_cut_at_any_byte_gives_what_tensorboard_reads_and_says_so():
    path = append("logs", [*losses(range(3)), restart(1), *losses([1], scale=5)])
    content, silent = path.read_bytes(), []
    for size in range(len(content) + 1):
        path.write_bytes(content[:size])
        news = event_files.read_events(find_logs(Path("logs"))[0][0], Bookmark(), ignore_progress)
        read = [
            (int(step), repr(float(value))) for step, value in zip(news.table.steps, news.table.values, strict=True)
        ]
        assert read == by_tensorboard().get("loss", [])
        silent += [] if news.problems else [size]
    assert len(silent) == 7  # where nothing or a whole record ends


def test_a_cut_file_goes_on_when_the_rest_comes_and_a_later_file_is_read_meanwhile():
    path = append("logs", losses(range(5)))
    append("logs", losses([7]), 2)
    content = path.read_bytes()
    path.write_bytes(content[:-9])
    (warning,) = update().warnings
    assert "cut short" in warning
    assert "cut short" in notes()
    assert imported() == by_tensorboard()
    path.write_bytes(content)
    assert update().warnings == []
    assert [step for step, _ in imported()["loss"]] == [0, 1, 2, 3, 7, 4]
    assert "cut short" not in notes()


@pytest.mark.parametrize("within", [2, 9, 20, -1], ids=["length", "its checksum", "content", "last checksum"])
def test_a_bad_checksum_in_the_middle_is_said_and_a_sound_copy_heals_the_run(within):
    start = append("logs", losses(range(3))).stat().st_size
    end = append("logs", losses([3])).stat().st_size
    path = append("logs", losses(range(4, 8)))
    sound = path.read_bytes()
    content = bytearray(sound)
    content[(start if within > 0 else end) + within] ^= 1
    path.write_bytes(content)
    (warning,) = update().warnings
    assert f"the record at byte {start} fails its checksum" in warning
    assert "fails its checksum" in notes()
    assert imported() == by_tensorboard()
    assert len(imported()["loss"]) == 3
    path.write_bytes(sound)
    update()
    assert (len(imported()["loss"]), notes()) == (8, "")


def test_tensorflow_2_scalars_in_train_and_validation_folders_are_two_runs():
    for folder in ("train", "validation"):
        writer = Writer(f"logs/{folder}")
        for epoch in range(4):
            writer.add_scalar("epoch_loss", len(folder) / (epoch + 1), epoch)
        writer.close()
    update()
    assert [imported(1), imported(2)] == [by_tensorboard("logs/train"), by_tensorboard("logs/validation")]
    assert len(imported(2)["epoch_loss"]) == 4


def test_a_tensor_is_still_a_scalar_when_only_its_first_event_said_so():
    def tensor(step, content, **more):
        return Event(step=step, summary={"value": [{"tag": "x", "tensor": make_tensor_proto(content), **more}]})

    append("logs", [tensor(0, 1.5, metadata={"plugin_data": {"plugin_name": "scalars"}})])
    update()
    append("logs", [tensor(1, 7), tensor(2, [1.0, 2.0]), tensor(3, "8")])
    update()
    assert imported() == {"x": [(0, "1.5"), (1, "7.0")]}
    assert "are imported: tensors." in notes()


def test_tags_named_as_our_columns_and_steps_beyond_a_float_are_kept_apart_and_noted():
    append("logs", [scalars(2**62 + 1, {"step": 3, "seconds": 4, "epoch": 5})])
    update()
    assert imported() == {"step (tag)": [(2**62, "3.0")], "seconds (tag)": [(2**62, "4.0")], "epoch": [(2**62, "5.0")]}
    assert "are rounded" in notes()


def test_limits_of_tags_cells_and_record_size_are_said(monkeypatch):
    monkeypatch.setattr(points, "MAX_TAGS", 3)
    monkeypatch.setattr(points, "MAX_CELLS", 20)
    monkeypatch.setattr(event_files, "MAX_RECORD_BYTES", 200)
    append("logs/large", [*losses([1]), scalars(2, {"x" * 300: 1}), *losses([3])])
    append("logs/long", losses(range(21)))
    append("logs/wide", [scalars(0, dict.fromkeys("abcd", 1))])
    long, wide = update().warnings
    assert ("over 20 cells" in long, "over 3 tags" in wide, REEL.run_ids()) == (True, True, [1])
    assert (len(imported()["loss"]), "Records of over" in notes()) == (2, True)


def test_without_tensorboard_the_message_says_how_to_install_it(monkeypatch):
    append("logs", losses([1]))
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto.event_pb2", None)
    with pytest.raises(InputError, match=r"pip install \"\.\[tensorboard\]\""):
        update()
    assert not REEL.path.exists()
