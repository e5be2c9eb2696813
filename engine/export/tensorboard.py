"""A run's metrics and edits as a TensorBoard event file."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.destination import Written, refuse_replacing_inputs
from trainreel.engine.files import pip_install, quoted_for_shell, replacing
from trainreel.engine.monitoring.wording import edit_text

SUFFIX = ".tfevents"
_ROWS_AT_ONCE = 10_000


def export_events(reel: Reel, number: int | None, out: Path) -> Written:
    """Write the event file. If `out` is a folder it goes into a new subfolder, which TensorBoard takes for a run."""
    try:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter
    except ImportError as error:
        command = f'{pip_install()} ".[tensorboard]"'
        raise InputError(f"Event files need TensorBoard. In the checkout, run: {command}") from error
    run = reel.run(number)
    steps = reel.history(run.id).steps
    logs = out if out.is_dir() else out.parent
    if out.is_dir():
        out = out / f"{reel.path.stem}-run{run.id}" / f"events.out{SUFFIX}"
    refuse_replacing_inputs(out, reel)
    began = datetime.fromisoformat(run.metadata.started).timestamp()
    with replacing(out, make_folder=True) as scratch, scratch.open("wb") as file:
        writer = RecordWriter(file)
        writer.write(Event(wall_time=began, file_version="brain.Event:2").SerializeToString())
        for step, seconds, values in _summaries(run, steps):
            writer.write(Event(step=step, wall_time=began + seconds, summary={"value": values}).SerializeToString())
    # TensorBoard would take a name that starts with a dash for a flag.
    folder = quoted_for_shell(str(logs.absolute() if str(logs).startswith("-") else logs))
    return Written(run.id, out, f"Wrote run {run.id} to {out}. To see it: tensorboard --logdir {folder}")


def _summaries(run: Run, steps: MetricBlock) -> Iterator[tuple[int, float, list[dict[str, Any]]]]:
    """Yield each step, its time, and its metrics along with the measurements and edits that came after it."""
    between: dict[int, list[dict[str, Any]]] = defaultdict(list)
    for measurement in run.measurements:
        if measurement.source != "machine":
            between[measurement.step] += [_scalar(measurement.source, *item) for item in measurement.values.items()]
    for step in {edit.step for edit in run.edits}:
        text = "; ".join(edit_text(edit) for edit in run.edits if edit.step == step)
        tensor = {"dtype": "DT_STRING", "string_val": [text.encode()]}
        between[step].append({"tag": "edits", "tensor": tensor, "metadata": {"plugin_data": {"plugin_name": "text"}}})
    if between[0]:
        yield 0, 0.0, between[0]
    is_log = run.metadata.kind == "imported"  # whose tags stay as they were
    for start in range(0, len(steps), _ROWS_AT_ONCE):
        block = steps.between(start, start + _ROWS_AT_ONCE)
        metrics, numbers = dict(block.metrics), np.arange(block.first, block.last + 1)
        if run.metadata.kind != "trained" and (own := metrics.pop("step", None)):
            numbers = np.where(np.abs(own.values) < 2.0**63, own.values, numbers).astype(np.int64)
        columns = [
            (name if is_log else f"train/{name}", series.values.tolist(), series.weights.tolist())
            for name, series in metrics.items()
        ]
        for row, (step, seconds) in enumerate(
            zip(numbers.tolist(), np.nan_to_num(block.seconds).tolist(), strict=True)
        ):
            recorded = [{"tag": tag, "simple_value": values[row]} for tag, values, weights in columns if weights[row]]
            yield step, seconds, recorded + between.get(block.first + row, [])


def _scalar(source: str, name: str, value: float) -> dict[str, Any]:
    return {"tag": f"{source}/{name}", "simple_value": value}
