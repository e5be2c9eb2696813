"""Optimizers: the update rules, and the methods that take the whole training set in one step."""
