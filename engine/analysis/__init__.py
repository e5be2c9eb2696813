"""Why a model is wrong: its results on each row, baselines, the health of its layers, spikes and the range test."""
