"""From a source's arrays to data that is ready to train on: roles, scan, split, scaling and checks."""
