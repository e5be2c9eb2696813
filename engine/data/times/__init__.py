"""A table's times as people write them, and its rows put in their order."""
