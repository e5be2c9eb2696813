"""Dialogs about an experiment or a run. Each holds the very one that it was opened for."""
