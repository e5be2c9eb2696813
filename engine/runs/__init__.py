"""Runs and their files: building, recording, replaying, resuming, branching and verifying them."""
