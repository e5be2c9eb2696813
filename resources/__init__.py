"""Files that ship with Trainreel: the icon and the example recipes."""

from pathlib import Path

ICON = Path(__file__).with_name("icon.svg")
EXAMPLE_RECIPES = Path(__file__).with_name("examples")
REPORT_TEMPLATE = ICON.with_name("report.html")
