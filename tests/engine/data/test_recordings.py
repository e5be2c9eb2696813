"""Folders of recordings, from being recognised to predictions and exports."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from recordings import recordings, save, wave
from safetensors import safe_open
from samples import SMALL, image, prepared, read_csv, rows_of

from trainreel.engine import InputError, evaluate, export_weights, predict, train, verify
from trainreel.engine.data.prepare.preview import array_previews
from trainreel.engine.data.readers import identify, read_source, table
from trainreel.engine.data.readers.folders import listing
from trainreel.engine.data.readers.recordings import parsing
from trainreel.engine.data.reading import Reading
from trainreel.engine.export.formats import METADATA_KEY

RAW = {"data.validation_fraction": 0, "data.scale": "none"}
FIRST, LATER = "moves/run/s0_0.csv", "moves/walk/s0_0.csv"
TIME, X, Y = wave(4, 24, 7)


def read(folder="moves", **settings):
    return read_source(folder, Reading(**settings))


def values_of(name, source=None):
    [shard] = (source or read()).shards
    return shard.arrays["recordings"].head()[shard.files.index(name.removeprefix("moves/"))]


def said(source, kind):
    return " ".join(finding.account for finding in source.findings if finding.kind == kind)


def test_each_file_is_one_sample_of_its_channels_and_a_short_one_is_repeated():
    recordings()
    save(FIRST, "time,x,y", TIME, X, Y)
    data = prepared("moves", RAW)
    preprocessing = data.description.preprocessing
    assert (preprocessing.classes, preprocessing.recording.channels) == (("run", "walk"), ("x", "y"))
    inputs, classes = rows_of(data)
    assert (inputs.shape, classes.tolist()) == ((8, 2, 30), [0] * 4 + [1] * 4)
    np.testing.assert_allclose(inputs[0], [[*X, *X[:6]], [*Y, *Y[:6]]], rtol=1e-6)
    assert not data.description.warnings
    assert "24 to 30 rows" in said(data.description, "length")


def test_padding_does_not_pull_the_scaling_towards_zero():
    scaling = prepared(recordings(), {"data.history": 300}).description.preprocessing.input_scaling
    assert (scaling.offset[1], scaling.scale[1]) == (pytest.approx(100, abs=0.3), pytest.approx(1, abs=0.2))


def test_one_very_long_file_and_the_test_folder_do_not_set_the_length():
    recordings("moves/train")
    recordings("moves/test", each=6, seed=50)
    save("moves/train/run/long.csv", "time,x,y", *wave(4, 500, 0))
    source = read()
    assert (source.recording.length, len(source.splits["test"].shards[0].files)) == (30, 12)
    [cut] = [finding for finding in source.findings if finding.kind == "cut recordings"]
    assert (cut.is_warning, cut.setting) == (True, "data.history")
    assert "first 30 rows are used of train/run/long.csv (500 rows), test/" in cut.text


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"resize": "crop"}, X),
        ({"history": 10}, X[:10]),
        ({"resize": "stretch", "history": 47}, np.interp(np.arange(47) / 2, np.arange(24), X)),
    ],
)
def test_the_length_and_the_way_to_it_can_be_chosen(settings, expected):
    recordings()
    save(FIRST, "time,x,y", TIME, X, Y)
    np.testing.assert_allclose(values_of(FIRST, read(**settings))[0], expected)


def test_lengths_that_tell_the_classes_are_warned_of_with_a_cure():
    recordings(each=5)
    assert not said(read(), "telling length")
    for number in range(5):
        save(f"moves/run/s{number % 2}_{number}.csv", "time,x,y", *wave(4, 10 + number, number))
    [warning] = [each for each in prepared("moves").description.findings if each.kind == "telling length"]
    assert not said(prepared("moves", warning.remedies[0].changes).description, "telling length")


def with_commas(name):
    path = save(name, "time;x;y", TIME, X, Y, separator=";")
    path.write_text("Logger 7\n\n" + path.read_text().replace(".", ","))


@pytest.mark.parametrize("name", [FIRST, LATER])
@pytest.mark.parametrize(
    "write",
    [
        lambda name: save(name, "Y,Time,X", Y, TIME, X),
        lambda name: save(name, "time\tx\ty", TIME, X, Y, separator="\t"),
        lambda name: save(name, "time,x,y", TIME[::-1], X[::-1], Y[::-1]),
        lambda name: save(name, "time,x,y", [*TIME, "Mean"], [*X, 0], [*Y, 100]),
        lambda name: save(name, "time,x,y", ["s", *TIME], ["g", *X], ["g", *Y]),
        lambda name: pyarrow.parquet.write_table(pa.table({"time": TIME, "x": X, "y": Y}), name),
        with_commas,
    ],
)
def test_a_file_that_is_written_otherwise_gives_the_same_values(name, write):
    recordings()
    write(name)
    assert values_of(name)[:, :25].tolist() == [[*X, X[0]], [*Y, Y[0]]]


def test_times_counters_labels_and_ids_are_no_channels():
    for number in range(4):
        time, x, _ = wave(4, 20, number)
        dates = [f"01/02/2024 10:00:{row // 4:02}" for row in range(20)]
        label = [number % 2 * (row > 3) for row in range(20)]
        columns = dates, 7 + np.arange(20), x, [number] * 20, label, ["ann"] * 20, time * 1000
        save(f"moves/{number % 2}/{number}.csv", "when,n,x,rig,Label,who,clock", *columns)
    source = read()
    assert (source.recording.shape, source.recording.channels) == ((1, 20), ("x",))
    assert "rig (constant within each file), Label (named as a label or an id), who (not" in said(source, "left out")
    assert read(inputs=("recordings",)).recording == source.recording
    assert array_previews(source)[0].holds == "4×1×20: x"
    assert read(inputs=("RIG", "x")).recording.channels == ("rig", "x")
    assert prepared("moves", {"training.preset": "tuned"}).description.preprocessing.input_shape == (1, 20)


def test_files_with_no_header_are_read_by_place():
    for number in range(4):
        save(f"moves/{number % 2}/{number}.txt", "", *wave(4, 20, number), separator=" ")
    source = read()
    assert source.recording.channels == ("c2", "c3")
    assert "The same holds in 3 more" in said(source, "header")


def test_missing_values_markers_and_short_gaps_are_filled_from_their_neighbours():
    recordings()
    x = np.arange(24.0) ** 2
    x[[0, 5]], x[9] = np.nan, -999
    save(LATER, "time,x,y", *(np.delete(column, 15) for column in (TIME, x, Y)))
    source = read(missing={"X": (-999,)})
    assert values_of(LATER, source)[0, [0, 5, 9, 15, 23]].tolist() == [1, 26, 82, 226, 529]
    assert "3 in all, in walk/s0_0.csv" in said(source, "filled")  # without the row that is a gap
    assert "Short gaps in time are filled" in said(source, "time")
    with pytest.raises(InputError, match="missing names z, but moves has no column z"):
        read(missing={"z": (0,)})


def test_a_channel_with_no_values_is_named_and_takes_the_training_mean():
    recordings()
    save(FIRST, "time,x,y", TIME, X, np.full(24, np.nan))
    data = prepared("moves", {"data.validation_fraction": 0})
    assert said(data.description, "empty channel") == "There are no values of y in run/s0_0.csv."
    assert not rows_of(data)[0][0, 1].any()


def test_a_missing_value_code_is_noticed_and_its_remedy_names_the_channel():
    recordings()
    save(LATER, "time,x,y", TIME, np.where(np.arange(24) % 9 == 8, -999, X), Y)
    [code] = [each for each in prepared("moves").description.findings if each.kind == "missing code"]
    assert rows_of(prepared("moves", RAW | code.remedies[0].changes))[0].min() > -2


def test_another_sampling_rate_and_a_long_gap_are_named():
    recordings()
    save(FIRST, "time,x,y", 2 * TIME, X, Y)
    save(LATER, "time,x,y", TIME + 60 * (TIME > 0.2), X, Y)
    text = said(read(), "time")
    assert "every 0.02. These have another rate, and are not resampled: run/s0_0.csv (0.04)." in text
    assert "long gap in time are joined in: walk/s0_0.csv." in text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "walk/s0_0.csv is empty"),
        (b"time,x,y\n", "walk/s0_0.csv has no rows"),
        (b"\0\1\2\xff" * 50, "walk/s0_0.csv"),
        (b"time,x\n0,1\n1,2\n", "walk/s0_0.csv has no column y; its columns are time and x"),
        (b"time,x,y\n0,1,2\n1,ERR,3\n2,4,5\n3,6,7\n4,1,1\n", "'ERR' in line 3 of walk/s0_0.csv"),
    ],
)
def test_a_file_that_cannot_be_used_is_named(content, message):
    recordings()
    Path(LATER).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read()


@pytest.mark.parametrize("settings", [{"target": ("x",)}, {"task": "forecast"}, {"horizon": 3}, {"time": ("clock",)}])
def test_settings_that_cannot_apply_are_refused(settings):
    with pytest.raises(InputError, match=f"data.{next(iter(settings))}|forecast"):
        read(str(recordings()), **settings)


def test_hidden_files_notes_and_a_plot_are_skipped():
    recordings()
    for name in ("run/.old.csv", "run/README.txt", "run/~$open.xlsx", "walk/notes.txt"):
        Path("moves", name).write_text("Taken on a Monday, in the hall.\n")
    image("moves/plot.png", np.zeros((8, 8), np.uint8))
    source = read()
    assert len(source.shards[0].files) == 8
    assert all(name in said(source, "skipped") for name in ("run/.old.csv", "walk/notes.txt", "plot.png"))


def test_a_folder_that_holds_other_data_reads_as_that_and_offers_its_recordings():
    recordings()
    with pytest.raises(InputError, match="has no data"):
        identify("moves", Reading(rules=1))
    save("moves/subjects.csv", "age,height", range(20, 40), np.arange(20) % 3)
    [offer] = [finding for finding in read().findings if finding.remedies]
    assert (read().is_table, offer.remedies[0].changes) == (True, {"data.format": "recordings"})
    assert "no class's folder are skipped: subjects.csv" in said(read(format="recordings"), "skipped")
    for label in ("run", "walk"):
        image(f"moves/{label}/1.png", np.zeros((8, 8), np.uint8))
    assert identify("moves", Reading())[1] == "images"


def test_a_folder_is_recognised_even_if_its_first_files_are_all_of_one_class(monkeypatch):
    monkeypatch.setattr(listing, "FILES_LOOKED_AT", 4)
    assert identify(str(recordings()), Reading())[1] == "recordings"


def test_a_pattern_on_file_names_keeps_each_subject_on_one_side():
    data = prepared(recordings(), {"data.group": r"^s\d", "data.validation_fraction": 0.5})
    held_out = data.splits["validation"]
    files = [held_out.ids.id_of(row) for row in np.flatnonzero(held_out.assignment == held_out.side)]
    assert (len(files), len({Path(file).name[:2] for file in files})) == (4, 1)


def test_only_a_changed_file_is_parsed_again(monkeypatch):
    recordings()
    read(time=("time",))
    parsed, parse = [], table.AlikeTables.read
    monkeypatch.setattr(table.AlikeTables, "read", lambda self, path: parsed.append(path) or parse(self, path))
    save(LATER, "time,x,y", TIME, X, Y)
    source = read(time=("time",), history=24, inputs=("y",), validation_fraction=0.3)
    assert (parsed, values_of(LATER, source).tolist()) == ([Path(LATER).absolute()], [Y.tolist()])


@pytest.mark.parametrize(
    ("limit", "message"), [("MAX_RECORDINGS", "over 7 recordings"), ("MAX_VALUES", "over 7 values")]
)
def test_the_limits_are_refused(monkeypatch, limit, message):
    monkeypatch.setattr(parsing, limit, 7)
    with pytest.raises(InputError, match=message):
        read(str(recordings()))


def test_a_run_with_fixes_verifies_predicts_scores_and_exports():
    recordings(each=8)
    settings = {"optimizer.kind": "adam", "optimizer.learning_rate": 0.01, "data.validation_fraction": 0}
    settings |= {"stop.max_epochs": 8, "samples.exclude": ["run/s0_0.csv"]}
    train("moves", "a.reel", SMALL | settings, edits=[(3, "samples.exclude", ["run/s0_0.csv", "Walk/S1_1.csv"])])
    assert evaluate("a.reel", split="train")["rows"] == 14
    with pytest.raises(InputError, match="would lie among"):
        predict("a.reel", "moves", "moves/answers.csv")
    save("moves/subjects.csv", "age,height", range(20, 40), np.arange(20) % 3)
    assert verify("a.reel")["verified"]

    predict("a.reel", "moves", "all.csv")
    predict("a.reel", LATER, "one.csv")
    predict("a.reel", "moves/walk", "some.csv")
    rows = {row.pop("file"): row for row in read_csv("all.csv")}
    [one], some = read_csv("one.csv"), read_csv("some.csv")
    assert (len(rows), len(some), one["file"], some[0]["file"]) == (16, 8, "s0_0.csv", "s0_0.csv")
    assert one["prediction"] == some[0]["prediction"] == rows["walk/s0_0.csv"]["prediction"]
    right = [name.startswith(row["prediction"]) for name, row in rows.items()]
    assert evaluate("a.reel", "moves")["accuracy"] == pytest.approx(np.mean(right))
    with pytest.raises(InputError, match="The recordings of walk have no labels"):
        evaluate("a.reel", "moves/walk")

    export_weights("a.reel", "model.safetensors")
    with safe_open("model.safetensors", "np") as file:
        facts = json.loads(file.metadata()[METADATA_KEY])
    assert "Take the columns x and y" in facts["recording_rule"]
    assert "Keep the first 38 rows" in facts["recording_rule"]
