"""The background against which transparent images show their drawing."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.data.image_rule import Background
from trainreel.engine.data.readers.images.decoding import opened, strips
from trainreel.engine.data.reading import Reading
from trainreel.engine.file_names import readable

_SAMPLE = 64
_NEAR = 32  # levels within which a stroke counts as black or as white
_LEAST_CLEAR = 0.1  # of the pixels; a dark photo with rounded corners is no drawing
_LEAST_SHARE = 0.03  # of the sample; one black cat among cut-out photos changes nothing


def choose_background(splits: Sequence[Sequence[Path]], settings: Reading) -> tuple[Background, list[Finding]]:
    """Return what to lay transparency on, going by a sample of each split's images that may have any."""
    if settings.rules == 1:
        return "black", []
    lost: dict[Background, Path] = {}
    for paths in reversed(splits):
        lost |= lost_drawings(paths, settings.rules)
    if settings.background != "auto":
        remedy = Remedy(label="Choose one that they show against", changes={"data.background": "auto"})
        return settings.background, vanishing(lost, settings.background, remedies=(remedy,))
    if "black" not in lost:
        return "black", []
    chosen: Background = "grey" if "white" in lost else "white"
    finding = Finding(
        kind="background",
        text=f"Transparent images are laid on {chosen}.",
        reason="some are drawn in black and some in white" if "white" in lost else "they are drawn in black",
        setting="data.background",
        is_warning=False,
    )
    return chosen, [finding]


def lost_drawings(paths: Sequence[Path], rules: int) -> dict[Background, Path]:
    """Return each background on which some of these images would vanish, with an example."""
    sample = [paths[place] for place in np.linspace(0, len(paths) - 1, min(len(paths), _SAMPLE)).astype(int)]
    inks = {path: _ink(path, rules) for path in sample}
    lost: dict[Background, Path] = {}
    for ink in filter(None, dict.fromkeys(inks.values())):
        drawn = [path for path in sample if inks[path] == ink]
        if len(drawn) >= _LEAST_SHARE * len(sample):
            lost[ink] = drawn[0]
    return lost


def vanishing(
    lost: dict[Background, Path], background: Background, advice: str = "", remedies: tuple[Remedy, ...] = ()
) -> list[Finding]:
    """Warn if drawings vanish on this background."""
    if background not in lost:
        return []
    text = (
        f"Images such as {readable(lost[background].name)} are drawn in {background} on transparency, which is laid "
        f"on {background}, so their drawing vanishes. {advice}"
    )
    return [Finding(kind="background", text=text.strip(), remedies=remedies)]


def _ink(path: Path, rules: int) -> Background | None:
    """Return black or white if the image is a drawing on transparency that is mostly of that colour."""
    total = dark = light = clear = 0
    with opened(path, rules) as image:
        pixels = image.width * image.height
        for _, strip in strips(image) if image.has_transparency_data else ():
            red, green, blue, alpha = (np.asarray(band) for band in strip.split())
            total += int(alpha.sum())
            dark += int(alpha[np.maximum(np.maximum(red, green), blue) < _NEAR].sum())
            light += int(alpha[np.minimum(np.minimum(red, green), blue) > 255 - _NEAR].sum())
            clear += int(np.count_nonzero(alpha < 128))
    if clear < _LEAST_CLEAR * pixels or 2 * max(dark, light) <= total:
        return None
    return "black" if dark > light else "white"
