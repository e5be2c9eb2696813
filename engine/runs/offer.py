"""What the tuned preset advises for few samples: a pretrained network, or cross-validation. This loads no torch."""

import sys
from importlib.metadata import version
from importlib.util import find_spec

from trainreel.engine.data.description import DataDescription
from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.data.pretraining import install_command
from trainreel.engine.data.timing import counted
from trainreel.engine.models.trust import UntrustedDownload
from trainreel.engine.runs.tuning import shape_of
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.tuned.images import BACKBONE, BACKBONE_MEGABYTES, wants_backbone
from trainreel.engine.settings.tuned.signals import has_rough_score


class OfferedDownload(UntrustedDownload):
    """What the user agrees to by taking the offer. Nothing is downloaded before a run needs it."""

    def __init__(self) -> None:
        super().__init__(BACKBONE, f"timm/{BACKBONE} on the Hugging Face hub")
        self.account = (
            f"The next run will download the weights of {BACKBONE}, about {BACKBONE_MEGABYTES} MB, from {self.origin}, "
            "unless this computer has them. Your images are not sent anywhere."
        )


def backbone_offer(data: DataDescription, recipe: Recipe) -> Finding | None:
    """Return the offer, if images are few and the recipe leaves the network to the tuned preset."""
    shape = shape_of(data)
    has_network = recipe.model.source is not None or recipe.model.weights is not None or recipe.is_set("model.kind")
    if not recipe.is_left_to_tuned or has_network or recipe.method.full_batch or not wants_backbone(shape):
        return None
    text = (
        f"With only {shape.rows:,} training images, a pretrained network is often more accurate, above all "
        f"on photographs. Its weights are a download of {BACKBONE_MEGABYTES} MB."
    )
    if find_spec("timm") is None:
        if getattr(sys, "frozen", False):  # nothing can be installed into the bundle
            return None
        text += f" It needs timm ({install_command(version('torch'))})."
    remedy = Remedy(label="Use a pretrained network", changes={"model.source": BACKBONE})
    return Finding(kind="few images", text=text, setting="model.source", remedies=(remedy,))


def rough_score_note(data: DataDescription, recipe: Recipe) -> str:
    """Return advice to cross-validate, if a tuned run's only score will come from a few signals. Else return ""."""
    shape = shape_of(data)
    if not recipe.is_left_to_tuned or data.rows.get("test") or not has_rough_score(shape):
        return ""
    signals = counted(shape.validation_rows, "signal")
    return (
        f"The validation score comes from only {signals}, so it is largely a matter of luck. "
        "For a score to report, cross-validate, which tests on every signal in turn."
    )
