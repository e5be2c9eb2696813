"""The window. Internal."""
