"""The one form to which a run brings every image file."""

from typing import Literal

from pydantic import BaseModel

from trainreel.engine.settings.sections import Resize

Depth = Literal["uint8", "uint16", "float32"]
Background = Literal["black", "white", "grey"]
BACKGROUND_LEVELS: dict[Background, int] = {"black": 0, "white": 255, "grey": 128}


class ImageRule(BaseModel, frozen=True):
    """The size, channels and bit depth to which every image file is converted."""

    height: int
    width: int
    colour: bool
    pages: int
    depth: Depth
    resize: Resize
    background: Background = "black"
    """What transparent pixels become. Stored runs that lack it used black."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.pages * (3 if self.colour else 1), self.height, self.width

    def in_words(self) -> str:
        """Describe the conversion exactly enough for someone to repeat it outside Trainreel."""
        sized = "each side is multiplied by {}(W/w, H/h) and rounded, to at least 1 pixel"
        how = {
            "pad": f"{sized.format('min')}; it is then laid on zeros at ((W - w) // 2, (H - h) // 2)",
            "crop": f"{sized.format('max')}; W by H is then cut out at ((w - W) // 2, (h - H) // 2)",
            "stretch": "it is stretched to W by H",
        }[self.resize]
        values = {
            "uint8": "0 to 255",
            "uint16": "0 to 65535, with 8-bit files multiplied by 257",
            "float32": "as stored",
        }
        background = f"grey of level {BACKGROUND_LEVELS['grey']}" if self.background == "grey" else self.background
        return (
            f"Turn each image by its EXIF orientation, lay any transparency on {background}, and make it "
            f"{'RGB' if self.colour else 'grey (Pillow mode L if it has colour)'}, with values {values[self.depth]}. "
            f"If it is not W={self.width} by H={self.height}, {how}. Resizing is Pillow's BILINEAR on each channel "
            f"as float32{'' if self.depth == 'float32' else ', rounded to whole numbers'}. "
            f"Channels come first{', page after page' if self.pages > 1 else ''}."
        )
