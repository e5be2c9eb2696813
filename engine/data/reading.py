"""How data is to be read: the `data` settings, and the version of the rules that settle all else."""

from typing import Self

from trainreel.engine.data.pretraining import Pretraining
from trainreel.engine.settings.plan import NEWEST_DATA_RULES
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.sections import DataSettings


class Reading(DataSettings):
    """The `data` settings as every reader gets them, with what else decides how a file is read."""

    rules: int = NEWEST_DATA_RULES
    """A stored run keeps the rules of its plan, so that it reads the values that it was trained on."""
    is_new_data: bool = False
    """Whether the rows are to be predicted. Then every row that has values is a sample, even one that looks a total."""
    is_for_pretrained: bool = False
    """Whether the model is one of timm's. Those were trained on standardised images."""
    pretraining: Pretraining | None = None
    """What the model was pretrained on. Only opening a run's data looks it up, since that loads timm."""

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        rules = recipe.plan.data_rules if recipe.plan else NEWEST_DATA_RULES
        return cls(**dict(recipe.data), rules=rules, is_for_pretrained=recipe.model.is_pretrained)

    def missing_texts(self, column: str) -> list[str]:
        """Return the texts that `data.missing` lists for a column, in lower case."""
        return [marker.strip().lower() for marker in self.missing_in(column) if isinstance(marker, str)]
