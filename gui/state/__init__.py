"""The window's state, with no widgets. Each object alone changes its own fields and emits its own signals."""
