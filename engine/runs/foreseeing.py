"""What the tuned preset would train, for `trainreel inspect`."""

from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any

from trainreel.engine.data.description import DataDescription
from trainreel.engine.experiment.records import ModelDescription
from trainreel.engine.runs.tuning import shape_of
from trainreel.engine.settings.tuned.filling import Filling


@dataclass(frozen=True)
class Foreseen:
    """What the tuned preset would train on some data."""

    filling: Filling
    note: str
    model: ModelDescription | None
    """The network, or None if building it would run the user's code or download weights."""

    def facts(self) -> list[tuple[str, str]]:
        model = f"{self.model.name}, {self.model.parameters:,} parameters" if self.model else ""
        return [("Model", model), ("Preset", self.note)]

    def as_json(self) -> dict[str, Any]:
        recipe = self.filling.recipe.model_dump(mode="json")
        values = {key: reduce(getitem, key.split("."), recipe) for key in self.filling.keys}
        return {"model": self.model and self.model.model_dump(include={"name", "parameters"}), "preset": values}


def foresee(filling: Filling, data: DataDescription) -> Foreseen | None:
    """Return what would train, from a recipe that was filled in for reading this data. With classic, it is None."""
    if filling.recipe.training.preset == "classic":
        return None
    from trainreel.engine.runs.assembly import describe_built_in  # which loads torch

    shape = shape_of(data)
    filling = filling.after_scan(shape)
    is_built_in = filling.recipe.model.source is None
    model = describe_built_in(filling.recipe, data.preprocessing) if is_built_in else None
    return Foreseen(filling, filling.note(shape), model)
