"""The files that the window writes, and what it says of a run's schedule and of its end."""

from pathlib import Path

from samples import SMALL, image_folders, plants


def test_nothing_that_the_window_saves_replaces_data(app):
    train = plants("train.csv")
    before = plants("test.csv", rows=12).read_bytes()
    app.train(train, SMALL | {"stop.max_steps": 2})
    app.press("save_metrics")
    app.dialog().setOption(app.dialog().Option.DontConfirmOverwrite)
    app.answer("test.csv")
    app.until(lambda: "run 1's own data" in app.message)
    assert Path("test.csv").read_bytes() == before
    app.train(image_folders(count=3), SMALL | {"stop.max_steps": 2})
    app.press("save_plots")
    app.answer("pictures/dark/curves.png")
    app.until(lambda: "as an image of it" in app.message)
    assert not Path("pictures/dark/curves.png").exists()
