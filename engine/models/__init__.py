"""Networks: presets sized from the data."""
