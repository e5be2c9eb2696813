"""Images with a table of file names and labels. Each image is filled with its own number."""

from pathlib import Path

import numpy as np
import pytest
from samples import image, prepared, rows_of

from trainreel.engine import InputError
from trainreel.engine.data.readers import read_source
from trainreel.engine.data.readers.images import read_unlabelled
from trainreel.engine.data.reading import Reading

RAW = {"data.validation_fraction": 0, "data.scale": "none"}
ORDER = [5, 2, 7, 0, 3, 6, 1, 4]
PETS = ["cat", "dog"]


def pictures(pattern, numbers=range(8), offset=0):
    for number in numbers:
        image(f"d/{pattern.format(number)}", np.full((4, 4), number + offset, np.uint8))


def table(header, pattern, name="labels.csv", numbers=ORDER):
    rows = [pattern.format(n=n, pet=PETS[n % 2], odd=n % 2, even=1 - n % 2, row=row) for row, n in enumerate(numbers)]
    Path("d", name).parent.mkdir(parents=True, exist_ok=True)
    Path("d", name).write_text("\n".join([header, *rows]) + "\n")
    return f"d/{name}"


def pairs(data, split="train"):
    inputs, target = rows_of(data, split)
    classes = data.description.preprocessing.classes
    return [(int(one.flat[0]), classes[code]) for one, code in zip(inputs, target, strict=True)]


def labelled(numbers=ORDER, offset=0):
    return [(number + offset, PETS[number % 2]) for number in numbers]


@pytest.mark.parametrize("chosen", ["table", "folder"])
@pytest.mark.parametrize(
    ("files", "name", "header", "row"),
    [
        ("{}.png", "labels.csv", "file,label", "{n}.png,{pet}"),
        ("images/{}.png", "labels.csv", "id,breed", "{n},{pet}"),
        ("images/00{}.png", "labels.csv", ",id,breed", "{row},{n},{pet}"),
        ("scans/IMG_{}.PNG", "labels.csv", "kind;name", "{pet};img_{n}"),
        ("images/a{}.png", "labels.csv", "path,label", "images/a{n}.png,{pet}"),
        ("images/a{}.png", "labels.csv", "path,label", "C:\\mine\\images\\a{n}.png,{pet}"),
        ("images/a{}.png", "labels.csv", "path,label", "/kaggle/input/a{n}.jpg,{pet}"),
        ("images/a{}.png", "annotations/labels.csv", "path,label", "../images/a{n}.png,{pet}"),
        ("a{}.png", "labels.txt", "", "a{n}.png\t{pet}"),
        ("train/a{}.png", "train.csv", "image,cat,dog", "a{n},{even},{odd}"),
    ],
)
def test_each_row_gets_its_own_image_however_it_is_named(files, name, header, row, chosen):
    pictures(files)
    path = table(header, row, name)
    data = prepared(path if chosen == "table" else "d", RAW)
    assert (pairs(data), data.description.warnings) == (labelled(), [])


def test_names_and_other_columns_that_look_like_flawed_numbers_do_no_harm():
    pictures("{}.png", range(40))
    for name, numbers in (("train.csv", range(20)), ("test.csv", range(20, 40))):
        table("file,weight,label", "{n}.png,{n}{pet},{pet}", name, numbers)
    data = prepared("d", RAW)
    assert (pairs(data), pairs(data, "test")) == (labelled(range(20)), labelled(range(20, 40)))
    plain = table("size,weight,label", "{n}.5,{n}{pet},{pet}", "plain.csv", range(20))
    assert prepared(plain, {"data.inputs": "size"}).description.preprocessing.inputs == ("size",)


def test_test_images_with_no_labels_are_offered_for_prediction():
    pictures("{}.png", range(12))
    table("file", "{n}.png", "test.csv", range(8, 12))
    [warning] = prepared(table("file,label", "{n}.png,{pet}", "train.csv"), RAW).description.warnings
    assert warning.endswith("It has no label to score against, but it can be predicted.")


def test_a_numeric_target_is_regressed_and_a_guess_among_columns_is_shown():
    pictures("{}.png")
    path = table("file,weight,age", "{n}.png,{n}.25,{n}.5")
    [guess] = [finding for finding in prepared(path, RAW).description.findings if finding.kind == "target"]
    assert (guess.text, guess.alternatives, guess.is_warning) == ("Took age as the target.", ("weight",), True)
    inputs, target = rows_of(prepared("d", RAW | {"data.target": ["Weight", "age"]}))
    assert (inputs[:, 0, 0, 0].tolist(), target.tolist()) == (ORDER, [[n + 0.25, n + 0.5] for n in ORDER])


def test_rows_with_no_file_and_files_with_no_row_are_named():
    pictures("{}.png", range(1, 9))
    data = prepared(table("file,label", "{n}.png,{pet}"), RAW)
    assert pairs(data) == labelled([n for n in ORDER if n])
    assert data.description.warnings[:2] == [
        "Rows whose image was not found are skipped: 0.png (line 5 of labels.csv).",
        "Images that have no row in labels.csv are skipped: 8.png.",
    ]


@pytest.mark.parametrize("chosen", ["d", "d/train.csv"])
def test_each_splits_table_takes_its_own_folder_and_never_a_namesake(chosen):
    pictures("train/{}.png", range(1, 8))
    pictures("test/{}.png", offset=100)
    table("id,label", "{n}.png,{pet}", "train.csv")
    table("id,label", "{n}.png,{pet}", "test.csv")
    table("id,label", "{n}.png,cat", "sample_submission.csv")
    data = prepared(chosen, RAW)
    assert (pairs(data), pairs(data, "test")) == (labelled([n for n in ORDER if n]), labelled(offset=100))


def test_splits_may_be_a_column_or_have_a_table_in_each_folder():
    for split, offset in (("train", 0), ("val", 100)):
        pictures(f"{split}/{{}}.png", offset=offset)
        table("file_name,label", "{n}.png,{pet}", f"{split}/metadata.csv")
    data = prepared("d", RAW)
    assert (pairs(data), pairs(data, "validation")) == (labelled(), labelled(offset=100))
    rows = [f"{split}/{n}.png,{PETS[n % 2]},{split}" for split in ("val", "train") for n in ORDER]
    Path("d/all.csv").write_text("\n".join(["path,pet,set", *rows]))
    assert prepared("d/all.csv", RAW).description.fingerprint == data.description.fingerprint


def test_a_column_can_keep_a_patients_images_on_one_side():
    pictures("{}.png")
    rows = [f"{n}.png,{PETS[n % 2]},p{n // 4}" for n in ORDER]
    Path("d/labels.csv").write_text("\n".join(["file,pet,patient", *rows]))
    data = prepared("d", {"data.scale": "none", "data.group": "patient", "data.validation_fraction": 0.5})
    assert sorted(number for number, _ in pairs(data, "validation")) in ([0, 1, 2, 3], [4, 5, 6, 7])


def test_class_folders_give_way_only_to_a_table_with_other_labels():
    pictures("a/{}.png", range(4))
    pictures("b/{}.png", range(4, 8))
    plain = prepared("d", RAW).description.fingerprint
    Path("d/labels.csv").write_text("file,label\n" + "".join(f"{n}.png,{n // 4}\n" for n in ORDER))
    assert prepared("d", RAW).description.fingerprint == plain
    table("file,camera", "{n}.png,{pet}")
    description = prepared("d", RAW).description
    assert (description.fingerprint, "choose that file instead" in description.warnings[0]) == (plain, True)
    table("file,label", "{n}.png,{pet}")
    assert pairs(prepared("d", RAW)) == labelled()
    assert read_source("d", Reading(rules=1)).shards[0].arrays["label"].head().tolist() == list("aaaabbbb")


def test_a_table_of_measurements_stays_a_table_until_the_images_are_asked_for():
    pictures("{}.png")
    path = table("file,a,b,c,d,e,f,label", "{n}.png," + "{n}.5," * 6 + "{pet}")
    description = prepared(path, RAW).description
    [offer] = [finding for finding in description.findings if finding.setting == "data.format"]
    assert description.preprocessing.inputs[:6] == tuple("abcdef")
    assert pairs(prepared(path, RAW | offer.remedies[0].changes)) == labelled()
    assert read_source(table("file,label", "{n}.png,{pet}"), Reading(rules=1)).is_table


def test_the_column_of_names_may_be_given_as_the_input():
    pictures("{}.png")
    assert pairs(prepared(table("file,label", "{n}.png,{pet}"), RAW | {"data.inputs": "file"})) == labelled()


def test_row_numbers_do_not_make_a_table_name_the_images_beside_it():
    pictures("others/{}.png", range(30))
    assert read_source(table("id,size,label", "{n},{n}.5,{pet}"), Reading()).is_table


def test_new_images_can_be_named_by_a_table():
    pictures("{}.png")
    rule = read_source(table("file,label", "{n}.png,{pet}"), Reading()).image
    [shard] = read_unlabelled(Path(table("file,note", "{n}.png,x", "new.csv", [6, 1, 3])), rule).shards
    assert (shard.files, shard.arrays["images"].head()[:, 0, 0, 0].tolist()) == (["6.png", "1.png", "3.png"], [6, 1, 3])


@pytest.mark.parametrize(
    ("folders", "row", "numbers", "words"),
    [
        (["left", "right"], "{n}.png,{pet}", ORDER, r"5\.png in labels\.csv could be left/5\.png or right/5\.png"),
        (["images"], "x{n}.png,{pet}", ORDER, r"names images, such as x5\.png, that were not found"),
        (["images"], "{n}.png,c{row}", [*ORDER, 5], r"line 2 .* and line 10 .* give the same image different"),
    ],
)
def test_a_table_that_cannot_be_followed_is_refused(folders, row, numbers, words):
    for folder in folders:
        pictures(f"{folder}/{{}}.png")
    with pytest.raises(InputError, match=words):
        prepared(table("file,label", row, numbers=numbers))
