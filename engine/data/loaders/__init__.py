"""From prepared data to batches: the sampler, and loaders for data in memory or streamed."""
