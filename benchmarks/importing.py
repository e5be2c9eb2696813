"""Time the import of a long log, and give its peak memory, beside TensorBoard's own reader.

python benchmarks/importing.py [EVENTS]
"""

import csv
import subprocess
import sys
import tempfile
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer import record_writer

from trainreel.engine.logs.event_files import masked_crc

TAGS = ("train/loss", "train/accuracy", "train/learning_rate", "train/grad_norm")
TIMED = """
import resource, sys, time
import trainreel
began = time.perf_counter()
{}
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(f"{{time.perf_counter() - began:6.1f}} s {{peak:6.0f}} MB")
"""
CASES = {
    "Event file": "trainreel.import_logs('events', 'a.reel')",
    "The same again": "trainreel.import_logs('events', 'a.reel')",
    "CSV log": "trainreel.import_logs('table', 'b.reel')",
    "EventAccumulator": "from tensorboard.backend.event_processing.event_accumulator import EventAccumulator\n"
    "EventAccumulator('events', {'scalars': 0}).Reload()",
}


def write_logs(folder: Path, events: int) -> None:
    """Write the same values as an event file and as a CSV log."""
    record_writer.masked_crc32c = masked_crc  # its own would take most of the benchmark's time
    for name in ("events", "table"):
        (folder / name).mkdir()
    with (folder / "events/events.out.tfevents.1").open("wb") as file, (folder / "table/metrics.csv").open("w") as text:
        writer, table = record_writer.RecordWriter(file), csv.writer(text, lineterminator="\n")
        writer.write(Event(wall_time=1e9, file_version="brain.Event:2").SerializeToString())
        table.writerow(["step", *TAGS])
        for step in range(events // len(TAGS)):
            value = 1 / (step + 1)
            table.writerow([step, *[value] * len(TAGS)])
            for tag in TAGS:
                summary = {"value": [{"tag": tag, "simple_value": value}]}
                writer.write(Event(wall_time=1e9 + step, step=step, summary=summary).SerializeToString())


def main() -> None:
    events = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        write_logs(Path(folder), events)
        print(f"{events:,} values. Each time includes loading the libraries.")
        for title, code in CASES.items():
            print(f"{title:<18}", end="", flush=True)
            subprocess.run([sys.executable, "-c", TIMED.format(code)], cwd=folder, check=True)


if __name__ == "__main__":
    main()
