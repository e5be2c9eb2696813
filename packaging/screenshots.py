"""Makes the manual's pictures from the real window. It needs a display.

xvfb-run -s "-screen 0 1280x720x24" python packaging/screenshots.py [Light or Dark] [FOLDER] [SCENE]…
"""

import os
import sys
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtGui import QCursor
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QWidget
from sklearn.datasets import load_digits

from trainreel import branch, calibrate, sweep, train
from trainreel.gui.app import Collector, prepare
from trainreel.gui.widgets.theme import choose_theme
from trainreel.gui.window import MainWindow

FILM_WIDTH = 1024
STEPS_IN_A_FRAME, MILLISECONDS_IN_A_FRAME = 20, 200


def wait_until(condition: Callable[[], object]) -> None:
    while not condition():
        loop = QEventLoop()
        QTimer.singleShot(20, loop.quit)
        loop.exec()


class Camera:
    def __init__(self, window: MainWindow, folder: Path) -> None:
        self.window, self.session, self._folder = window, window.session, folder

    def settle(self) -> None:
        for _ in range(3):
            ticks = iter((False, False, True))
            wait_until(lambda ticks=ticks: next(ticks))
            wait_until(lambda: not (self.session.engine.busy or self.window.curves.baselines.is_fitting))

    def open(self, name: str, tab: QWidget) -> None:
        self.window.files.open_path(Path(name).resolve())
        self.settle()
        self.window.stages.open(tab)
        self.settle()

    def take(self, name: str) -> None:
        self.window.banner.show_message(None)
        QTest.qWait(700)  # the panels of a live run redraw only now and then
        self.window.grab().save(str(self._folder / f"{name}.png"))

    def keep_film(self, name: str, frames: list[Image.Image]) -> None:
        """Save frames with one palette, so that only what changes between them takes room."""
        some = Image.fromarray(np.concatenate(frames[::6]))
        palette = some.quantize(128, Image.Quantize.FASTOCTREE)
        first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
        first.save(self._folder / f"{name}.gif", append_images=rest, duration=MILLISECONDS_IN_A_FRAME, loop=0)


def film(camera: Camera) -> None:
    """Make the README's moving picture: momentum helps, a high rate ruins the run, and the window takes it back."""
    window, frames = camera.window, []

    def shoot(count: int = 1) -> None:
        picture = Image.fromqpixmap(window.grab()).convert("RGB")
        size = FILM_WIDTH, picture.height * FILM_WIDTH // picture.width
        frames.extend([picture.resize(size, Image.Resampling.LANCZOS)] * count)

    def steps() -> int:
        live = camera.session.experiment.live
        return len(live.timeline.steps) if live else 0

    def watch_until(condition: Callable[[], object]) -> None:
        while not condition():
            due = steps() + STEPS_IN_A_FRAME
            wait_until(lambda due=due: steps() >= due)
            shoot()

    def type_in(key: str, text: str) -> None:
        line = window.form.fields[key].editor.line
        line.setFocus()
        line.selectAll()
        shoot(2)
        for letter in text:
            QTest.keyClicks(line, letter)
            shoot(2)
        QTest.keyClick(line, Qt.Key.Key_Return)

    window.files.open_example("spirals")
    wait_until(steps)
    window.stages.open(window.curves)
    watch_until(lambda: steps() > 200)
    type_in("optimizer.momentum", "0.9")
    watch_until(lambda: steps() > 520)
    type_in("optimizer.learning_rate", "5")
    watch_until(lambda: window.banner.message and window.banner.message.is_error)
    ruined = steps()
    window.banner.offer.setFocus()
    shoot(12)
    window.banner.offer.click()
    wait_until(lambda: len(camera.session.experiment.runs) > 1 and steps())
    watch_until(lambda: steps() > ruined + 240)
    shoot(10)
    camera.session.controller.stop()
    camera.settle()
    camera.keep_film("steering", frames)


def steered_spirals(camera: Camera) -> None:
    window, controller = camera.window, camera.session.controller
    window.files.open_example("spirals")
    experiment = camera.session.experiment
    window.stages.open(window.curves)
    window.curves.log.setChecked(True)
    for step, key, value in [(330, "optimizer.momentum", 0.9), (800, "optimizer.learning_rate", 5e-5), (1050, "", 0)]:
        wait_until(lambda step=step: experiment.live and len(experiment.live.timeline.steps) >= step)
        if key:
            controller.change(experiment, key, value)
    window.form.reveal("optimizer.learning_rate")
    camera.take("window")
    window.stages.open(window.results)
    wait_until(lambda: window.results.is_showing_content)
    camera.take("boundary")
    controller.stop()
    camera.settle()
    window.curves.log.setChecked(False)


def digits(camera: Camera) -> None:
    window = camera.window
    train("example:digits", "digits.reel", {"model.kind": "cnn", "stop.max_epochs": 8, "data.validation_fraction": 0.3})
    camera.open("digits.reel", window.results)
    camera.take("results")
    camera.open("digits.reel", window.layers)
    camera.take("layers")
    camera.open("digits.reel", window.rate)
    window.rate.find_rate.click()
    camera.settle()
    camera.take("rate")


def decisions(camera: Camera) -> None:
    random = np.random.default_rng(0)
    is_ill = random.random(2000) < 0.1
    markers = random.normal(size=(2000, 3)) + is_ill[:, None] * [1.5, 1, 0]
    rows = [
        f"{a:.2f},{b:.2f},{c:.2f},{'ill' if ill else 'well'}" for (a, b, c), ill in zip(markers, is_ill, strict=True)
    ]
    Path("screening.csv").write_text("\n".join(["marker A,marker B,marker C,state", *rows]))
    train("screening.csv", "screening.reel", {"data.validation_fraction": 0.3})
    calibrate("screening.reel", sensitivity=0.9)
    results = camera.window.results
    camera.open("screening.reel", results)
    results.pages.open(results.decisions)
    camera.settle()
    camera.take("decisions")
    results.pages.open(results.reasons)
    camera.settle()
    camera.take("reasons")
    results.pages.open(results.scores)


def wrong_labels(camera: Camera) -> None:
    scans, random = load_digits(), np.random.RandomState(0)
    is_wrong = random.rand(len(scans.target)) < 0.03
    np.savez("noisy.npz", images=scans.images, label=np.where(is_wrong, (scans.target + 3) % 10, scans.target))
    train("noisy.npz", "noisy.reel", {"stop.max_epochs": 8})
    results = camera.window.results
    camera.open("noisy.reel", results)
    results.pages.open(page := results.samples)
    page.other_rows.click()
    camera.settle()
    for _ in range(4):
        QTest.keyClick(page.gallery.cards, Qt.Key.Key_Right, Qt.KeyboardModifier.ShiftModifier)
    page.buttons.as_predicted.trigger()
    camera.settle()
    camera.take("samples")
    results.pages.open(results.scores)


def branches(camera: Camera) -> None:
    settings = {"optimizer.kind": "sgd", "optimizer.learning_rate": 0.05, "training.display_period": 20}
    train("example:digits", "branches.reel", settings, edits=[(200, "optimizer.learning_rate", 1.2)])
    branch("branches.reel", 200)
    branch("branches.reel", 120, {"optimizer.kind": "adam", "optimizer.learning_rate": 0.004}, run=1)
    camera.open("branches.reel", camera.window.curves)
    camera.window.curves.log.setChecked(True)
    camera.session.experiment.pick(380)
    camera.take("branches")


def spike(camera: Camera) -> None:
    scans = load_digits()
    scans.images[1002] = np.random.RandomState(0).rand(8, 8) * 400
    np.savez("scans.npz", images=scans.images, label=scans.target)
    train(
        "scans.npz",
        "scans.reel",
        {
            "model.kind": "mlp",
            "stop.max_epochs": 2,
            "data.validation_fraction": 0,
            "data.scale": "none",
            "training.batch_size": 32,
        },
    )
    camera.open("scans.reel", camera.window.spike)
    camera.window.spike.largest.click()
    camera.settle()
    camera.take("spike")


def regression(camera: Camera) -> None:
    train("example:diabetes", "diabetes.reel", {"data.validation_fraction": 0.3})
    camera.open("diabetes.reel", camera.window.results)
    camera.take("regression")
    window = camera.window
    calibrate("diabetes.reel", coverage=0.9)
    camera.open("diabetes.reel", window.predictions)
    window.predictions.rows.typing.click()
    camera.settle()
    camera.take("predictions")


def forecast(camera: Camera) -> None:
    random, hours = np.random.RandomState(0), np.arange(24 * 360)
    weather = np.convolve(random.randn(len(hours) + 47), np.hanning(48), "valid")
    is_weekend = hours // 24 % 7 >= 5
    load = 60 - np.where(is_weekend, 8, 18) * np.cos(np.pi * hours / 12) - 8 * is_weekend + weather
    times = np.datetime64("2024-01-01T00:00") + 60 * hours
    rows = [f"{time},{value:.1f}" for time, value in zip(times, load + 1.5 * random.randn(len(hours)), strict=True)]
    Path("demand.csv").write_text("\n".join(["time,demand", *rows]))
    train("demand.csv", "demand.reel", {"training.preset": "tuned", "data.history": 336, "data.horizon": 48})
    calibrate("demand.reel", coverage=0.9)
    camera.open("demand.reel", camera.window.results)
    camera.take("forecast")


def search(camera: Camera) -> None:
    sweep("example:digits", "search.reel", {"optimizer.kind": "adamw", "stop.max_epochs": 10}, trials=24)
    camera.open("search.reel", camera.window.compare)
    camera.take("search")


def data_stage(camera: Camera) -> None:
    random = np.random.RandomState(0)
    lines = ["Batch ID;Oven;Temperature;Minutes;Humidity;Result"]
    for row in range(400):
        heat, minutes = random.normal(210, 12), random.randint(18, 40)
        humidity = -999 if row % 37 == 3 else random.randint(30, 70)
        result = "burnt" if heat + minutes > 260 else "pale" if heat + minutes < 225 else "good"
        lines.append(f"B{row:03};{random.choice(['gas', 'wood', 'electric'])};{heat:.1f};{minutes};{humidity};{result}")
    table = Path("Documents/Bakery/baking.csv")  # the form shows the end of its path
    table.parent.mkdir(parents=True)
    table.write_text("\n".join(lines).replace(".", ","))
    camera.open(str(table), camera.window.data)
    camera.take("data")


SCENES = (
    film,
    steered_spirals,
    digits,
    decisions,
    wrong_labels,
    branches,
    spike,
    regression,
    forecast,
    search,
    data_stage,
)


def main(theme: str = "Light", folder: str = str(Path(__file__).parents[1] / "docs" / "images"), *only: str) -> None:
    images = Path(folder).resolve()
    with TemporaryDirectory() as home, chdir(home):
        os.environ |= {"XDG_CONFIG_HOME": home, "XDG_DATA_HOME": home}
        application = QApplication([])
        prepare(application)
        choose_theme(theme)
        Collector(application)
        window = MainWindow()
        QCursor.setPos(1279, 719)
        window.showNormal()
        window.setFixedSize(1280, 720)
        window.activateWindow()
        for scene in SCENES:
            if not only or scene.__name__ in only:
                scene(Camera(window, images))
        window.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
