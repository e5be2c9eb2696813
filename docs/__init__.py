"""The manual's pages and pictures. They are installed with the app, which shows them under Help."""

from pathlib import Path

FOLDER = Path(__file__).parent
