"""One writer for each format, and the check of what was written."""
