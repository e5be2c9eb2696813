"""Files made from a run: its model in each format with the check of it, predictions, a report and a recipe."""
