"""The Spike page: one past step's batch, with each sample's loss."""

from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt

from trainreel.engine.monitoring.recovery import largest_spike
from trainreel.gui.analysis.fetcher import AnalysisRequest
from trainreel.gui.analysis.gallery import Gallery
from trainreel.gui.analysis.view import View
from trainreel.gui.plots.chart import Chart
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import STRETCH, column, label, named, tool_button, whole_number
from trainreel.gui.widgets.theme import theme

if TYPE_CHECKING:
    from trainreel.engine.analysis.spikes import Explanation


class SpikeView(View):
    """Replays the picked step, and shows which samples its loss came from."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.step = named(whole_number(1, 1, 1), "Step")
        self.step.setKeyboardTracking(False)
        self.step.setMinimumWidth(self.fontMetrics().averageCharWidth() * 15)
        self.explain = tool_button("Explain", flat=False)
        self.largest = tool_button("Largest spike", tip="The step whose loss most exceeds those before it", flat=False)
        self.rewind = tool_button("Rewind to before it…", flat=False)
        self.verdict, self.chart, self.gallery = label(wrap=True), Chart("Each sample's loss"), Gallery(one_row=False)
        self.verdict.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._parts = label("Step"), self.step, self.explain, self.largest
        content = column(self.verdict, (self.chart, 2), (self.gallery, 3), margins=(0, 4, 0, 0))
        self.lay_out([*self._parts, STRETCH, self.rewind], content)
        self.step.valueChanged.connect(self._pick_typed)
        self.explain.clicked.connect(self._pick_typed)
        self.largest.clicked.connect(self._pick_largest)
        session.stepPicked.connect(self.fetcher.refresh)

    def request(self) -> AnalysisRequest | str:
        run, step = self.session.selected, self.session.experiment.picked_step
        reason = run.record.why_not("run_model") if run else ""
        for part in self._parts:
            part.setVisible(run is not None and len(run.timeline.steps) > 0 and not reason)
        self.rewind.setVisible(step is not None and not reason)
        if reason:
            return reason
        if run is None:
            return "Press New run. When its loss jumps, click the jump on the curves, and this page will say why."
        if not self.step.hasFocus() or step not in (None, self.step.value()):
            with QSignalBlocker(self.step):
                self.step.setMaximum(max(len(run.timeline.steps), 1))
                self.step.setValue(step or self.step.value())
        if step is None:
            return "Click a spike on the curves, type a step, or press Largest spike, to replay that step's batch."
        return AnalysisRequest(run, lambda context: context.inspector().explain_step(step), step)

    def display(self, answer: "Explanation") -> None:
        colours = theme()
        finite = answer.losses[np.isfinite(answer.losses)]
        top = 1.1 * max(finite.max(initial=0), answer.usual, 1e-9)
        losses = np.nan_to_num(answer.losses, nan=top, posinf=top)
        edges = np.arange(len(losses) + 1) + 0.5
        self.verdict.setText(answer.verdict)
        broken = f"; {len(losses) - len(finite):,} in red are not finite" if len(finite) < len(losses) else ""
        title = f"Each sample's loss at step {answer.step:,}, the worst first{broken}"
        heights = np.append(losses, [0, answer.usual, top])
        self.chart.begin(title, "", edges, heights, padding=0, y_ticks=len(finite) > 0, whole_x=True)
        self.chart.bars(edges, losses, colours.tint(colours.runs[0], 0.7))
        marked = max(answer.culprits, len(losses) - len(finite))
        self.chart.bars(edges[: marked + 1], losses[:marked], colours.error)
        self.chart.guide(answer.usual, "usual for a batch", colours.text, upright=False)
        self.gallery.show_samples(answer.samples)

    def _pick_typed(self) -> None:
        self.session.experiment.pick(self.step.value())

    def _pick_largest(self) -> None:
        if self.session.selected is not None:
            self.session.experiment.pick(largest_spike(self.session.selected.timeline.steps))
