"""A model's input as its user thinks of it: columns, a signal or an image. No torch."""

from dataclasses import dataclass

from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.prepare.layout import SampleLayout, as_stored, find_layout
from trainreel.engine.data.reading import Reading

MOST_LISTED_VALUES = 40
"""A flat array of more values than this is drawn as a signal."""


@dataclass(frozen=True)
class InputForm:
    """The parts of a sample that can be changed one at a time."""

    layout: SampleLayout
    """What turns a sample, as the model reads it, into `shape`."""
    columns: int
    """How many columns a flat row has, with a category as one, or how many channels a signal has, if several."""
    extent: tuple[int, ...]
    """An image's height and width, or a signal's length. Anything else has none."""

    @property
    def shape(self) -> tuple[int, ...]:
        """A flat row's width, or else the channels and then the other axes."""
        return self.layout.shape

    @property
    def is_flat(self) -> bool:
        return len(self.shape) == 1


def input_form(preprocessing: Preprocessing) -> InputForm:
    """Return the form of a model's input. The axes of a user's own tensors are guessed, as a file's would be."""
    shape, categories = preprocessing.input_shape, preprocessing.categories
    layout = find_layout(shape, Reading()) if preprocessing.verbatim else as_stored(shape)
    first, *others = layout.shape
    columns = first - sum(len(known) - 1 for known in categories.values())
    if others:
        channels = columns if columns > 1 and len(others) == 1 else 0
        return InputForm(layout, channels, tuple(others) if len(others) <= 2 else ())
    is_signal = first > MOST_LISTED_VALUES and len(preprocessing.inputs) == 1 and not categories
    return InputForm(layout, columns, (first,) if is_signal else ())
