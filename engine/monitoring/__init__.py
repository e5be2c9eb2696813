"""A run as the window and the terminal show it: timelines, display rows, progress and wording. No torch."""
