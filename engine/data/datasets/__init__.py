"""Data that a user hands over as objects: Datasets, DataLoaders and tensors, read batch by batch as they are."""
