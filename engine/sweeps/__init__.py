"""Training the runs of a sweep in worker processes, while one process writes the file."""
