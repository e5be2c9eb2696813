"""What a sample's axes are: columns, a signal or an image, and where its channels lie."""

from dataclasses import dataclass, replace
from math import prod

from trainreel.engine.data.findings import Finding
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.target_layout import TargetLayout, squeezed
from trainreel.engine.errors import InputError, shape_text

_MAX_COLOURS = 4
_LEAST_SIDE = 8
_NAMED = {"chw": "an image with its channels first", "hwc": "an image with its channels last", "hw": "a grey image"}


@dataclass(frozen=True)
class SampleLayout:
    """The shape that a stored sample is given, and the order of its axes that puts the channels first."""

    stored_shape: tuple[int, ...]
    transpose: tuple[int, ...]
    guess: Finding | None = None
    """What to tell the user, if the layout is in doubt."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape as arranged, with the channels first."""
        return tuple(self.stored_shape[axis] for axis in self.transpose)


def as_stored(shape: tuple[int, ...]) -> SampleLayout:
    """Return the layout that leaves a sample of this shape as it is."""
    return SampleLayout(shape, tuple(range(len(shape))))


def find_layout(stored: tuple[int, ...], settings: Reading) -> SampleLayout:
    """Return the layout that `data.shape` and `data.axes` give, or else a guess from the stored shape."""
    shape = settings.shape or stored
    if prod(shape) != prod(stored):
        raise InputError(
            f"data.shape is {shape_text(shape)}, which is {prod(shape):,} values, but a sample has "
            f"{prod(stored):,}. Give a shape of that size."
        )
    if settings.axes is not None:
        axes = settings.axes.removeprefix("n")
        if len(axes) != len(shape):
            raise InputError(
                f"data.axes names {len(axes)} axes, but a sample is {shape_text(shape)}. Change it or data.shape."
            )
        return _with_axes(shape, axes)
    if sum(size > 1 for size in shape) <= 1 and not settings.shape:  # Caffe stores columns as (K, 1, 1)
        return as_stored((prod(shape),))
    if len(shape) not in (2, 3):
        return as_stored(shape)
    axes, sure = _guess_axes(shape)
    layout = _with_axes(shape, axes)
    if sure:
        return layout
    guess = _NAMED.get(axes) or f"a signal of {min(shape)} channels"
    text = f"Guessed that each sample of {shape_text(shape)} is {guess}."
    return replace(layout, guess=Finding(kind="axes", text=text, setting="data.axes"))


def find_target_layout(stored: tuple[int, ...], inputs: SampleLayout, *, verbatim: bool) -> TargetLayout:
    """Return a target's layout. An image is arranged as the inputs are, or else with its channels first."""
    own = as_stored(stored)
    input_shape = inputs.shape
    has_images = len(input_shape) == 3 or (verbatim and len(input_shape) == 2 and min(input_shape) >= _LEAST_SIDE)
    layout = own
    if len(stored) == 2:
        layout = _with_axes(stored, "hw")
    elif (
        len(stored) == 3
        and len(inputs.stored_shape) == 3
        and _fits(SampleLayout(stored, inputs.transpose), input_shape)
    ):
        layout = SampleLayout(stored, inputs.transpose)
    elif len(stored) == 3:
        layout = _with_axes(stored, _guess_axes(stored)[0])
    channels, *sides = layout.shape
    is_image = len(sides) == len(squeezed(tuple(sides))) == 2 and (
        (has_images and (_fits(layout, input_shape) or min(sides) >= _LEAST_SIDE))
        or (channels <= _MAX_COLOURS and sides[0] == sides[1] >= _LEAST_SIDE)
    )
    if verbatim or not is_image:
        layout = own
    return TargetLayout(stored_shape=layout.stored_shape, transpose=layout.transpose, is_image=is_image)


def _fits(layout: SampleLayout, image: tuple[int, ...]) -> bool:
    """Return whether a layout's last two axes have an image's height and width."""
    return layout.shape[-2:] == image[-2:]


def _guess_axes(shape: tuple[int, ...]) -> tuple[str, bool]:
    """Return the likeliest `data.axes` for a sample of two or three axes, and whether that is beyond doubt."""
    first, last = shape[0], shape[-1]
    if len(shape) == 3:
        channels_last = last < first and (last <= _MAX_COLOURS or first == shape[1])
        return "hwc" if channels_last else "chw", (first <= _MAX_COLOURS) != (last <= _MAX_COLOURS)
    if min(shape) >= 8 and max(shape) <= 4 * min(shape):
        return "hw", first == last
    return "cl" if first <= last else "lc", False


def _with_axes(shape: tuple[int, ...], axes: str) -> SampleLayout:
    if "c" not in axes:
        return as_stored((1, *shape))
    channel = axes.index("c")
    return SampleLayout(shape, (channel, *(axis for axis in range(len(shape)) if axis != channel)))
