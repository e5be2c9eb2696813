"""Training speed with each view showing, as a share of the speed with no window.

xvfb-run -s "-screen 0 1280x720x24" python benchmarks/views.py [ROUNDS] [SECONDS OF EACH TURN]

The steps are eager, since only those share the GIL with the window. The time that a view takes to refresh counts.
What a button works out once, such as a rate or the reasons, is a pause of the run, and does not.
Baselines are off. They are fitted once for the data, which would count against whichever view first asked for them.
"""

import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PySide6.QtWidgets import QWidget
from watching import Watcher

from trainreel.engine import read_summary, train
from trainreel.engine.settings.recipe_files import recipe_for
from trainreel.gui.analysis.view import View
from trainreel.gui.window import MainWindow
from trainreel.gui.worker.job import ExperimentFile

CASES = {"example:spirals": {}, "example:digits": {"model.kind": "cnn"}}


def views_of(window: MainWindow) -> dict[str, tuple[QWidget, QWidget | None]]:
    """Return the pages that ask something of the model, by title: each view, with its page if it has several."""
    results = window.results
    pages = {
        results.pages.titles[page]: (results, page) for page in results.pages.titles if page is not results.in_time
    }
    views = window.predictions, window.layers, window.spike, window.rate
    return pages | {window.stages.titles[view]: (view, None) for view in views}


def with_view(watcher: Watcher, view: str, source: str, out: Path, settings: dict[str, object]) -> None:
    window, session = watcher.window, watcher.session
    tab, page = views_of(window)[view]
    session.begin(recipe_for(source, settings), ExperimentFile(out), then=session.controller.start)
    watcher.until(lambda: session.experiment.live and len(session.experiment.live.timeline.steps) > 10, 20)
    window.stages.open(tab)
    if page is not None:
        watcher.until(lambda: window.results.is_showing_content or not session.engine.busy, 20)
        window.results.pages.open(page)
    reasons = window.results.reasons
    buttons = {window.spike: window.spike.largest, window.rate: window.rate.find_rate, reasons: reasons.view.work_out}
    if button := buttons.get(page or tab):
        button.click()
    watcher.settle()
    views = [each for each in (tab, *tab.findChildren(View)) if isinstance(each, View) and each.isVisible()]
    if not ((page or tab).isVisible() and all(each.is_showing_content for each in views)):
        sys.exit(f"The view {view} showed nothing.")


def main(rounds: str = "5", seconds: str = "4") -> None:
    with TemporaryDirectory() as folder:
        watcher, outs = (
            Watcher(Path(folder), fits_baselines=False),
            (Path(folder, f"{number}.reel") for number in range(10**6)),
        )
        for source, own in CASES.items():
            settings, shares = (
                own | {"stop.max_seconds": float(seconds)},
                {view: [] for view in views_of(watcher.window)},
            )
            for _ in range(int(rounds)):
                alone = train(source, next(outs), settings)["samples_per_second"]
                for view in shares:
                    with_view(watcher, view, source, out := next(outs), settings)
                    before, alone = alone, train(source, next(outs), settings)["samples_per_second"]
                    shares[view].append(2 * read_summary(out)["samples_per_second"] / (before + alone))
            for view, values in shares.items():
                print(
                    f"{source}, {view}: {statistics.median(values):.2f}, {min(values):.2f} to {max(values):.2f}",
                    flush=True,
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
