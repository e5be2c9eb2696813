"""The `trainreel` command. Internal: its flags are the interface."""
