"""What a Python program is shown while it trains: warnings, and in a notebook a progress bar."""

import logging
import sys
import time
from html import escape
from typing import Any, Self
from uuid import uuid4

from trainreel.engine.errors import escaped
from trainreel.engine.experiment.events import PAUSED, TRAINING, Activity, Event, Started
from trainreel.engine.experiment.metrics import MetricBlock, MetricHistory
from trainreel.engine.experiment.records import Measurement, Run
from trainreel.engine.monitoring.headline import HeadlineRule
from trainreel.engine.monitoring.overview import run_status
from trainreel.engine.monitoring.status import StatusGauge, position_of
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.monitoring.wording import scores_text
from trainreel.engine.settings.recipe import Edit

REFRESH_SECONDS = 0.25


def notebook_shell() -> Any:
    """Return the IPython shell that runs this program if it shows HTML, and otherwise None. It imports nothing."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    return shell if shell is not None and "text/html" in shell.display_formatter.active_types else None


def warn(text: str) -> None:
    """Tell a Python program something, through the logger `trainreel`."""
    logging.getLogger("trainreel").warning("%s", escaped(text))


class CellBar:
    """A progress bar in a cell's output, which is redrawn in place. Outside a notebook it does nothing."""

    def __init__(self) -> None:
        self.shell = notebook_shell()
        self._display_id = ""

    @property
    def is_shown(self) -> bool:
        return bool(self._display_id)

    def draw(self, share: float | None, *lines: str) -> None:
        """Show the bar. With no `share`, the browser shows one that only says that work goes on."""
        if self.shell is None:
            return
        value = "" if share is None else f' value="{share:.4f}"'
        text = "<br>".join(escape(line) for line in lines if line)
        # MathJax would take what lies between two dollar signs in a run's name for a formula.
        html = (
            '<div class="tex2jax_ignore mathjax_ignore" style="font-variant-numeric: tabular-nums">'
            f'<progress{value} style="width: 16em; margin-right: 0.8em; vertical-align: middle"></progress>{text}</div>'
        )
        was_shown = self.is_shown
        self._display_id = self._display_id or uuid4().hex
        data = {"text/html": html, "text/plain": escaped("\n".join(filter(None, lines)))}
        self.shell.display_pub.publish(data, transient={"display_id": self._display_id}, update=was_shown)


class NotebookBar:
    """A run's progress in a cell's output. It is redrawn in place on the training thread, a few times a second.

    Outside a notebook it does nothing.
    """

    def __init__(self) -> None:
        self._bar = CellBar()
        self._drawn_at = time.monotonic()
        self._timeline: Timeline | None = None
        self._gauge: StatusGauge | None = None
        self._blocks: list[MetricBlock] = []
        self._training = self._validation = ""
        self._rule = HeadlineRule()
        self._is_finished = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar.is_shown and not self._is_finished:
            self._draw(0, "The run did not finish.")

    def report(self, event: Event) -> None:
        if self._bar.shell is None:
            return
        match event:
            case Started():
                self._timeline = Timeline(event.run, MetricHistory([event.earlier]))
                self._gauge = StatusGauge(event)
                self._rule = HeadlineRule.of(event.run.metadata)
                self._refresh(TRAINING)
            case MetricBlock():
                self._blocks.append(event)
            case Measurement(source="validation"):
                self._validation = f"validation {self._main_scores(event.values)}"
            case Edit() if self._timeline:
                self._timeline.add(event)
            case Activity() if time.monotonic() - self._drawn_at >= REFRESH_SECONDS:
                self._refresh(event)

    def finish(self, run: Run) -> None:
        """Leave the bar where the run ended, with the reason."""
        if self._timeline is None:
            return
        self._catch_up(self._timeline)
        self._is_finished = True
        self._draw(position_of(self._timeline).share or 0, f"{run.title}: {run_status(run)}")

    def _catch_up(self, timeline: Timeline) -> None:
        if self._blocks:
            recent = MetricHistory(self._blocks).steps
            self._blocks.clear()
            timeline.add(recent)
            self._training = self._main_scores({name: series.overall() for name, series in recent.metrics.items()})

    def _refresh(self, activity: Activity) -> None:
        if self._timeline is None or self._gauge is None:
            self._draw(activity.share, activity.name)
            return
        self._catch_up(self._timeline)
        status = self._gauge.read(self._timeline)
        pace = [status.speed, status.time_left] if activity == TRAINING else [activity.name]
        first_line = f"{self._timeline.run.title}: {' · '.join(filter(None, [status.position, *pace]))}"
        share = (status.share or 0) if activity == PAUSED else status.share
        self._draw(share, first_line, " · ".join(filter(None, [self._training, self._validation])))

    def _draw(self, share: float | None, *lines: str) -> None:
        self._bar.draw(share, *lines)
        self._drawn_at = time.monotonic()

    def _main_scores(self, scores: dict[str, float]) -> str:
        return scores_text({name: scores[name] for name in ("loss", self._rule.metric(scores)) if name in scores})
