"""Finding the samples that ids name, and the batches that are left without them."""

from contextlib import closing
from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from samples import hdf5, image, image_folders, npz, prepared, prose, rows_of

from trainreel.engine import InputError
from trainreel.engine.analysis.named_samples import samples_by_id
from trainreel.engine.data.fixes import Gaps
from trainreel.engine.data.loaders.memory import in_memory_loader
from trainreel.engine.data.loaders.sampler import BatchSampler, Position, SkippingSampler, Span
from trainreel.engine.data.loaders.streaming import StreamingLoader
from trainreel.engine.data.prepare.fixing import Fixer
from trainreel.engine.progress import ignore_progress
from trainreel.engine.settings.fixes import EXCLUDE, RELABEL, Fixes

CPU = torch.device("cpu")
UNSCALED = {"data.scale": "none", "data.validation_fraction": 0.2}


def numbered_table(name="t.csv", first=0):
    """Each row's input is its line. Lines 1 and 2 are a title and the header, 8 is empty, and 9 has no target."""
    lines = [f"{line + first},{'' if line == 9 else 'ab'[line % 2]}" for line in range(3, 41)]
    lines[5] = ""
    Path(name).write_text("\n".join(["Survey", "at,kind", *lines]))
    return name


def inputs_of(data):
    return sorted(int(value) for split in data.splits for value in rows_of(data, split)[0][:, 0])


def test_a_tables_id_is_its_line_and_a_prefix_names_another_file():
    data = prepared(numbered_table(), UNSCALED | {"data.test_path": numbered_table("u.csv", 100), "data.inputs": "at"})
    fixed = Fixer(data).fixed(Fixes.of([3, 10, 40, "test:10"], None))
    assert sorted(set(inputs_of(data)) - set(inputs_of(fixed))) == [3, 10, 40, 110]
    assert sum(fixed.description.rows.values()) == len(inputs_of(fixed))
    assert fixed.description.preprocessing == data.description.preprocessing
    shown = samples_by_id(fixed, ["test:10", "3"])
    assert [(each.sample.id, each.sample.actual, each.sample.columns) for each in shown] == [
        ("test:10", "a", (("at", "110"),)),
        ("3", "b", (("at", "3"),)),
    ]
    assert shown[0].split == "test"


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        *((EXCLUDE, [line], f"Line {line} of t.csv holds no row of data.* lines 3 to 40") for line in (2, 8, 41)),
        (EXCLUDE, [9], "has no target"),
        (EXCLUDE, ["a/1.png"], "are its line numbers"),
        (EXCLUDE, ["validation:5"], "no validation data apart.*write 5"),
        (EXCLUDE, [line for line in range(3, 41) if line not in (8, 9)], "would leave no training rows"),
        (RELABEL, {"5": "c"}, "gives 5 the label c, which is none of the data's classes. Choose from a or b"),
    ],
)
def test_what_names_no_sample_or_class_is_refused(key, value, words):
    with pytest.raises(InputError, match=words):
        Fixer(prepared(numbered_table(), {"data.inputs": "at"})).checked(key, value)


def test_every_validation_row_cannot_be_excluded():
    data = prepared(npz())
    held_out = np.flatnonzero(data.splits["validation"].assignment == data.splits["validation"].side) + 1
    assert Fixer(data).checked(EXCLUDE, held_out[1:].tolist())
    with pytest.raises(InputError, match="would leave no validation rows"):
        Fixer(data).checked(EXCLUDE, held_out.tolist())


def test_among_several_files_an_id_names_its_file():
    for number, name in enumerate(["a/x.h5", "b/x.h5", "y.h5"]):
        hdf5(name, data=np.arange(1, 11)[:, None] + 100.0 * number, label=np.arange(10) % 2)
    Path("list.txt").write_text("a/x.h5\nb/x.h5\ny.h5\n")
    fixer = Fixer(data := prepared("list.txt", UNSCALED))
    fixed = fixer.fixed(Fixes.of(["x.h5#2:1", "y.h5:10"], None))
    assert sorted(set(inputs_of(data)) - set(inputs_of(fixed))) == [101, 210]
    for id_, words in {"5": "name the file too", "x.h5:5": "Did you mean x.h5#", "y.h5:11": "from 1 to 10"}.items():
        with pytest.raises(InputError, match=words):
            fixer.checked(EXCLUDE, [id_])


def test_an_images_id_is_its_path_and_has_a_prefix_only_in_another_folder():
    image_folders("all/train", 3), image_folders("all/test", 2), image_folders("more/train", 2)
    fixer = Fixer(prepared("all"))
    given = ["TRAIN/Dark/1.png", "test/light/0.png", "test:test/dark/1.png"]
    assert fixer.checked(EXCLUDE, given) == ["test/dark/1.png", "test/light/0.png", "train/dark/1.png"]
    with pytest.raises(InputError, match=r"Did you mean train/dark/2\.png\?"):
        fixer.checked(EXCLUDE, ["dark/2.png"])
    apart = Fixer(prepared("all/train", {"data.test_path": "more/train", "data.validation_fraction": 0}))
    found = apart.find(["dark/1.png", "test:dark/1.png"], EXCLUDE)
    assert [(sample.id, sample.rows[0].split) for sample in found.values()] == [
        ("dark/1.png", "train"),
        ("test:dark/1.png", "test"),
    ]


def test_an_image_that_a_table_lists_twice_is_fixed_on_both_lines():
    for number in range(8):
        image(f"pictures/{number}.png", np.full((4, 4), 20 * number, np.uint8))
    Path("pictures/labels.csv").write_text("file,kind\n" + "".join(f"{n}.png,{'ab'[n % 2]}\n" for n in [*range(8), 3]))
    data = prepared("pictures", {"data.validation_fraction": 0})
    assert data.description.rows["train"] - Fixer(data).fixed(Fixes.of(["3.png"], None)).description.rows["train"] == 2


def test_a_label_is_a_class_in_any_spelling_or_a_number_in_the_targets_units():
    assert Fixer(prepared(npz())).checked(RELABEL, {"1": 2, "2": "2.0", "3": "0"}) == {"1": "2", "2": "2", "3": "0"}
    x = np.arange(40.0)[:, None]
    fixer = Fixer(data := prepared(npz(x=x, y=1000.5 + 3 * x[:, 0]), {"data.validation_fraction": 0}))
    scaling = data.description.preprocessing.target_scaling
    target = rows_of(fixer.fixed(Fixes.of([1], {"3": "-7.25"})))[1][:3, 0] * scaling.scale + scaling.offset
    np.testing.assert_allclose(target, [1003.5, -7.25, 1009.5], atol=1e-3)
    for label, words in {"tall": "not a number", "1,5": "not a number", 1e300: "too large"}.items():
        with pytest.raises(InputError, match=words):
            fixer.checked(RELABEL, {"3": label})


def test_a_text_and_a_target_of_several_values_say_what_they_cannot_take():
    with pytest.raises(InputError, match="A language model reads its text as one stream"):
        Fixer(prepared(prose())).checked(EXCLUDE, [1])
    x = np.random.RandomState(0).randn(30, 2)
    fixer = Fixer(prepared(npz(x=x, y=3 * x)))
    assert fixer.checked(EXCLUDE, [1]) == [1]
    with pytest.raises(InputError, match="several values"):
        fixer.checked(RELABEL, {"1": 2})


@pytest.mark.parametrize(("streamed", "shuffled"), [*product([False, True], repeat=2)])
def test_a_loader_keeps_its_order_without_the_excluded_samples_and_takes_them_back(streamed, shuffled):
    data = prepared(hdf5(chunk=7, x=np.arange(1.0, 301)[:, None], y=np.arange(300) % 3), UNSCALED)
    excluded, labels = {*range(20, 140), 299}, {str(row): "0" for row in range(100, 200)}
    fixed = Fixer(data).fixed(Fixes.of(excluded, labels))
    loader = StreamingLoader(data, 0, CPU, 80, 1) if streamed else in_memory_loader(data, 0, CPU, ignore_progress)

    def passes(shown):
        loader.follow(shown)
        rows, found = loader.rows("train"), []
        epoch = [loader.get_batch(Span(1, shuffled, start, min(start + 9, rows))) for start in range(0, rows, 9)]
        for split, batches in (("train", epoch), ("validation", list(loader.batches("validation", 8)))):
            x, y, ids = (
                torch.cat(parts).numpy() for parts in zip(*((*b.tensors, b.ids) for b in batches), strict=True)
            )
            np.testing.assert_array_equal(x, rows_of(shown, split)[0][ids])
            np.testing.assert_array_equal(y, rows_of(shown, split)[1][ids])
            assert tuple(np.bincount(y, minlength=3)) == shown.description.class_rows[split]
            found.append(list(zip(x[:, 0].astype(int).tolist(), y.tolist(), strict=True)))
        return found

    with closing(loader):
        whole = passes(data)
        left = [[(row, 0 if str(row) in labels else y) for row, y in each if row not in excluded] for each in whole]
        assert passes(fixed) == left
        assert loader.gaps(1, shuffled).missing.tolist() == [
            n for n, (row, _) in enumerate(whole[0]) if row in excluded
        ]
        assert passes(data) == whole


def skipping(excluded, rows, size, last_batch, joins):
    """A sampler whose epochs are in order, and the sample at each place of one."""
    gaps = Gaps(np.array(sorted(excluded), np.int64))
    options = {"join_lone_row": joins, "excluded": len(gaps), "gaps": lambda epoch, shuffled: gaps}
    return SkippingSampler(rows - len(gaps), size, last_batch, **options), np.delete(np.arange(rows), gaps.missing)


@pytest.mark.parametrize(("last_batch", "joins"), [*product(["keep", "wrap", "drop"], [False, True])])
def test_edits_at_any_step_leave_batches_whole_and_epochs_rising(last_batch, joins):
    random = np.random.RandomState(0)
    for _ in range(60):
        rows, size, position = random.randint(4, 30), random.randint(2, 8), Position()
        for step in range(20):
            if step % 3 == 0:
                excluded = random.choice(rows, random.randint(0, rows - 1), replace=False)
                sampler, samples = skipping(excluded, rows, size, last_batch, joins)
            spans, after = sampler.next_batch(position, False)
            taken = np.concatenate([samples[span.start : span.stop] for span in spans])
            assert len(taken) == sum(span.stop - span.start for span in spans) >= (2 if joins else 1)
            assert last_batch == "keep" or len(taken) == size or (last_batch == "drop" and sampler.rows < size)
            assert position.epochs < after.epochs <= position.epoch + (size + 1 if last_batch == "wrap" else 1)
            assert not after.row or taken[-1] == after.row - 1
            mark, ahead = position.epochs + Fraction(1, 3), position
            for _ in range(sampler.steps_to(position, mark) - 1):
                ahead = sampler.next_batch(ahead, False)[1]
                if ahead.epoch > position.epoch:  # where a block ends anyway
                    break
                assert ahead.epochs < mark
            position = after


@pytest.mark.parametrize(("last_batch", "joins"), [*product(["keep", "wrap", "drop"], [False, True])])
def test_with_nothing_excluded_the_batches_are_the_usual_ones(last_batch, joins):
    for rows, size in product(range(2, 12), range(2, 6)):
        usual, position = BatchSampler(rows, size, last_batch, join_lone_row=joins), Position()
        sampler, _ = skipping([], rows, size, last_batch, joins)
        for _ in range(12):
            assert sampler.next_batch(position, True) == usual.next_batch(position, True)
            assert sampler.full_batches(position, size) == usual.full_batches(position, size)
            position = usual.next_batch(position, True)[1]
