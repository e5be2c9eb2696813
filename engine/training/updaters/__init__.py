"""How a block of steps is taken: the updater, update rules, the compiled step, and ranks."""
