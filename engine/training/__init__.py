"""The loop and its parts: the updater is how, a trigger is when, and an extension is what else. It touches no files."""
