"""Using a trained model: rebuilding it, and its answers on new data."""
