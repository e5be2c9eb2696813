"""What an exported file's numeric input holds, for a comment in the Python that uses the file."""

from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.times.steps import step_in_words
from trainreel.engine.data.timing import counted
from trainreel.engine.errors import listing


def input_in_words(preprocessing: Preprocessing) -> str:
    """Describe the input, or return "" if all columns are categories. Names are shown by `repr`, to stay on a line."""
    if preprocessing.image:
        return "raw pixel values, channels first; the metadata under 'images' says how to bring a file to this size"
    if recording := preprocessing.recording:
        channels = listing(map(repr, recording.channels), most=40)
        return (
            f"raw values of the channels {channels}, in that order, each {recording.length} long; "
            "the metadata under 'recordings' says how to bring a file to this length"
        )
    numeric = listing(map(repr, preprocessing.numeric_inputs), most=40)
    if numeric and (windows := preprocessing.windows):
        rows = f"{counted(windows.history, 'row')}, the oldest first, with a step of {step_in_words(windows.timing)}"
        return f"(batch, history, columns): {rows}, of the raw values of {numeric}; NaN where missing"
    return numeric and f"raw values of {numeric}; NaN where missing"
