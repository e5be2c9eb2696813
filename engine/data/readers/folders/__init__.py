"""Folders in which each file is one sample: what is in them, and which class and split each file belongs to."""
