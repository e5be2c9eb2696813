"""Lightning's CSV logs, as Lightning writes them and as a spreadsheet saves them again."""

import math
from pathlib import Path

import pytest
from old_logs import imported

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.logs import csv_logs
from trainreel.engine.logs.importer import Importer

REEL = Reel(Path("a.reel"))
TEXT = "epoch,step,train_loss,val_loss\r\n0,49,1.234,\r\n0,99,nan,\r\n0,99,,0.5\r\n1,1049,1e-05,\r\n"
VALUES = {
    "epoch": [(49, "0.0"), (99, "0.0"), (99, "0.0"), (1049, "1.0")],
    "train_loss": [(49, "1.234"), (99, "nan"), (1049, "1e-05")],
    "val_loss": [(99, "0.5")],
}


def write(content):
    Path("logs").mkdir(exist_ok=True)
    Path("logs/metrics.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return Importer(Path("logs")).update(REEL.path)


def test_a_real_logger_is_followed_through_a_new_column_and_only_new_lines_are_parsed(monkeypatch):
    from lightning.pytorch.loggers import CSVLogger

    logger, importer, logged, parsed = CSVLogger("logs"), Importer(Path("logs")), {}, []
    parse = csv_logs._parse
    monkeypatch.setattr(csv_logs, "_parse", lambda text, *rest: parsed.append(text.count("\n")) or parse(text, *rest))
    for step in range(6):
        values = {"train_loss": [1 / 3, math.nan, -math.inf][step % 3], "epoch": step // 2}
        values |= {"val_loss": 1 / step, 'lr-Adam, "é"': 1e-3} if step == 3 else {}
        logger.log_metrics(values, 10 * step)
        logger.save()
        for tag, value in values.items():
            logged.setdefault(tag, []).append((10 * step, repr(float(value))))
        assert importer.update(REEL.path).changed == [1]
        assert imported() == logged
    assert parsed == [2, 2, 2, 5, 2, 2]
    assert (REEL.run().label.name, REEL.run().outcome.epochs) == ("lightning_logs/version_0", 3)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace(",", ";").replace(".", ","),
        "sep=;\r\n" + TEXT.replace(",", ";"),
        TEXT.replace(",", "\t").encode("utf-16"),
        TEXT.encode("utf-8-sig"),
        "My run,,,\n\n" + TEXT.replace("\r\n", ",,\r") + ",,,\r",
    ],
    ids=["decimal commas", "stated separator", "Unicode text", "BOM", "title and empty cells"],
)
def test_a_log_that_a_spreadsheet_saved_again_gives_the_same_values_and_no_second_run(content):
    assert write(content).warnings == []
    assert imported() == VALUES
    write(TEXT)
    write(content)
    assert (REEL.run_ids(), imported()) == ([1], VALUES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT.replace("1049", '"1,049"'), "The step in line 5 is '1,049'"),
        (TEXT.replace(",", ";").replace("0.5", "0,5"), "Column train_loss has '1.234' in line 2"),
        (TEXT.replace("1.234", "#NAME?"), "Column train_loss has '#NAME.' in line 2"),
        (TEXT.replace("0.5", "0,5"), "Line 4 has more cells"),
        (TEXT.replace("step", "iteration"), "no column named step"),
        (TEXT.replace("val_loss", "epoch"), "more than one column named epoch"),
    ],
)
def test_a_doubtful_cell_is_refused_with_its_line(content, message):
    write(content)
    with pytest.raises(InputError, match=message):
        Importer(Path("logs")).import_all(REEL.path)
    assert not REEL.path.exists()


def test_a_header_in_capitals_still_gives_the_epochs():
    write(TEXT.upper())
    assert REEL.history(1).steps.epoch.tolist() == [0, 0, 0, 1]


def test_a_file_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(csv_logs, "MAX_BYTES", 10)
    assert "It holds over" in write(TEXT).warnings[0]


def test_a_column_of_text_is_left_out_with_a_note():
    write("step,phase,loss\n1,warm,2\n")
    assert imported() == {"loss": [(1, "2.0")]}
    assert REEL.run().notes[0].text.startswith("Column phase is left out. It has 'warm' in line 2, and only numbers")
    assert write("step,phase,loss\n1,warm,2\n2,cool,1\n").warnings == []
    assert "Column loss has 'low' in line 4" in write("step,phase,loss\n1,warm,2\n2,cool,1\n3,,low\n").warnings[0]


def test_a_file_that_grows_byte_by_byte_never_gives_half_a_number():
    for size in range(len(TEXT) + 1):
        warnings = write(TEXT[:size]).warnings
        if REEL.path.exists():
            assert all(values == VALUES[tag][: len(values)] for tag, values in imported().items())
            assert bool(warnings) == (TEXT[size - 1] not in "\r\n")
    assert (REEL.run_ids(), imported()) == ([1], VALUES)


def test_a_file_caught_amid_its_rewriting_loses_nothing():
    write(TEXT)
    wider = "a," + TEXT.replace("\r\n", "\r\n,") + "1,1050,,\r\n"
    for size in (0, 20, 50):
        write(wider[:size])
        assert (REEL.run_ids(), imported()) == ([1], VALUES)
    write(wider)
    assert (REEL.run_ids(), imported()["epoch"][-1]) == ([1], (1050, "1.0"))


def test_another_training_in_the_same_folder_is_a_new_run_and_the_old_one_stays():
    write(TEXT)
    assert write(TEXT.replace("0.5", "0.7")).runs == [2]
    assert (imported(1), imported(2)["val_loss"]) == (VALUES, [(99, "0.7")])
