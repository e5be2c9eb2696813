"""The `trainreel` command. Internal: its flags are the interface."""

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130  # exit statuses
