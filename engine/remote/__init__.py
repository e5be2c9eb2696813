"""Following and steering an experiment on another machine, through the user's own ssh. See docs/remote.md."""
