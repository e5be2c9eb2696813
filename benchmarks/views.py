"""Training speed with each view showing, as a share of the speed with no window.

xvfb-run -s "-screen 0 1280x720x24" python benchmarks/views.py [ROUNDS] [SECONDS OF EACH TURN]

The steps are eager, since only those share the GIL with the window. The time that a view takes to refresh counts.
"""

import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from watching import Watcher

from trainreel.engine import read_summary, train
from trainreel.engine.settings.recipe_files import recipe_for
from trainreel.gui.worker.job import ExperimentFile

CASES = {"example:spirals": {}, "example:digits": {"model.kind": "cnn"}}
VIEWS = ("results", "layers", "spike", "rate")


def with_view(watcher: Watcher, view: str, source: str, out: Path, settings: dict[str, object]) -> None:
    window, session = watcher.window, watcher.session
    session.begin(recipe_for(source, settings), ExperimentFile(out), then=session.controller.start)
    watcher.until(lambda: session.experiment.live and len(session.experiment.live.timeline.steps) > 10, 20)
    window.tabs.setCurrentWidget(getattr(window, view))
    if view == "spike":
        window.spike.largest.click()
    elif view == "rate":
        window.rate.find_rate.click()
    watcher.settle()
    if not getattr(window, view).is_showing_content:
        sys.exit(f"The view {view} showed nothing.")


def main(rounds: str = "5", seconds: str = "4") -> None:
    with TemporaryDirectory() as folder:
        watcher, outs = Watcher(Path(folder)), (Path(folder, f"{number}.reel") for number in range(10**6))
        for source, own in CASES.items():
            settings, shares = own | {"stop.max_seconds": float(seconds)}, {view: [] for view in VIEWS}
            for _ in range(int(rounds)):
                alone = train(source, next(outs), settings)["samples_per_second"]
                for view in VIEWS:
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
