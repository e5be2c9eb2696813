"""Files that ship with Trainreel: the icon, the example recipes and the HTML templates."""

from pathlib import Path

ICON = Path(__file__).with_name("icon.svg")
EXAMPLE_RECIPES = Path(__file__).with_name("examples")
TEMPLATES = ICON.parent
