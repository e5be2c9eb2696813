"""From files to batches: readers, splits, preprocessing, batch order and streaming."""
