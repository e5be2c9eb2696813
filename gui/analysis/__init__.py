"""The tabs that say why a model is wrong. Each is worked out on the engine thread, and only while it is showing."""
